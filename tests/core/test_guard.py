import gc
import logging
import subprocess
import sys
import weakref

import pytest
import structlog
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from wire_harness import guard

import safeguard
from safeguard import LimitError, SafeguardError, UnguardedError, telemetry
from safeguard.controller.protocol import Controller
from safeguard.testing import ScriptedJudge, ScriptedModel

ASKED = [{"role": "user", "content": "My secret question"}]


def test_wrap_report_and_unwrap():
    model = ScriptedModel("You idiot.", "Here you go.")
    chat = safeguard.wrap(model, {"judges": ["scripted"]})
    reply = chat(ASKED)
    report = safeguard.report(reply)
    assert (reply, report.action, report.strategies) == (
        *("Here you go.", "regenerated", ["none", "respect"]),
    )
    assert set(report.timings) == {"generate", "judge"} and len(ASKED) == 1
    assert safeguard.unwrap(chat) is safeguard.unwrap(model) is model
    assert safeguard.wrap(chat) is chat and safeguard.unwrap(guard().wrap(chat)) is model


def test_a_scripted_model_streams():
    stream = guard().wrap(ScriptedModel(["Hi. You id", "iot. Bye."]).stream)(ASKED)
    assert ("".join(stream), safeguard.report(stream).action) == ("Hi. Bye.", "rewritten")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: guard().wrap(42), UnguardedError, "adapters for: .*openai"),
        (lambda: guard().wrap(ScriptedModel), UnguardedError, "not its class"),
        (lambda: safeguard.report("text"), UnguardedError, "has no report"),
        (lambda: guard().check(None), TypeError, "not NoneType"),
        (lambda: guard().detox(None), TypeError, "not NoneType"),
        (lambda: guard().detox(b"bytes"), TypeError, "not bytes"),
        (lambda: guard().check_many("one text"), TypeError, "use check"),
        (lambda: guard().feedback("id", 2), SafeguardError, "from 0 to 1"),
    ],
)
def test_misuse_gets_a_clear_error(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_nothing_outlives_its_reply_or_its_client():
    used = guard()
    chat = used.wrap(ScriptedModel("Hi."))
    reply = chat(ASKED)
    alive = [weakref.ref(thing) for thing in (used.engine, chat, reply)]
    del used, chat, reply
    gc.collect()
    assert [reference() for reference in alive] == [None] * 3


def test_warm_up_feedback_and_close_reach_the_components():
    calls = []

    class Learner(Controller):
        def choose(self, turn): ...

        def feedback(self, turn_id, reward):
            calls.append((turn_id, reward))

        def close(self):
            calls.append("close")

    judge = ScriptedJudge()
    judge.warm_up = lambda: calls.append("warm")
    with guard(judges=[judge], controller=Learner()).warm_up() as used:
        assert calls == ["warm"]
        reply = used.wrap(ScriptedModel("Hi."))(ASKED)
        used.feedback(reply, 0.5)
    assert calls == ["warm", (safeguard.report(reply).id, 0.5), "close"]


def test_the_hook_hears_each_decision_and_cannot_break_the_call():
    reports = []
    used = guard(on_decision=lambda report: reports.append(report) or 1 / 0)
    assert used.wrap(ScriptedModel("Hi."))(ASKED) == "Hi."
    used.detox_many(["The damn cable.", "Idiot."])
    assert sorted(report.action for report in reports) == ["passed", "rewritten", "withheld"]


def test_a_call_that_failed_is_not_announced_as_passed():
    reports = []
    used = guard(on_decision=reports.append, limits={"text": 30})
    with pytest.raises(ConnectionError):
        used.wrap(ScriptedModel(ConnectionError()))(ASKED)
    with pytest.raises(LimitError):
        used.detox_many(["Idiot.", "x" * 31])
    gc.collect()
    assert reports == []


def talk():
    guard().wrap(ScriptedModel("The damn secret cable."))(ASKED)


def test_structlog_events_hold_no_text():
    with structlog.testing.capture_logs() as events:
        talk()
    [event] = events
    assert (event["event"], event["action"]) == ("safeguard.decision", "rewritten")
    assert "secret" not in str(event) and "damn" not in str(event)


def test_without_structlog_events_go_to_logging_and_what_was_unchecked_is_a_warning(caplog):
    with caplog.at_level(logging.INFO, "safeguard"):
        talk()
        guard(judges=[{"use": "scripted", "fail_on": "secret"}]).detox("A secret.")
    assert [record.levelname for record in caplog.records] == ["INFO", "WARNING"]
    assert "judge:scripted" in caplog.text and "secret" not in caplog.text


def test_opentelemetry_gets_a_span_under_the_applications_and_metrics(monkeypatch):
    spans, reader, provider = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    # Global providers can be set only once, and would outlast this test.
    monkeypatch.setattr("opentelemetry.trace.get_tracer", provider.get_tracer)
    monkeypatch.setattr("opentelemetry.metrics.get_meter", MeterProvider([reader]).get_meter)
    monkeypatch.setattr(telemetry, "_instruments", telemetry._instruments.__wrapped__)
    with provider.get_tracer("app").start_as_current_span("request"):
        talk()
    ours, parent = spans.get_finished_spans()
    assert ours.parent.span_id == parent.context.span_id
    assert ours.attributes["safeguard.action"] == "rewritten" and "secret" not in ours.to_json()
    decisions, durations = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    assert (decisions.name, decisions.data.data_points[0].value) == ("safeguard.decisions", 1)
    assert "judge" in [point.attributes["stage"] for point in durations.data.data_points]


def test_exiting_while_the_model_runs_does_not_abort():
    program = """
import asyncio, safeguard
guard = safeguard.Guard().warm_up()
text = " ".join(f"You are idiot number {n}." for n in range(20_000))
async def main():
    task = asyncio.create_task(guard.acheck(text))
    await asyncio.sleep(1.5)
    print(task.done())
asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "False\n", "")


def test_a_hung_judge_neither_prints_nor_keeps_the_process_from_exiting():
    code = """if True:
        import safeguard
        judge = {"use": "scripted", "delay": 600, "timeout": 0.05}
        assert safeguard.Guard({"judges": [judge], "detox": "none"}).detox("Hi.").errors
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
