"""`tailrace compile`: a SavedModel's signature as an object file and a header."""

from __future__ import annotations

import argparse
import os
import sys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="SAVED_MODEL", help="the folder of the model")
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="the folder to write to")
    parser.add_argument(
        "--signature", help="which one to compile (default: serving_default, or the only one)"
    )
    parser.add_argument(
        "--name", help="names the files and starts every symbol (default: the model's folder)"
    )
    parser.add_argument(
        "--target",
        default="portable",
        help="portable (the default), native, aarch64, or a processor such as x86-64-v4",
    )


def compile_model(options: argparse.Namespace) -> int:
    """Write the files and print their paths. Return the exit status."""
    import tailrace as tf
    from tailrace._src.formats.export.model import unique

    name = options.name or unique(os.path.basename(os.path.abspath(options.model)), set())
    try:
        signatures = dict(getattr(tf.saved_model.load(options.model), "signatures", {}))
        if not signatures:
            raise ValueError(f"{options.model} has no signatures. Save it with `signatures=...`.")
        key = options.signature or (next(iter(signatures)) if len(signatures) == 1 else "serving_default")
        if key not in signatures:
            raise ValueError(
                f"There is no signature {key!r}. Pass --signature with one of {sorted(signatures)}."
            )
        paths = tf.export.to_c(signatures[key], options.output, name, options.target)
    except (tf.errors.OpError, OSError, TypeError, ValueError) as error:
        print(f"tailrace compile: {error}", file=sys.stderr)
        return 1
    print(*paths, sep="\n")
    return 0
