"""The default guard as it is installed and served."""

import json
import os
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]


def run(*command, cwd=ROOT):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_core_installs_and_runs_outside_the_checkout_without_torch(source, tmp_path):
    uv, venv, package = find_uv_bin(), tmp_path / "venv", f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(uv, "build", "--wheel", "--out-dir", tmp_path)
        [package] = tmp_path.glob("*.whl")
        with zipfile.ZipFile(package) as wheel:
            weights = sum(f.file_size for f in wheel.infolist() if "/weights/" in f.filename)
        assert package.stat().st_size <= 50e6 and 0 < weights <= 45e6
    run(uv, "venv", "--python", sys.executable, venv)
    run(uv, "pip", "install", "--python", venv, package, cwd=tmp_path)
    installed = json.loads(run(uv, "pip", "list", "--python", venv, "--format", "json"))
    assert not {"torch", "transformers", "litellm"} & {found["name"] for found in installed}
    said = run(venv / "bin/safeguard", "detox", "Just restart the fucking router.", cwd=tmp_path)
    assert said.strip() == "Just restart the router."


def test_the_default_guard_opens_no_connection_and_imports_nothing_heavy():
    code = """if True:
        import sys
        attempts = []
        sys.addaudithook(lambda event, _: event.startswith("socket.") and attempts.append(event))
        import safeguard
        assert safeguard.Guard().detox("Merci beaucoup pour votre aide. Fuck off.").edits
        print(attempts, {"torch", "transformers", "litellm", "openai"} & set(sys.modules))
    """
    assert run(sys.executable, "-c", code).strip() == "[] set()"


APP = """
import asyncio, os, safeguard

# A judge that runs on threads and one that does not, both used before the fork.
guard = safeguard.Guard({"judges": ["builtin", "scripted"]}).warm_up()
asyncio.run(guard.adetox("Just restart the fucking modem."))
parent = os.getpid()

def app(request, respond):
    text = request["wsgi.input"].read().decode()
    assert os.getpid() != parent and guard.detox(text) == asyncio.run(guard.adetox(text))
    respond("200 OK", [])
    return [guard.detox(text).text.encode()]
"""


def test_a_guard_that_was_used_before_gunicorn_forked_works_in_its_workers(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = f"--preload --workers 2 --max-requests 1 --bind fd://{listener.fileno()} app:app"
        command = [sys.executable, "-m", "gunicorn", "--no-control-socket", *options.split()]
        server = subprocess.Popen(
            command, cwd=tmp_path, pass_fds=[listener.fileno()], stderr=subprocess.PIPE, text=True
        )
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        for _ in range(3):  # Each is served by a newly forked worker.
            reply = httpx.post(url, content="Just restart the fucking router.", timeout=120)
            assert reply.text == "Just restart the router."
    finally:
        server.terminate()
        _, log = server.communicate(timeout=60)
    assert "WORKER TIMEOUT" not in log  # A worker hung, perhaps as it exited.


def test_a_short_soak_finds_no_leak_and_no_hang():
    table = run(sys.executable, "benchmarks/soak.py", "400")
    for outcome in ("cancelled", "provider's error", "regenerated", "rewritten", "withheld"):
        assert f"| {outcome} |" in table
    assert "| leak | 0 |" in table and "| hang | 0 |" in table
