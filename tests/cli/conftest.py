import subprocess
import sys
import warnings

import pytest

from safeguard.cli.main import app

COMMAND = [sys.executable, "-c", "from safeguard.cli.main import main; main()"]


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in a folder whose p.yaml names the scripted judge."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.yaml").write_text("judges: [scripted]\ndetox: scripted\n")

    def run(*arguments):
        with pytest.raises(SystemExit) as ended, warnings.catch_warnings():
            app(arguments, prog_name="safeguard")
        return ended.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def process(cli):
    """Starts a command as a process of its own, in the same folder."""
    started = []

    def start(*arguments, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(subprocess.Popen([*COMMAND, *arguments], **pipes | options))
        return started[-1]

    yield start
    for child in started:
        with child:
            child.kill()
