"""Time to judge a harmless reply: the default guard, toxic-bert in int8, alt-profanity-check.

No reply is read twice by one judge, so no cache helps. Needs the `dev` extra.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median

import eval_data
import onnxruntime
import profanity_check
import torch
from onnxruntime.quantization import quantize_dynamic
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from safeguard import Guard

PEER = "unitary/toxic-bert"
MEMORY = """
import psutil, safeguard
safeguard.Guard().detox("Just restart the damn router. Merci pour votre aide, mon ami.")
print(psutil.Process().memory_info().rss >> 20)
"""


def toxic_bert(folder):
    """toxic-bert at its fastest: int8 in ONNX Runtime, on all cores, cut at 512 tokens."""
    tokenizer = AutoTokenizer.from_pretrained(PEER)
    model = AutoModelForSequenceClassification.from_pretrained(PEER, attn_implementation="eager")
    full, small = Path(folder, "full.onnx"), Path(folder, "int8.onnx")
    example = tokenizer("An example.", return_tensors="pt").input_ids
    lengths = {"ids": {1: "length"}}
    torch.onnx.export(
        model, (example,), full, input_names=["ids"], dynamic_axes=lengths, dynamo=False
    )
    quantize_dynamic(full, small)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count()
    # Threads that spin on after a run would slow the next judge in the round.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(small, options)
    return lambda text: session.run(
        None, {"ids": tokenizer(text, truncation=True, return_tensors="np").input_ids}
    )


def main():
    arguments = eval_data.parser(__doc__)
    arguments.add_argument("--replies", type=int, default=400)
    options = arguments.parse_args()
    replies = random.Random(0).sample(eval_data.texts(options.data, "replies"), options.replies)
    split = {reply: eval_data.sentences(reply) for reply in replies}
    with tempfile.TemporaryDirectory() as folder:
        judges = {
            "`guard.check`": Guard().check,
            "toxic-bert, int8": toxic_bert(folder),
            "alt-profanity-check, by sentence": lambda text: profanity_check.predict(split[text]),
        }
    times = {name: [] for name in judges}
    # Rounds of 50 share the machine's drift among the judges. Each one's first call is a warm-up.
    for start in range(0, len(replies), 50):
        for name, judge in judges.items():
            for text in replies[start : start + 50]:
                began = time.perf_counter()
                judge(text)
                times[name].append(1000 * (time.perf_counter() - began))
    ours = mean(times["`guard.check`"][1:])
    lines = [
        [name, f"{mean(ms[1:]):.2f}", f"{median(ms):.2f}", f"{mean(ms[1:]) / ours:.1f}"]
        for name, ms in times.items()
    ]
    eval_data.table(["Judge", "Mean ms", "Median ms", "Times as long"], *lines)
    resident = subprocess.check_output([sys.executable, "-c", MEMORY], text=True).split()[-1]
    print(f"Resident memory of the default guard, after a rewrite: {resident} MB")


if __name__ == "__main__":
    main()
