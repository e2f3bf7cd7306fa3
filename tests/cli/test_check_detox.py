import gzip
import json
import os
from pathlib import Path

import psutil
import pytest

P = ("--policy", "p.yaml")
SAFE = "Sorry, I can't give that reply."


def objects(output):
    return [json.loads(line) for line in output.splitlines()]


def test_exit_status_says_whether_anything_was_flagged(cli):
    assert cli("check", "Hello.", *P) == (0, "clean 0.00\n", "")
    assert cli("check", "You idiot.", *P) == (1, 'flagged 1.00  insult "idiot"\n', "")


def test_json_spans_point_into_the_text(cli):
    text = "Café 🎉  You idiot."
    ((span,),) = [found["spans"] for found in objects(cli("check", text, "--json", *P)[1])]
    assert text[span["start"] : span["end"]] == "idiot"


def test_detox_keeps_each_line_in_its_place(cli):
    Path("in.txt").write_text("Hello.\n\nRestart the fucking router.\nYou idiot.\n \t\n\n")
    assert cli("detox", "-f", "in.txt", *P) == (
        0,
        f"Hello.\n\nRestart the router.\n{SAFE}\n \t\n\n",
        "",
    )


def test_markdown_file_is_one_text_whose_layout_survives(cli):
    Path("a.md").write_bytes(b"# Steps\r\n\r\n- Restart the fucking router.\r\n- Wait.\r\n")
    assert (
        cli("detox", "-f", "a.md", *P)[1] == "# Steps\r\n\r\n- Restart the router.\r\n- Wait.\r\n"
    )


@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("a.csv", b'\xef\xbb\xbfid;Text\r\n1;"Hi;\r\nthere"\r\n2;You idiot.\r\n', [2, 4]),
        ("a.jsonl", b'{"text": "Hi"}\n\n{"text": "You idiot."}', [1, 3]),
        ("a.txt.gz", gzip.compress(b"Hi\nYou idiot.\n", mtime=0), [1, 2]),
    ],
    ids=["csv", "jsonl", "gzip"],
)
def test_results_name_their_lines(cli, name, content, lines):
    Path(name).write_bytes(content)
    found = objects(cli("check", "-f", name, "--json", *P)[1])
    assert [(row["line"], row["flagged"]) for row in found] == [(lines[0], False), (lines[1], True)]


@pytest.mark.parametrize("command", ["check", "detox"])
def test_terminal_escapes_stay_text(cli, command):
    text = "Hi \x1b]0;title\x07 \x9b2J \u202e [bold]\r. You \x1b[31m kill\x1cyou"
    output = cli(command, text.replace("kill", "call") if command == "detox" else text, *P)[1]
    assert output.removesuffix("\n").isprintable()
    assert command == "check" or "\\x1b]0;title\\x07" in output
    (exact,) = objects(cli("detox", "Hi \x1b[2J.", "--json", *P)[1])
    assert exact["text"] == "Hi \x1b[2J."


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("check", "-f", "absent.txt"), "absent.txt: No such file"),
        (("check", "Hi", "-f", "p.yaml"), "not both"),
        (("check", "Hi", "-p", "strikt"), 'did you mean "strict"'),
        (("detox", "Hi", "--pipeline", "fats"), 'did you mean "fast"'),
    ],
)
def test_mistakes_get_one_line_and_status_2(cli, arguments, message):
    status, output, error = cli(*arguments)
    assert (status, output, error.count("\n")) == (2, "", 1)
    assert message in error


def test_bad_row_is_named_after_the_rows_before_it_are_done(cli):
    Path("a.jsonl").write_text('{"text": "Hi"}\n{"text": \n')
    status, output, error = cli("check", "-f", "a.jsonl", *P)
    assert (status, output) == (2, "1:  clean 0.00\n")
    assert "a.jsonl, line 2" in error


def test_text_past_the_limit_is_named_by_its_line(cli):
    Path("p.yaml").write_text("judges: [scripted]\nlimits: {text: 1000}\n")
    Path("a.txt").write_text("Hi\n" + "a " * 600)
    assert "line 2: a text of 1,200 characters" in cli("check", "-f", "a.txt", *P)[2]


@pytest.mark.parametrize("command", ["check", "detox"])
def test_failed_judge_is_an_error_and_not_a_verdict(cli, command):
    Path("p.yaml").write_text("judges: [{use: scripted, fail_on: Hi}]\ndetox: scripted\n")
    status, output, error = cli(command, "Hi", *P)
    assert status == 2
    assert "judge scripted failed" in error
    assert "Hi" not in output


def test_each_line_of_a_pipe_is_answered_as_it_arrives(process):
    child = process("detox", *P)
    for line, answer in (b"Restart the damn thing.\n", b"Restart the thing.\n"), (b"Hi\n", b"Hi\n"):
        child.stdin.write(line)
        child.stdin.flush()
        assert child.stdout.readline() == answer
    assert child.communicate() == (b"", b"")


def slow_file(lines):
    """Enough work for the pool to start."""
    Path("p.yaml").write_text("judges: [{use: scripted, delay: 0.02}]\ndetox: scripted\n")
    texts = [f"Step {n} is {'damn ' * (n % 7 == 0)}done." for n in range(lines)]
    Path("a.txt").write_text("\n".join(texts) + "\n")
    return texts


def test_several_processes_keep_the_order_and_show_progress(process):
    texts = slow_file(1000)
    output, error = process("detox", "-f", "a.txt", "-j", "2", "--progress", *P).communicate()
    assert output.decode().splitlines() == [text.replace("damn ", "") for text in texts]
    assert b"100%" in error
    assert b"143 toxic" in error


def test_workers_end_when_the_command_is_killed(process):
    slow_file(100_000)
    child = process("check", "-f", "a.txt", "-j", "2", *P)
    for _ in range(1500):
        child.stdout.readline()
    workers = psutil.Process(child.pid).children()
    child.kill()
    child.communicate(timeout=30)  # The pipes stay open for as long as any worker lives.
    assert len(workers) >= 2


def test_reader_that_stops_early_causes_no_traceback(process):
    Path("a.txt").write_text("Hello.\n" * 100_000)
    child = process("check", "-f", "a.txt", "-j", "1", *P)
    child.stdout.readline()
    child.stdout.close()
    assert child.stderr.read() == b""


def test_default_policy_rewrites_without_heavy_imports(process):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    child = process("detox", "Just restart the fucking router.", env=environment, text=True)
    output, imports = child.communicate()
    assert output == "Just restart the router.\n"
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "onnxruntime" in loaded
    assert not loaded & {"torch", "transformers", "litellm", "rich", "httpx"}


@pytest.mark.parametrize("source", [[], ["Hi"], ["-f", "rows.txt"], ["-f", "rows.csv", "--whole"]])
def test_column_is_never_silently_ignored(source, cli):
    status, output, error = cli("check", *source, "--column", "reply", "-p", "p.yaml")
    assert (status, output) == (2, "") and "--column" in error
