"""Tiny models with random weights and real tokenizers, and the command line."""

from typer.testing import CliRunner

from safeguard.cli.main import app

_ENCODER = {
    "hidden_size": 16,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "intermediate_size": 24,
    "initializer_range": 0.3,
}
_KINDS = {
    "bert": ("unitary/toxic-bert", "AutoModelForSequenceClassification", _ENCODER),
    "roberta": ("facebook/bart-base", "AutoModelForSequenceClassification", _ENCODER),
    "t5": (
        "google-t5/t5-base",
        "AutoModelForSeq2SeqLM",
        {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "decoder_start_token_id": 0},
    ),
    "bart": (
        "facebook/bart-base",
        "AutoModelForSeq2SeqLM",
        {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "init_std": 0.3},
    ),
    "llama": ("HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM", _ENCODER),
}


def tiny(kind, folder, **settings):
    """Save a model of that architecture, and return its folder's name."""
    import torch
    import transformers

    source, auto_class, shape = _KINDS[kind]
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    config = transformers.AutoConfig.for_model(kind, vocab_size=len(tokenizer), **shape, **settings)
    torch.manual_seed(0)
    model = getattr(transformers, auto_class).from_config(config)
    for name, weight in model.named_parameters():
        if name.endswith("bias"):  # They start at zero, which would hide a lost one.
            weight.data.normal_(0, 0.2)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def run(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result
