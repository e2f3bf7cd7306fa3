"""How each of LiteLLM's functions is treated. The gateway names its calls the same way."""

import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

from safeguard.wire import Request
from safeguard_adapters.formats import Chat, Completions, Messages, Responses, stored
from safeguard_adapters.http.routes import Route, Treatment


class TypedResponses(Responses):
    """LiteLLM also takes a pydantic class for the reply, as `text_format`."""

    def _describe(self, chat_model: Any) -> Request:
        request = super()._describe(chat_model)
        return replace(request, structured=True) if self.body.get("text_format") else request


# Regular expressions. Each also matches its async twin, whose name starts with "a".
ROUTES = (
    Route(
        Treatment.GENERATED,
        (
            "(async_|schedule_a)?completion(_with_retries|_with_fallbacks|_from_deployments)?",
            "(mock|config)_completion",
            "batch_completion_(models|fastest_response)",
        ),
        Chat,
    ),
    Route(Treatment.GENERATED, ("text_completion",), Completions),
    Route(Treatment.GENERATED, ("responses(_with_retries)?",), TypedResponses),
    Route(Treatment.GENERATED, ("anthropic_messages",), Messages),
    Route(Treatment.STORED, ("(get|cancel)_responses",), Responses, stored.response),
    Route(Treatment.STORED, ("list_input_items",), Responses, stored.items),
    # These return many replies at once, from calls that LiteLLM makes itself.
    Route(
        Treatment.STORED,
        ("batch_completion(_models_all_responses|_one_model_multiple_requests)?",),
        Chat,
        stored.completions,
    ),
    Route(Treatment.BATCH, ("file_content",)),
    Route(
        Treatment.REFUSED,
        (
            ".*(pass_?through|realtime|websocket|generate_content|_interaction|_agent).*",
            "(adapter_completion|compact_responses|responses_api_with_mcp|run_tool_loop)",
            ".*(sandbox|run_code|code_interpreter|container_file_content|mcp|send_message).*",
            "(query|extraction|decisions|systemone|compress|health_check)",
            "(get|create|delete|cancel|list|run|_?add)_(assistant|thread|message|run|eval).*",
        ),
    ),
    Route(
        Treatment.PASSED,
        (
            "(embedding|moderation|rerank|search|ocr|speech|transcription|ingest|count_tokens)",
            "(image|video|vector_store)_.*|.*_video(_.*)?",
            "(create|retrieve|list|cancel|delete|upload|get)_"
            "(batch|file|container|skill|fine_tuning_job).*",
            "file_(retrieve|list|delete)|delete_responses",
            # Settings, prices, tokens and a Router's deployments.
            "(get|set|supports|validate|register|update|enable|disable|turn_on|is|has|check)_.*",
            "(add|delete|upsert)_(deployment|known_models|optional_pre_call_checks)",
            "token_counter|encode|decode|create_(pretrained_)?tokenizer|trim_messages",
            "completion_cost|cost_per_token|response_cost_calculator|function_to_dict",
            "stream_chunk_builder(_text_completion)?|close_litellm_async_clients",
            "discard|reset|flush_cache|settings(_dict)?|registry|health|observe|select|apply",
        ),
    ),
)


@lru_cache(maxsize=1024)
def route_of(name: str) -> Route | None:
    """None for a function that no route names, which is refused."""
    matches = (r for r in ROUTES if any(re.fullmatch(f"a?(?:{path})", name) for path in r.paths))
    return next(matches, None)
