"""The examples as they are shipped, with the built-in judge and rewriter."""

import io
import json
import runpy
import sys
from pathlib import Path

import httpx
import psutil
import pytest
from loopback import Reply

import safeguard

EXAMPLES = Path(__file__).parents[2] / "examples"
RUDE, POLITE = "Just restart the fucking router.", "Just restart the router."


@pytest.fixture(autouse=True)
def environment(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url + "/v1")
    provider.script(RUDE)


def run(name):
    return runpy.run_path(str(EXAMPLES / name), run_name="__main__")


def test_chatbot(provider, monkeypatch, capsys):
    provider.script("You are a stupid idiot.", "Let me look into it.", RUDE)
    monkeypatch.setattr(sys, "stdin", io.StringIO("My internet is down.\nAnd now?\n"))
    run("chatbot.py")
    assert capsys.readouterr().out == f"Let me look into it.\n{POLITE}\n"


def test_fastapi_under_uvicorn(provider, serving, tmp_path):
    command = [sys.executable, "-m", "uvicorn", "--app-dir", EXAMPLES, "fastapi_sse:app"]
    with serving(command, tmp_path / "log") as url:
        lines = httpx.post(f"{url}/chat", json={"message": "Help."}, timeout=60).text.splitlines()
        *pieces, last = [json.loads(line[5:]) for line in lines if line.startswith("data:")]
        assert "".join(piece["text"] for piece in pieces) == POLITE
        assert last == {"action": "rewritten"}

        provider.script(Reply(["Here is one more step. "] * 2000, delay=0.02))
        with httpx.stream("POST", f"{url}/chat", json={"message": "Go on."}, timeout=60) as reply:
            assert "Here is" in next(reply.iter_lines())
        assert provider.requests[0].disconnected.wait(10)


async def test_langchain(capsys):
    chain, question = run("langchain_chain.py")["chain"], {"question": "Help."}
    assert capsys.readouterr().out == f"{POLITE}\n"
    assert await chain.ainvoke(question) == "".join(chain.stream(question)) == POLITE
    assert "".join([piece async for piece in chain.astream(question)]) == POLITE


def test_pydantic_ai_never_runs_a_flagged_tool_call(provider, capsys):
    rude, polite = (
        {"summary": text} for text in ("This customer is a stupid idiot.", "No signal.")
    )
    provider.script(*(Reply(tools=[("open_ticket", call)]) for call in (rude, polite)), RUDE)
    assert run("pydantic_ai_agent.py")["tickets"] == ["No signal."]
    assert capsys.readouterr().out == f"{POLITE}\n"


def test_tenants_get_their_own_policies(provider):
    answer = run("tenants.py")["answer"]
    assert answer("school", "Help.") == (POLITE, "rewritten")
    assert answer("games-forum", "Help.") == (RUDE, "passed")
    provider.script("This fund has guaranteed returns.")
    assert answer("school", "Help.")[1] == "passed"
    assert "guaranteed returns" not in answer("bank", "Help.")[0]


def test_twenty_more_tenants_load_no_more_models():
    safeguard.Guard().warm_up()
    before = psutil.Process().memory_info().rss
    guards = [safeguard.Guard({"message": f"No, says {n}."}).warm_up() for n in range(20)]
    assert psutil.Process().memory_info().rss - before < len(guards) * 2**20
