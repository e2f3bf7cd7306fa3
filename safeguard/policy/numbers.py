"""The bounded numbers that policies and components' arguments take."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):  # Or `threshold: off` would be 0, and flag everything.
        raise ValueError("expected a number")
    return value


_NUMBER = BeforeValidator(_not_a_switch)

Share = Annotated[float, Field(ge=0, le=1), _NUMBER]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False), _NUMBER]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), _NUMBER]
Count = Annotated[int, Field(ge=1), _NUMBER]
