import pytest

import tailrace as tf


@pytest.fixture(params=["eager", "graph"])
def run(request):
    """Call a function on tensors, either as it is or as a graph."""

    def call(function, *args):
        return (function if request.param == "eager" else tf.function(function))(*map(tf.constant, args))

    call.eager = request.param == "eager"
    return call
