"""Looks at what the optimiser and the native back end make of a function."""

import os
import subprocess
import sys
import textwrap

import numpy as np
from support.verify import verify

import tailrace as tf
from tailrace._src.core.context import using
from tailrace._src.native import pipeline
from tailrace._src.native.ir import plan
from tailrace._src.passes.optimize import optimize


def optimized(function, *arguments):
    """Return a function's verified graph after the passes. Arguments are tensors or specs."""
    closure = tf.function(function).get_concrete_function(*arguments)._trace.program.closure
    graph, captured = closure
    with using(None):
        graph = optimize(
            closure, [x._type for x in graph.parameters[: len(graph.parameters) - len(captured)]]
        ).graph
    verify(graph)
    return graph


def planned(function, *arguments):
    """Return the block of steps that the driver is compiled from."""
    return pipeline.generate(optimized(function, *arguments)).plan.block


def passes_over_memory(block):
    """Return the steps that become kernels."""
    kinds = plan.Nest, plan.Kernel, plan.Gemm
    return [step for step in block.walk() if isinstance(step, kinds) and not getattr(step, "is_tiny", False)]


def assert_same_bits(actual, expected):
    """Compare nests of tensors. NaN equals NaN, and the two zeros differ."""
    for a, b in zip(*(map(np.asarray, tf.nest.flatten(x)) for x in (actual, expected)), strict=True):
        np.testing.assert_array_equal(a, b, strict=True)
        if a.dtype.kind == "f":
            np.testing.assert_array_equal(np.signbit(a[a == 0]), np.signbit(b[b == 0]))


def start_script(folder, source, **environment):
    """Start a script in a new process. It is a file, so that AutoGraph can read it."""
    path = folder / "script.py"
    if not path.exists():
        path.write_text("import numpy as np\nimport tailrace as tf\n" + textwrap.dedent(source))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, "-X", "faulthandler", path], env=os.environ | environment, **pipes
    )


def output_of(process):
    """Return what a process printed. One that hangs or fails is a failure of the test."""
    try:
        output, errors = process.communicate(timeout=40)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output
