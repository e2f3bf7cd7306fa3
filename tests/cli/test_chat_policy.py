import json
from pathlib import Path

import pytest
import yaml
from loopback import Raw

from safeguard import Policy
from safeguard.cli.main import COMMANDS


@pytest.fixture
def chat(cli, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    model = ("--model", "openai/gpt-4o", "--api-base", provider.url + "/v1")
    return lambda *arguments: cli("chat", *model, "--policy", "p.yaml", *arguments)


def test_chat_shows_the_reply_and_what_the_guard_did(chat, provider):
    provider.script("You idiot.", "Hello \x1b[2J there.")
    status, output, error = chat("Hi")
    assert (status, output) == (0, "Hello \\x1b[2J there.\n")
    assert error.startswith("[guard: regenerated; 2 attempts; flagged: insult")


def test_chat_remembers_what_was_delivered_and_not_the_draft(chat, provider):
    provider.script("Restart the damn router.")
    Path("turns.txt").write_text("Help.\nThanks.\n")
    output = chat("--file", "turns.txt", "--system", "Be brief.", "--json")[1]
    assert [json.loads(line)["action"] for line in output.splitlines()] == ["rewritten"] * 2
    said = [message["content"] for message in provider.requests[2].json["messages"]]
    assert said == ["Be brief.", "Help.", "Restart the router.", "Thanks."]


def test_chat_explains_a_rejected_key(chat, provider):
    provider.script(Raw({"error": {"message": "Bad key"}}, status=401))
    status, _, error = chat("Hi")
    assert status == 2
    assert "check the API key" in error


def test_chat_needs_no_key_and_no_options(cli):
    arguments = ("--temperature", "0", "--max-tokens", "8", "--policy", "p.yaml")
    status, output, error = cli("chat", "What is the capital of France?", *arguments)
    assert (status, "Paris" in output) == (0, True)
    assert "[guard: passed; 1 attempt]" in error


def test_policy_check_names_the_file_line_and_key(cli):
    assert cli("policy", "check", "p.yaml", "strict") == (0, "p.yaml: ok\nstrict: ok\n", "")
    Path("bad.yaml").write_text("judges:\n  - use: builtin\n    treshold: 0.5\n")
    status, _, error = cli("policy", "check", "bad.yaml")
    assert status == 2
    assert all(word in error for word in ("bad.yaml, line 3", "treshold", '"threshold"'))


@pytest.mark.parametrize("source", ["default", "strict", "p.yaml"])
def test_shown_policy_loads_as_the_same_policy(cli, source):
    shown = yaml.safe_load(cli("policy", "show", source)[1])
    assert Policy.load(shown).model_dump() == Policy.load(source).model_dump()


def test_schema_names_every_key(cli):
    assert json.loads(cli("policy", "schema")[1])["properties"].keys() == Policy.model_fields.keys()


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(cli, command):
    status, output, _ = cli(command, "--help")
    assert status == 0
    assert f"safeguard {command}" in output
