"""The provider's errors, and replies that cannot be read."""

import anthropic
import openai
import pytest
from loopback import Raw
from sdk.doors import (
    INSULT,
    STREAMS,
    WHOLE,
    done,
    through,
    wrap,
)

from safeguard.errors import UnguardedError


def chain(error):
    while error:
        yield error
        error = error.__cause__ or error.__context__


@through(*WHOLE, *STREAMS)
@pytest.mark.parametrize(
    "body",
    [
        {"error": {"message": "Bad call.", "code": "c", "failed_generation": INSULT}},
        INSULT.encode(),
    ],
    ids=["json", "text"],
)
async def test_an_error_keeps_its_type_but_not_flagged_text(door, body, ask):
    with pytest.raises((openai.BadRequestError, anthropic.BadRequestError)) as raised:
        await ask(door, Raw(body, status=400))
    shown = repr([(error, vars(error)) for error in chain(raised.value)])
    assert "idiot" not in shown + raised.value.response.text
    assert "Bad call." in str(raised.value) or isinstance(body, bytes)


@through(*WHOLE, *STREAMS)
async def test_an_ordinary_error_is_the_sdks_own(door, connect, provider):
    provider.script(Raw({"error": {"message": "No such model."}}, status=400))
    client, errors = connect(door.client), []
    for caller in client, wrap(client):
        with pytest.raises((openai.BadRequestError, anthropic.BadRequestError)) as raised:
            await door.ask(caller)
        errors.append((str(raised.value), raised.value.body, raised.value.request_id))
    assert errors[0] == errors[1]


@through(*WHOLE)
@pytest.mark.parametrize(
    "body",
    [INSULT.encode(), [INSULT], dict.fromkeys(["choices", "output", "content"], (INSULT,))],
    ids=["text", "list", "misshapen"],
)
async def test_a_reply_in_no_known_format_is_refused_unless_observing(door, body, ask, connect):
    with pytest.raises(UnguardedError, match="cannot be judged") as raised:
        await ask(door, Raw(body))
    assert "idiot" not in repr(list(chain(raised.value)))
    observer = wrap(connect(door.client), mode="observe")
    raw = await done(door.method(observer, "with_raw_response.create"))
    assert b"idiot" in raw.http_response.content
