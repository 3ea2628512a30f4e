"""Compare eager, interpreted and compiled runs of many random programs.

    python tools/fuzz.py --count 20000
    python tools/fuzz.py --count 2000 --guard --strain --cpu haswell
    python tools/fuzz.py --count 5000 --kind captures
    python tools/fuzz.py --show 1234

The programs run in a child process, so a crash or a hang is reported with its seed and the run goes on.
"""

import argparse
import collections
import faulthandler
import functools
import gc
import importlib
import os
import random
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

# In the place of this folder, where `fuzz` would be this file.
sys.path[0] = str(Path(__file__).resolve().parents[1] / "tests")
_SECONDS_FOR_ONE = 30
_KINDS = {
    "attention": "attention_programs",
    "captures": "capture_programs",
    "convolutions": "convolution_programs",
    "gradients": "gradient_programs",
    "matrices": "matrix_programs",
    "windows": "window_programs",
    "strings": "string_programs",
    "pipelines": "pipeline_programs",
    "products": "product_programs",
    "sparse": "sparse_programs",
    "tiny": "tiny_programs",
    "values": "value_programs",
}


def two_replicas():
    import tailrace as tf

    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


def generated(options, seed):
    from fuzz import programs

    return programs.generate(random.Random(seed), meets=options.replicas and seed % 3 > 0)


def generator(kind):
    return importlib.import_module(f"fuzz.{_KINDS[kind]}")


def checked(kind, seed):
    """Run a program of a kind that checks itself against eager mode."""
    try:
        generator(kind).check(seed)
    except Exception:
        print(f"Seed {seed}:\n{traceback.format_exc(-3)}", file=sys.stderr)
        return "WRONG"
    return "agreed"


def work(options, folder):
    """Print each seed before its program runs, and then what became of each call."""
    from fuzz import comparison, guard_pages, schedules, strain

    if options.strain:
        strain.install()
    if options.guard:
        guard_pages.install()
    if options.eager_kernels:
        import pytest
        from support import eager_kernels

        eager_kernels.at_any_size(pytest.MonkeyPatch())
    strategy = two_replicas() if options.replicas else None
    gc.freeze()
    for seed in range(options.start, options.start + options.count):
        if time.time() > options.deadline:
            break
        print("seed", seed, flush=True)
        faulthandler.dump_traceback_later(_SECONDS_FOR_ONE, exit=True)
        if options.schedules:
            schedules.schedule.choose = functools.partial(schedules.any_valid, random.Random(seed))
        if options.kind != "ops":
            print("calls", checked(options.kind, seed), flush=True)
            continue
        program = generated(options, seed)
        place = (
            {"place": functools.partial(guard_pages.guarded, at_end=seed % 4 > 0)} if options.guard else {}
        )
        try:
            live = guard_pages.live.value
            verdicts = comparison.compare(
                program, Path(folder, f"program_{seed}.py"), strategy=strategy, **place
            )
            if guard_pages.live.value > live:
                gc.collect()
                assert guard_pages.live.value <= live, "a block was not freed"
        except Exception:
            verdicts = ["WRONG"]
            print(f"Seed {seed}:\n{program.source}{traceback.format_exc(-3)}", file=sys.stderr)
        print("calls", ",".join(verdicts), flush=True)


def show(program):
    print(program.source)
    print("signature:", [(spec.dtype.name, spec.shape.as_list()) for spec in program.signature])
    print("variables:", {name: array.shape for name, array in program.variables.items()})
    for arrays in program.calls:
        print("call:", [array.shape or array.item() for array in arrays])


def supervise(options, folder):
    """Return whether every program passed."""
    seed, end, counts, bad = options.start, options.start + options.count, collections.Counter(), []
    deadline = time.time() + options.seconds
    environment = (
        os.environ
        | {"TAILRACE_CACHE_DIR": folder, "TAILRACE_VERIFY": "1", "TAILRACE_EAGER_KERNELS": "0"}
        | ({"TAILRACE_CPU": options.cpu} if options.cpu else {})
    )
    while seed < end and time.time() < deadline:
        command = [
            sys.executable,
            "-X",
            "faulthandler",
            __file__,
            "--child",
            folder,
            f"--deadline={deadline}",
            f"--kind={options.kind}",
        ]
        command += [f"--start={seed}", f"--count={min(end - seed, 2000)}", *["--guard"] * options.guard]
        command += ["--strain"] * options.strain + ["--replicas"] * options.replicas
        command += ["--schedules"] * options.schedules + ["--eager-kernels"] * options.eager_kernels
        child, first = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=environment), seed
        for kind, _, text in (line.partition(" ") for line in child.stdout.splitlines()):
            if kind == "seed":
                seed = int(text) + 1
            elif kind == "calls":
                counts.update(text.split(","))
                bad += [seed - 1] * (text == "WRONG")
        if child.returncode:
            if seed == first:
                sys.exit("The child process did not start.")
            print(f"Seed {seed - 1} ended its process with status {child.returncode}.", file=sys.stderr)
            counts["CRASHED"] += 1
            bad.append(seed - 1)
    print(f"{seed - options.start} programs from seed {options.start}: {dict(counts)}; bad seeds: {bad}")
    return not bad


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--kind",
        choices=["ops", *_KINDS],
        default="ops",
        help="ops: operations and control flow\ncaptures: changing Python state and object arguments\n"
        "attention: attention by strips, with masks and gradients\n"
        "convolutions: Winograd's, transposed and narrow convolutions\n"
        "products: matrix products and convolutions, with weights that change\n"
        "tiny: a few elements of any dtype, with small constants\n"
        "values: chains of operations on ragged and sparse tensors\n"
        "windows: depthwise convolutions and pools\n"
        "gradients: discarded values and sources inside control flow",
    )
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="how many programs to run")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--guard", action="store_true", help="put every buffer against a protected page")
    parser.add_argument("--strain", action="store_true", help="compile small programs as if they were large")
    parser.add_argument("--schedules", action="store_true", help="give each nest a random valid schedule")
    parser.add_argument("--eager-kernels", action="store_true", help="compile eager operations of any size")
    parser.add_argument("--replicas", action="store_true", help="run each program on two replicas")
    parser.add_argument("--cpu", help="an older x86 model to compile for, such as haswell or x86-64")
    parser.add_argument("--show", type=int, metavar="SEED", help="print a program and exit")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    parser.add_argument("--deadline", type=float, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.show is not None and options.kind != "ops":
        print(generator(options.kind).show(options.show))
    elif options.show is not None:
        show(generated(options, options.show))
    elif options.child:
        work(options, options.child)
    else:
        with tempfile.TemporaryDirectory(prefix="tailrace-fuzz-") as folder:
            sys.exit(not supervise(options, folder))


if __name__ == "__main__":
    main()
