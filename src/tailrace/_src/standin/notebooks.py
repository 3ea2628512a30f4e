"""`%load_ext tailrace`."""

from __future__ import annotations

import sys
from typing import Any

from tailrace._src.standin import misses
from tailrace._src.standin.importer import ROOT, stand_in_for_tensorflow


def _imported_too_early() -> str | None:
    if sys.modules.get("tensorflow") not in (None, ROOT):
        return "TensorFlow"
    keras = sys.modules.get("keras")
    return "Keras" if keras is not None and keras.config.backend() == "tensorflow" else None


def _explain(result: Any) -> None:
    if result.error_in_exec is not None and (note := misses.note_for(result.error_in_exec)):
        print(note, file=sys.stderr)


def load_ipython_extension(ipython: Any) -> None:
    """Make `import tensorflow` give tailrace in a notebook. IPython calls this for `%load_ext tailrace`."""
    if name := _imported_too_early():
        # IPython shows this kind of error without a traceback.
        raise sys.modules["IPython.core.error"].UsageError(
            f"{name} is already imported, and what has imported it would go on using it. Restart the kernel,"
            " and run `%load_ext tailrace` before any import of TensorFlow or of a library built on it."
        )
    stand_in_for_tensorflow()
    ipython.events.register("post_run_cell", _explain)


EXPORTS = {"load_ipython_extension": "load_ipython_extension"}
