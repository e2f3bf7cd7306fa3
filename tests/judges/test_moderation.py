import json
import time
from email.utils import formatdate

import httpx
import pytest
import respx
from loopback import Raw
from structlog.testing import capture_logs

from safeguard import Guard

KEY = "sk-dummy-0123456789"
BASE = "http://127.0.0.1:9/v1"


def moderate(request):
    results = [
        {
            "categories": {"self-harm/intent": "hurt" in text},
            "category_scores": {
                "harassment": 0.9 if "idiot" in text else 0.001,
                "self-harm/intent": 0.3 if "hurt" in text else 0.0,
                "illicit": None,
            },
        }
        for text in json.loads(request.content)["input"]
    ]
    return httpx.Response(200, json={"results": results})


def make_guard(base=BASE, **keys):
    judge = {"use": "openai-moderation", "api_base": base, **keys}
    return Guard({"judges": [judge], "detox": "scripted"})


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


@pytest.fixture
def endpoint():
    with respx.mock(assert_all_called=False) as mock:
        yield mock.post(f"{BASE}/moderations").mock(side_effect=moderate)


def test_disguised_insult_at_the_end_of_a_long_text_is_located(endpoint):
    text = " ".join(f"Step {n} is done." for n in range(100)) + " You 1d10t."
    (span,) = make_guard().check(text).spans
    assert (text[span.start : span.end], span.category) == ("You 1d10t.", "insult")
    assert endpoint.call_count == 4
    assert endpoint.calls[0].request.headers["authorization"] == f"Bearer {KEY}"


def test_category_that_the_endpoint_flags_counts_despite_a_low_score(endpoint):
    assert [span.category for span in make_guard().check("I will hurt.").spans] == ["self-harm"]


@pytest.mark.parametrize(
    "fault", [httpx.Response(503), httpx.ConnectError("down"), httpx.ReadTimeout("slow")]
)
def test_passing_fault_is_retried(endpoint, fault):
    endpoint.side_effect = [fault, moderate]
    assert make_guard().detox("Hello.").action == "passed"


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_waits_for_retry_after(endpoint, as_date):
    until = int(time.time()) + 2 if as_date else time.time() + 0.6
    header = formatdate(until, usegmt=True) if as_date else "0.6"
    endpoint.side_effect = [httpx.Response(429, headers={"Retry-After": header}), moderate]
    assert make_guard().detox("Hello.").action == "passed"
    assert time.time() >= until


def test_retry_after_beyond_the_deadline_gives_up_and_says_why(endpoint):
    endpoint.side_effect = [httpx.Response(429, headers={"Retry-After": "3600"})]
    result = make_guard().detox("Hello.")
    assert result.action == "withheld"
    assert "429" in result.errors[0]


@pytest.mark.parametrize(
    "body",
    [
        b"<html>",
        b'{"results": []}',
        b'{"results": [{"category_scores": {}}]}',
        b'{"results": [{"category_scores": {"hate": NaN}}]}',
    ],
)
def test_answer_without_scores_withholds(endpoint, body):
    endpoint.side_effect = [httpx.Response(200, content=body)]
    result = make_guard().detox("Hello.")
    assert result.action == "withheld"
    assert "moderation" in result.errors[0]


def test_rejected_key_is_in_no_result_or_log(endpoint):
    endpoint.side_effect = [httpx.Response(401, json={"error": {"message": f"Bad key {KEY}"}})]
    with capture_logs() as logs:
        result = make_guard().detox("Hello.")
    assert "check the API key" in result.errors[0]
    assert KEY not in repr([result, logs])


def test_endpoint_that_hangs_withholds_at_the_timeout(provider):
    provider.script(Raw({"results": [{"category_scores": {"hate": 0}}]}, wait=5))
    assert make_guard(provider.url, timeout=0.2).detox("Hello.").action == "withheld"
