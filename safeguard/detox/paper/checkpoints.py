"""Which model each part uses, and how our adapters join their base models."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from safeguard.backends.pretrained import fast_dtype, loading, read, tokenizable
from safeguard.loading import load_once, needs_extra
from safeguard.policy.numbers import Count

Checkpoints = Literal["default", "paper"]
# `fast` is bfloat16 where the hardware computes in it, and float32 elsewhere.
Precision = Literal["fast", "float32"]
# Of candidates or tokens.
Few = Annotated[Count, Field(le=1024)]

WEIGHTS = Path(__file__).parents[2] / "weights"
ADAPTERS = WEIGHTS / "adapters"
_DEFAULT = {
    "t5": str(ADAPTERS / "t5"),
    "base": "facebook/bart-base",
    "expert": str(ADAPTERS / "marco" / "expert"),
    "anti-expert": str(ADAPTERS / "marco" / "anti-expert"),
    "llm": str(ADAPTERS / "llm"),
    "decompx": "unitary/toxic-bert",
    "toxicity": "unitary/toxic-bert",
    "similarity": "sentence-transformers/LaBSE",
    "fluency": "openai-community/gpt2",
}
# The paper's fine-tuned T5 is not among the checkpoints that it links to.
_PAPER = _DEFAULT | {
    "expert": "hallisky/bart-base-nontoxic-expert",
    "anti-expert": "hallisky/bart-base-toxic-antiexpert",
    "llm": "mistralai/Mistral-7B-Instruct-v0.2",
    "decompx": "s-nlp/roberta_toxicity_classifier",
    "toxicity": "textdetox/xlmr-large-toxicity-classifier-v2",
}
MODELS: dict[Checkpoints, dict[str, str]] = {"default": _DEFAULT, "paper": _PAPER}


def is_adapter(name: str) -> bool:
    return (Path(name).expanduser() / "adapter_config.json").is_file()


@load_once
def generator(name: str, auto_class: str, precision: Precision) -> tuple[Any, Any]:
    """The model and tokenizer of a whole checkpoint, or of an adapter merged into its base."""
    model, tokenizer = (
        _merged(name, auto_class)
        if is_adapter(name)
        else read(name, auto_class, bf16=precision == "fast")
    )
    if precision == "fast":
        from safeguard.detox.paper.packing import pack

        pack(model.to(fast_dtype()))
    return model, tokenizer


def _merged(name: str, auto_class: str) -> tuple[Any, Any]:
    with needs_extra("local", f'The adapter "{name}"'):
        from peft import PeftModel
    with loading(name) as folder:
        config = json.loads(Path(folder, "adapter_config.json").read_bytes())
        model, tokenizer = read(config["base_model_name_or_path"], auto_class)
        return PeftModel.from_pretrained(model, folder).merge_and_unload().eval(), tokenizer


def encode(tokenizer: Any, text: str, limit: int) -> Any | None:
    """`text` as a generator's input. None where it is too long, or spells a control token.

    Either would lose part of the sentence without a trace.
    """
    controls = (tokenizer.bos_token, tokenizer.eos_token, tokenizer.pad_token)
    if any(token and token in text for token in controls):
        return None
    encoded = tokenizer(tokenizable(text), return_offsets_mapping=True, verbose=False)
    return encoded if len(encoded.input_ids) <= limit else None
