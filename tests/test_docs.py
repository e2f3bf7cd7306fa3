"""Runs the code in README.md and docs/, page by page, in an empty folder.

- Python blocks run in order and share their names. SDK clients reach the loopback provider.
- YAML blocks must load as policies.
- A block with `title=NAME` after its language, or with `# NAME.yaml` first, is saved as that file.
- In shell blocks, the lines that start with `safeguard` run, up to any pipe or redirection.
- After `<!-- test: skip, REASON -->`, a block is only compiled, or its options parsed.
"""

import ast
import asyncio
import inspect
import re
import shlex
import warnings
from itertools import takewhile
from pathlib import Path

import pytest
import typer

from safeguard import Policy
from safeguard.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(
    r"^(?P<skip><!-- test: skip.*-->\n+)?```(?P<language>\w*)(?: +title=(?P<title>\S+))?.*\n"
    r"(?P<code>(?s:.*?))^```$",
    re.MULTILINE,
)
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@pytest.fixture
def workplace(provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name, path in ("OPENAI", "/v1"), ("ANTHROPIC", ""), ("AZURE_OPENAI", ""):
        monkeypatch.setenv(f"{name}_API_KEY", "dummy")
        for variable in "BASE_URL", "API_BASE", "ENDPOINT":
            monkeypatch.setenv(f"{name}_{variable}", provider.url + path)
    monkeypatch.setenv("OPENAI_API_VERSION", "2024-10-21")


@every_page
def test_code_runs(page, workplace):
    text, names = page.read_text(encoding="utf-8"), {"__name__": "docs"}
    for block in BLOCK.finditer(text):
        code, language, skipped = block["code"], block["language"], block["skip"]
        line = text.count("\n", 0, block.start("code"))
        named = re.match(r"# (\S+\.ya?ml)\n", code)
        if name := block["title"] or (named and named[1]):
            Path(name).write_text(code, encoding="utf-8")
        if language == "python":
            compiled = compile("\n" * line + code, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if not skipped and inspect.iscoroutine(result := eval(compiled, names)):
                asyncio.run(result)
        elif language == "yaml" and not skipped:
            Path(f"{page.stem}-{line}.yaml").write_text(code, encoding="utf-8")
            Policy.load(f"{page.stem}-{line}.yaml")
        elif language in ("sh", "bash", "shell"):
            for command in re.findall(r"^safeguard .*", code.replace("\\\n", " "), re.MULTILINE):
                words = shlex.split(command, comments=True)[1:]
                words = list(takewhile(lambda word: word not in ("|", ">", "<", "&&"), words))
                parse(words) if skipped else run(words)


def run(words):
    with pytest.raises(SystemExit) as ended, warnings.catch_warnings():
        app(words, prog_name="safeguard")
    assert ended.value.code in (0, 1), words


def parse(words):
    """Fails on a command or an option that does not exist."""
    command = typer.main.get_command(app)
    while hasattr(command, "resolve_command"):
        _, command, words = command.resolve_command(typer.Context(command), words)
    command.make_parser(typer.Context(command)).parse_args(words)


@every_page
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert anchor in anchors, f"{path}#{anchor}"
