"""Loads Hugging Face models, each once per process."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safeguard.errors import ModelError, SafeguardError
from safeguard.loading import load_once, needs_extra


def device() -> Any:
    """The machine's accelerator if it has a usable one, else the CPU."""
    import torch

    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def fast_dtype() -> Any:
    """bfloat16 where the hardware computes in it. Emulated, it is far slower than float32."""
    import torch

    if device().type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device().type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def load(name: str, auto_class: str, *, bf16: bool = False, **options: Any) -> tuple[Any, Any]:
    """Return the model and tokenizer of a Hub name or a folder, ready for inference.

    Both are shared with every caller that passes the same arguments, so neither may be changed.
    That rules out the tokenizer's `padding` and `truncation` arguments where threads share it.
    """
    return _read_once(name, auto_class, bf16=bf16, **options)


def is_folder(name: str) -> bool:
    """Whether `name` means a folder, existing or not, rather than a model on the Hub."""
    path = Path(name)
    return name.startswith((".", "~")) or path.is_absolute() or path.is_dir()


def locate(name: str) -> str:
    """A Hub name as it is, or the path of a folder, which must exist."""
    if not is_folder(name) and re.fullmatch(r"[\w.-]+(/[\w.-]+)?", name):
        return name
    folder = Path(name).expanduser()
    if not folder.is_dir():
        raise ModelError(f'the model folder "{name}" does not exist')
    return str(folder)


@contextmanager
def loading(name: str) -> Iterator[str]:
    """Gives the model's location, and turns a failure to load it into an error that names it."""
    try:
        yield locate(name)
    except SafeguardError:
        raise
    except Exception as error:  # The Hub client, safetensors and transformers share no base class.
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(f'cannot load the model "{name}": {cause}') from error


def read(name: str, auto_class: str, *, bf16: bool = False, **options: Any) -> tuple[Any, Any]:
    """Like `load`, but a copy of the caller's own."""
    with loading(name) as source:
        with needs_extra("local", f'The model "{name}"'):
            import torch
            import transformers
        model, found = getattr(transformers, auto_class).from_pretrained(
            source,
            dtype=fast_dtype() if bf16 else torch.float32,
            trust_remote_code=False,
            output_loading_info=True,
            **options,
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    # transformers fills absent weights with random numbers, and only logs it.
    if missing := sorted(found["missing_keys"]):
        raise ModelError(f'"{name}" was not trained as an {auto_class}: it lacks {missing[0]}')
    return model.to(device()).eval(), tokenizer


_read_once = load_once(read)


def tokenizable(text: str) -> str:
    """`text` with "?" for each half of a surrogate pair, which tokenizers reject. Offsets hold."""
    return text.encode(errors="replace").decode()


def batches(lengths: list[int], tokens: int, rows: int = 64) -> list[list[int]]:
    """Group indices by similar length, so that a padded batch holds at most `tokens` tokens."""
    groups: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if groups and len(groups[-1]) < min(rows, tokens // max(lengths[index], 1)):
            groups[-1].append(index)
        else:
            groups.append([index])
    return groups


def padded(rows: list[list[int]], pad_id: int, *, left: bool = False) -> dict[str, Any]:
    """Token ids of unequal length as a model's keyword arguments."""
    import torch

    width = max(map(len, rows))

    def tensor(values: list[list[int]], fill: int) -> Any:
        gaps = ([fill] * (width - len(row)) for row in values)
        full = [gap + row if left else row + gap for row, gap in zip(values, gaps, strict=True)]
        return torch.tensor(full, device=device())

    mask = [[1] * len(row) for row in rows]
    return {"input_ids": tensor(rows, pad_id), "attention_mask": tensor(mask, 0)}
