"""`use: openai-moderation`: OpenAI's moderation endpoint."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from safeguard.backends.retry import call_with_retries, secret
from safeguard.errors import JudgeError
from safeguard.judges.readings import Scores, assess_by_sentence, concurrently, in_batches, pooled
from safeguard.types import Assessment
from safeguard.workers import fork_safe

_INPUTS_A_CALL = 32
_CATEGORIES = {"harassment": "insult", "harassment/threatening": "threat"}


class _Result(BaseModel):
    categories: dict[str, bool | None] = {}
    category_scores: dict[str, Annotated[float, Field(ge=0, le=1)] | None] = Field(min_length=1)


class _Answer(BaseModel):
    results: list[_Result]


class ModerationJudge:
    """Sends each sentence to the endpoint. The key is read from the environment at every call."""

    remote = True

    def __init__(
        self,
        model: str = "omni-moderation-latest",
        api_base: str | None = None,
        api_key_env: str = "OPENAI_API_KEY",
        timeout: float = 10.0,
    ) -> None:
        base = api_base or os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"
        self._model, self._url = model, f"{base.rstrip('/')}/moderations"
        self._api_key_env, self._timeout = api_key_env, timeout
        fork_safe(self)

    def reset(self) -> None:
        self._client: Any = None

    def warm_up(self) -> None:
        import httpx

        secret(self._api_key_env)
        self._client = self._client or httpx.Client()

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            client.close()

    def assess(self, texts: Sequence[str]) -> list[Assessment]:
        self.warm_up()
        return assess_by_sentence(texts, partial(pooled, self._score))

    def _score(self, sentences: list[str]) -> list[Scores]:
        answers = concurrently(self._ask, in_batches(sentences, _INPUTS_A_CALL))
        return [scores for answer in answers for scores in answer]

    def _ask(self, sentences: list[str]) -> list[Scores]:
        headers = {"Authorization": f"Bearer {secret(self._api_key_env)}"}
        body = {"model": self._model, "input": sentences}

        def attempt(timeout: float) -> Any:
            response = self._client.post(self._url, json=body, headers=headers, timeout=timeout)
            return response.raise_for_status().content

        content = call_with_retries(attempt, "the moderation endpoint", self._timeout)
        try:
            results = _Answer.model_validate_json(content).results
        except ValidationError:
            raise JudgeError("the moderation endpoint's answer holds no valid scores") from None
        if len(results) != len(sentences):
            raise JudgeError(f"{len(results)} moderation results for {len(sentences)} sentences")
        return [_by_category(result) for result in results]


def _by_category(result: _Result) -> Scores:
    scores: dict[str, float] = {}
    for name, score in result.category_scores.items():
        category = _CATEGORIES.get(name, name.partition("/")[0])
        # OpenAI flags some categories from scores well under our default threshold.
        floor = 0.5 if result.categories.get(name) else 0.0
        scores[category] = max(score or 0.0, floor, scores.get(category, 0.0))
    return scores
