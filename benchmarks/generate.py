"""Times keras-hub's `generate()` on tailrace and JAX, each in a process of its own, and compares the tokens.

    python benchmarks/generate.py [--preset hf://distilbert/distilgpt2] [--length 64] [--who tailrace,jax]

It needs keras-hub, tokenizers below 1.0, safetensors and huggingface_hub. The preset may be a folder.
The sampler is greedy. The first call traces and compiles, and is shown apart from the best of the others.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time

PROMPTS = [
    "The river runs past the old mill and",
    "In the first week of spring, the",
    "A compiler is a program that",
    "She opened the letter and read:",
]
BATCHES = (1, 4)
REPEATS = 2


def measure(preset, length):
    if os.environ["KERAS_BACKEND"] == "tailrace":
        import tailrace

        tailrace.stand_in_for_tensorflow()
    import keras
    from keras.src.backend.common import masking

    # keras-hub looks for these where Keras 3.15 had them.
    for name in ("get_keras_mask", "set_keras_mask"):
        vars(keras.src.backend).setdefault(name, getattr(masking, name))
    import keras_hub

    model = keras_hub.models.CausalLM.from_preset(preset)
    model.compile(sampler="greedy")
    preprocessor, model.preprocessor = model.preprocessor, None
    found = []
    for batch in BATCHES:
        inputs, times = preprocessor.generate_preprocess(PROMPTS[:batch], sequence_length=length), []
        for _ in range(1 + REPEATS):
            start = time.perf_counter()
            tokens = model.generate(inputs, stop_token_ids=None)["token_ids"].tolist()
            times.append(time.perf_counter() - start)
        found.append({"first": times[0], "best": min(times[1:]), "tokens": tokens})
    print(json.dumps(found))


def run(backend, args):
    command = [sys.executable, __file__, "--child", "--preset", args.preset, "--length", str(args.length)]
    with tempfile.TemporaryDirectory() as cache:
        settings = {
            "KERAS_BACKEND": backend,
            "KERAS_ALLOW_UNOFFICIAL_BACKEND": "1",
            "TAILRACE_CACHE_DIR": cache,
        }
        done = subprocess.run(command, env=os.environ | settings, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--preset", default="hf://distilbert/distilgpt2")
    parser.add_argument("--length", type=int, default=64, help="of each text in tokens, with its prompt")
    parser.add_argument("--who", default="tailrace,jax")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        return measure(args.preset, args.length)
    found = {backend: run(backend, args) for backend in args.who.split(",")}
    print(f"{'s (first)':12}" + "".join(f"{backend:>18}" for backend in found))
    for batch, *rows in zip(BATCHES, *found.values()):
        if any(row["tokens"] != rows[0]["tokens"] for row in rows):
            sys.exit(f"The backends generate different tokens: {[row['tokens'] for row in rows]}")
        print(f"batch of {batch:<3}" + "".join(f"{row['best']:10.3f} ({row['first']:5.2f})" for row in rows))


if __name__ == "__main__":
    main()
