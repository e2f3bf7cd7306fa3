"""A guardrail for the LiteLLM gateway. docs/servers.md shows its configuration."""

import atexit
import copy
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from fastapi import HTTPException
from litellm.exceptions import ModifyResponseException
from litellm.integrations.custom_guardrail import CustomGuardrail

from safeguard.errors import LimitError, SafeguardError, UnguardedError, WithheldError
from safeguard.guard import Guard
from safeguard.loop.call import Call
from safeguard.policy import PolicyLike
from safeguard.wire import Prompt
from safeguard_adapters.formats import Json
from safeguard_adapters.http.routes import Route, Treatment
from safeguard_adapters.litellm.errors import cleaning
from safeguard_adapters.litellm.generation import Generation
from safeguard_adapters.litellm.retrieval import reviewed
from safeguard_adapters.litellm.routes import route_of

# The gateway serves a batch's results as a file, past every guardrail.
_BATCHES = "acreate_batch"
_CALL_TYPES = {
    r"/chat/completions$": "acompletion",
    r"/completions$": "atext_completion",
    r"/responses$": "aresponses",
    r"/input_items$": "alist_input_items",
    r"/responses/[^/]+(/cancel)?$": "aget_responses",
    r"/v1/messages$": "anthropic_messages",
}
# Set during the guard's own calls, which a model's guardrails would otherwise guard again.
_inside: ContextVar[bool] = ContextVar("safeguard_gateway", default=False)


@dataclass(slots=True)
class _Begun:
    """What the hook before the model leaves for the hook after it."""

    call_type: str
    call: Call
    original: Json  # the fields that steering changed, as they were
    steered: Json  # and as they became


class Safeguard(CustomGuardrail):  # type: ignore[misc]
    """`policy` is a file's path, a preset's name or the policy itself."""

    def __init__(self, policy: PolicyLike = None, **settings: Any) -> None:
        # Under any other mode, or in parallel, the gateway would deliver the unchanged reply.
        settings |= {"event_hook": ["pre_call", "post_call"], "run_in_parallel": False}
        super().__init__(**settings)
        try:
            self.guard = Guard(policy).warm_up()
        except (ValueError, TypeError) as error:  # The gateway would start without the guardrail.
            raise SafeguardError(f"the guard cannot start: {error}") from error
        atexit.register(self.guard.close)
        self._engine = self.guard.engine
        self._note = f"safeguard_{id(self)}"

    async def async_pre_call_hook(
        self, user_api_key_dict: Any, cache: Any, data: Json, call_type: str
    ) -> Json:
        name = str(getattr(call_type, "value", call_type))
        route = route_of(name)
        if _inside.get():
            return data
        if not route or route.treatment in (Treatment.REFUSED, Treatment.BATCH) or name == _BATCHES:
            if self.guard.policy.mode == "observe":
                return data
            raise HTTPException(400, {"error": f"safeguard cannot guard this route ({name})"})
        if route.treatment is not Treatment.GENERATED:
            return data
        with _as_http_error():
            name = name if name.startswith("a") else f"a{name}"
            return await self._begin(
                name, self._generation(route, name, data, user_api_key_dict), data
            )

    async def _begin(self, name: str, generation: Generation, data: Json) -> Json:
        call = await self._engine.abegin(generation.request)
        if call.opening is None:
            await self._engine.arun(call, generation.send)  # Reports the refusal; sends nothing.
            message, model = self.guard.policy.message, generation.request.model
            raise ModifyResponseException(message, model, data, self.guardrail_name)
        body = generation.call.steered(call.opening)
        steered = {key: value for key, value in body.items() if value is not data.get(key)}
        begun = _Begun(name, call, {key: data.get(key) for key in steered}, copy.deepcopy(steered))
        # This object lives as long as the request, and unlike its id, no client can choose it.
        setattr(data["litellm_logging_obj"], self._note, begun)
        data.update(steered)
        return data

    async def async_post_call_success_hook(
        self, data: Json, user_api_key_dict: Any, response: Any
    ) -> Any:
        with _as_http_error():
            return await self._guarded(data, user_api_key_dict, response, streamed=False)

    async def async_post_call_streaming_iterator_hook(
        self, user_api_key_dict: Any, response: Any, request_data: Json
    ) -> AsyncIterator[Any]:
        with _as_http_error():
            stream = await self._guarded(request_data, user_api_key_dict, response, streamed=True)
            try:
                async for item in stream:
                    yield item
            finally:
                if stream is not response:
                    await stream.aclose()

    async def async_post_call_failure_hook(
        self, request_data: Json, original_exception: Exception, *more: Any, **options: Any
    ) -> None:
        await self._engine.adrive(cleaning(self._engine, original_exception))

    async def _guarded(self, data: Json, key: Any, response: Any, streamed: bool) -> Any:
        if _inside.get():
            return response
        notes = getattr(data.get("litellm_logging_obj"), "__dict__", {})
        begun = notes.pop(self._note, None)
        name = begun.call_type if begun else _call_type(key.request_route or "")
        if not (route := route_of(name)):
            return response
        if route.treatment is Treatment.STORED and not streamed:
            return await reviewed(response, route, self._engine, is_async=True)
        # Later guardrails may have masked the request, and a second attempt must not undo that.
        if begun and all(data.get(field) == value for field, value in begun.steered.items()):
            data = data | begun.original
        elif begun:
            begun.call.rewrites = {}
        generation = self._generation(route, name, data, key)
        if begun:
            generation.call.steered(Prompt(begun.call.opening.addition))  # So that it is hidden.
        call = begun.call if begun else replace(generation.request, messages=(), repeatable=False)
        generation.attempts = 1
        return await generation.resume(call, response)

    def _generation(self, route: Route, name: str, data: Json, key: Any) -> Generation:
        assert route.format
        body = {
            k: v for k, v in data.items() if k not in ("litellm_logging_obj", "litellm_call_id")
        }
        return Generation(self._engine, partial(_ask, name, key), route.format, body, is_async=True)


def _call_type(path: str) -> str:
    """The hooks after the model are not told the call's type. Empty where there is no reply."""
    return next((name for end, name in _CALL_TYPES.items() if re.search(end, path)), "")


async def _ask(call_type: str, key: Any, /, **body: Any) -> Any:
    """Call a model as the gateway does, so that its routing applies and the key pays."""
    from litellm.proxy import proxy_server
    from litellm.proxy.route_llm_request import route_request

    body |= {
        field: dict(body[field]) for field in ("metadata", "litellm_metadata") if body.get(field)
    }
    token = _inside.set(True)
    try:
        router, model = proxy_server.llm_router, proxy_server.user_model
        return await (await route_request(body, router, model, call_type, key))
    finally:
        _inside.reset(token)


@contextmanager
def _as_http_error() -> Iterator[None]:
    try:
        yield
    except SafeguardError as error:
        client_fault = isinstance(error, WithheldError | UnguardedError | LimitError)
        raise HTTPException(400 if client_fault else 503, {"error": str(error)}) from None
