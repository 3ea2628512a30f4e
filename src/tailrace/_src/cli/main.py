"""The `tailrace` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from tailrace._src.cli.compile import add_arguments, compile_model
from tailrace._src.cli.info import info
from tailrace._src.cli.run import run
from tailrace._src.cli.show import show
from tailrace._src.public import VERSION


def _run_arguments(words: list[str], parser: argparse.ArgumentParser) -> tuple[list[str], int]:
    """Split what follows `run` into the program with its own arguments, and the number of ranks."""
    count, program = "1", words
    if words[:1] == ["-n"]:
        count, program = words[1] if len(words) > 1 else "", words[2:]
    elif words and words[0].startswith("-n"):
        count, program = words[0].removeprefix("-n"), words[1:]
    if not count.isdecimal() or int(count) < 1:
        parser.error(f"-n takes the number of ranks, which is at least 1, not {count!r}")
    if program in ([], ["-m"]):
        parser.error("name a script, or a module after -m")
    if program[0].startswith("-") and not program[0].startswith("-m"):
        parser.error(f"unknown option {program[0]}; the program's own arguments go after its name")
    return program, int(count)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="tailrace", description="Run TensorFlow programs as native code.")
    parser.add_argument("--version", action="version", version=f"tailrace {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    runner = commands.add_parser(
        "run",
        usage="%(prog)s [-n RANKS] (SCRIPT | -m MODULE) [ARGS ...]",
        help="run a Python program in which `import tensorflow` gives tailrace",
        description="Run a script or a module as Python does, with tailrace in the place of TensorFlow.",
    )
    runner.add_argument("-n", metavar="RANKS", help="start this many MPI ranks on this machine")
    add_arguments(commands.add_parser("compile", help="compile a SavedModel into an object file for C"))
    shower = commands.add_parser("show", help="list a SavedModel's signatures, functions and variables")
    shower.add_argument("model", metavar="SAVED_MODEL", help="the model's folder")
    commands.add_parser("demo", help="run a few programs eagerly and compiled, and compare them")
    commands.add_parser("info", help="print versions, processor, threads and cache, and try native code")

    # What follows `run` belongs to the program, so argparse must not see it.
    if arguments[:1] == ["run"] and arguments[1:2] not in (["-h"], ["--help"]):
        return run(*_run_arguments(arguments[1:], runner))
    options = parser.parse_args(arguments)
    if options.command == "compile":
        return compile_model(options)
    if options.command == "show":
        return show(options.model)
    if options.command == "info":
        return info()
    from tailrace._src.cli.demo import demo

    return demo()
