"""`tailrace.export.to_stablehlo`: the program that a device would be given."""

from __future__ import annotations

from typing import Any

import numpy as np

from tailrace._src.core.files import write_atomically
from tailrace._src.core.paths import as_path
from tailrace._src.core.types import is_static
from tailrace._src.formats.export.model import model_of, op_name, refusal
from tailrace._src.xla.devices import INSTALL, has_jax
from tailrace._src.xla.split import XLA, needs_host
from tailrace._src.xla.values import NotInXlaError


def to_stablehlo(concrete: Any, path: Any = None) -> str:
    """Return a concrete function as the text of a StableHLO module, and write it to `path` if one is given.

    `main` takes the function's tensors and then the variables that it writes. It returns the results, the
    new values of those variables, and a boolean that is false if a check failed. Other variables become
    constants. Every size must be known. What XLA cannot express raises UnimplementedError with its line.
    """
    path = None if path is None else as_path(path)
    if not has_jax():
        raise ImportError(f"`to_stablehlo` needs JAX. {INSTALL}")
    import jax

    from tailrace._src.xla.evaluate import CertainFailureError
    from tailrace._src.xla.staging import Staged

    model = model_of(concrete, XLA)
    graph = model.graph
    on_host = [(f"`{op_name(n)}` needs Python or strings.", n.source) for n in graph.walk() if needs_host(n)]
    strings = [(f"`{name}` holds strings.", None) for name, x in model.tensors.items() if x.dtype.kind == "s"]
    if on_host or strings:
        raise refusal(model, "StableHLO", on_host or strings)
    cells = enumerate(model.variables.values(), len(model.inputs))
    frozen = {i: np.array(cell.get()) for i, cell in cells if i not in graph.written}
    given = {
        name: x
        for i, (name, x) in enumerate(model.tensors.items())
        if i < len(graph.parameters) and i not in frozen
    }
    if vague := [name for name, x in given.items() if not is_static(x._type.shape)]:
        raise ValueError(
            f"`{model.name}` cannot be exported to StableHLO, because `{vague[0]}` has the shape"
            f" {given[vague[0]].shape}. Trace it with every size known."
        )

    def main(*operands: Any) -> tuple[Any, ...]:
        results, contents, flags = Staged(graph, frozen)(*operands)
        ok = jax.numpy.asarray([True, *(flag for flag in flags if flag is not None)]).all()
        return *results, *contents, ok

    forms = [jax.ShapeDtypeStruct(x._type.shape, x.dtype.numpy) for x in given.values()]
    try:
        with jax.enable_x64(True):
            text: str = jax.jit(main, keep_unused=True).lower(*forms).as_text()
    except NotInXlaError as error:
        raise refusal(
            model, "StableHLO", [(f"{error.sentence()}.", error.node.source if error.node else None)]
        ) from None
    except CertainFailureError:
        raise refusal(model, "StableHLO", [("Every run of it fails. Call it to see why.", None)]) from None
    if path is not None:
        write_atomically(path, text.encode())
    return text


EXPORTS = {"to_stablehlo": "export.to_stablehlo"}
