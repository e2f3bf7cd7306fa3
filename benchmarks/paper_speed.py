"""Time `fast`, `t5+global`, and `t5+global` as plain float32 PyTorch, on the same sentences.

    python benchmarks/paper_speed.py [FILE] [--sentences 14] [--fluency FOLDER]

With --fluency it also scores the three; that needs a hundred sentences or so to mean anything.
"""

import argparse
import os
import random
import time

import torch
from sentence_transformers import SentenceTransformer

from safeguard import Guard
from safeguard.backends.pretrained import fast_dtype, read
from safeguard.datafile import read_texts
from safeguard.detox.paper.checkpoints import MODELS, generator
from safeguard.detox.paper.t5 import PREFIX
from safeguard.detox.pipeline import build_pipeline
from safeguard.evaluation.estimates import estimate
from safeguard.evaluation.scorer import Scorer

WARM_UP = "What the hell is wrong with this damn thing?"
SENTENCES = [
    "The landlord still has not fixed the fucking boiler, and it is January.",
    "Whoever drew up this timetable is a complete idiot.",
    "I paid forty dollars for this shit and it broke in a week.",
    "Move your damn van so that the rest of us can park.",
    "That referee has no fucking idea what offside means.",
    "Only a moron would plant tomatoes before the last frost.",
    "The second season was a pile of crap, but the music was good.",
    "Stop being such an asshole and return her calls.",
    "Why the fuck does the bank close at noon on a Friday?",
    "Your stupid dog dug up my garden again last night.",
    "This is the shittiest hotel that we have stayed in all year.",
    "They raised the fares again, and the trains are still fucking late.",
    "Get off your lazy ass and help me carry these boxes.",
    "His whole argument about the budget is bullshit, and he knows it.",
]


def plain_pipeline():
    """The paper's Table 2 in ordinary calls: one sentence at a time, its candidates in a batch."""
    names = MODELS["default"]
    t5, t5_tokens = generator(names["t5"], "AutoModelForSeq2SeqLM", "float32")
    bert, bert_tokens = read(names["toxicity"], "AutoModelForSequenceClassification")
    gpt2, gpt2_tokens = read(names["fluency"], "AutoModelForCausalLM")
    labse = SentenceTransformer(names["similarity"])
    gpt2_tokens.pad_token = gpt2_tokens.eos_token

    @torch.inference_mode()
    def rewrite(text):
        prompt = t5_tokens(PREFIX + text, return_tensors="pt").to(t5.device)
        sampling = {"top_k": 50, "top_p": 0.95, "num_return_sequences": 10, "max_length": 128}
        rows = t5.generate(**prompt, do_sample=True, **sampling)
        texts = t5_tokens.batch_decode(rows, skip_special_tokens=True)
        inputs = bert_tokens(texts, padding=True, return_tensors="pt").to(bert.device)
        toxicity = bert(**inputs).logits.sigmoid().amax(-1)
        vectors = labse.encode([text, *texts], convert_to_tensor=True, normalize_embeddings=True)
        opened = [gpt2_tokens.eos_token + one for one in texts]
        inputs = gpt2_tokens(opened, padding=True, return_tensors="pt").to(gpt2.device)
        logits, real = gpt2(**inputs).logits[:, :-1], inputs.attention_mask[:, 1:]
        targets = inputs.input_ids[:, 1:]
        losses = -logits.log_softmax(-1).gather(-1, targets[..., None])[..., 0]
        perplexity = ((losses * real).sum(1) / real.sum(1).clamp(min=1)).exp()
        fluency = ((300 - perplexity) / 295).clamp(0, 1)
        score = 0.5 * (1 - toxicity) + 0.3 * (vectors[1:] @ vectors[0] + 1) / 2 + 0.2 * fluency
        return texts[score.argmax()]

    return rewrite


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def time_fast(texts, count):
    """The first `count` sentences that the guard flags, since the others cost it no rewrite."""
    guard, found = Guard().warm_up(), {}
    guard.detox(WARM_UP)
    for text in texts:
        result, seconds = timed(guard.detox, text)
        if result.action != "passed":
            found[text] = (result.text if result.action == "rewritten" else "", seconds)
        if len(found) == count:
            break
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="toxic sentences; by default a few of our own")
    parser.add_argument("--sentences", type=int, default=14)
    parser.add_argument("--fluency", help="a folder from `safeguard train fluency`")
    options = parser.parse_args()
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    torch.manual_seed(0)
    pool = list(dict.fromkeys(read_texts(options.file) if options.file else SENTENCES))
    fast = time_fast(random.Random(0).sample(pool, len(pool)), options.sentences)
    texts, pipeline, plain = list(fast), build_pipeline("t5+global"), plain_pipeline()

    def ours(batch):
        return [found[0] if found else "" for found in pipeline.rewrite(batch)]

    plain(WARM_UP), ours([WARM_UP])
    together, seconds = timed(ours, texts)
    systems = {
        "`t5+global`, plain float32 PyTorch": [timed(plain, text) for text in texts],
        "`t5+global`, one sentence a call": [timed(lambda t: ours([t])[0], t) for t in texts],
        "`t5+global`, all in one call": [(text, seconds / len(texts)) for text in together],
        "`fast`, judged before and after": list(fast.values()),
    }
    print(f"{len(texts)} sentences, {torch.get_num_threads()} threads, ours in {fast_dtype()}\n")
    headings = ["Pipeline", "ms a sentence", "Times faster"]
    headings += ["Joint", "Less plain's (95% interval)"] if options.fluency else []
    print("|", " | ".join(headings), "|\n|" + " --- |" * len(headings))
    scorer, baseline = Scorer(options.fluency), {}
    for name, results in systems.items():
        outputs, times = zip(*results, strict=True)
        mean = sum(times) / len(times)
        cells = [name, f"{1000 * mean:,.1f}", f"{baseline.setdefault('time', mean) / mean:.1f}"]
        if options.fluency:
            scores = [joint.score for joint in scorer.joint(texts, outputs)]
            pairs = zip(scores, baseline.setdefault("scores", scores), strict=True)
            gap = estimate([score - plain_score for score, plain_score in pairs])
            cells.append(f"{sum(scores) / len(scores):.3f}")
            cells.append("{value:+.3f} ({low:+.3f} to {high:+.3f})".format(**gap))
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
