"""Lowers the back end's thresholds, so that small programs take the paths that are meant for large ones."""

import importlib

import tailrace as tf
from tailrace._src.function import kept
from tailrace._src.passes import folds

_LIMITS = {
    "codegen.driver": {"_LONGEST_BLOCK": 30, "_MOST_STACK_ARENA": 256, "_LONG_DRIVER": 400, "_LONG_LOOP": 3},
    "transform.fuse": {"_WINDOW": 4, "_LEAST_ROW": 4},
    "codegen.gemm.forms": {
        "_BLOCK_BYTES": 2048,
        "_LEAST_STREAMED": 256,
        "_CACHED_RESULT": 1024,
        "_DOT_RUN": 24,
        "_BAND_ROWS": 16,
        "_NEAR_SPAN": 512,
        "_MANY_TILES": 4,
    },
    "transform.epilogues": {"_LEAST_RAGGED_VECTORS": 0, "_LEAST_STREAMS": 2, "_LEAST_STREAM_BYTES": 256},
    "lower.products": {"_FEW_TERMS": 32, "_LEAST_UNCACHED": 256, "_LEAST_STREAMED_SIDE": 2},
    "transform.schedule": {"_CACHED_BYTES": 4096},
    "transform.weights": {"_LEAST_BYTES": 16},
    "codegen.kernels": {"_MANY_FUNCTIONS": 1},
    "codegen.fft.groups": {"_MOST_STACK_BYTES": 1024, "_NEAR_BYTES": 512},
    "lower.fourier": {"_FOLDED_FOR_LANES": 12},
    "lower.maps": {"_LEAST_ELEMENTS": 1},
    "transform.maps": {"_GATHERED": 0, "_DIVERGENCE": 0, "_HANDED_BLOCK": 0},
    "codegen.steps.lanes": {"_PATIENCE": 0},
    "lower.sorting": {"_LEAST_PART": 8, "_MOST_EXCHANGES": 10},
    "lower.shared_scatters": {"_LEAST_UPDATES": 2, "_UPDATES_FOR_A_TOTAL": 1, "_LEAST_OWNED_BYTES": 8},
    "lower.nodes": {"_MOST_COST": 8},
    "lower.reductions": {
        "_PIECE_ALONG_ROWS": 24,
        "_PIECE_DOWN_COLUMNS": 4,
        "_PIECE_OF_TILES": 4,
        "_LEAST_BYTES_BY_ROWS": 16,
    },
    "lower.replicas": {"_LEAST_WORK": 1},
    "lower.stencils": {"_PLACES_IN_A_PIECE": 12, "_ROWS_IN_A_PIECE": 4},
    "transform.recompute": {"_LEAST_BYTES": 16, "_OPERATION": 0},
    "transform.memory": {"_MOST_STACK_BUFFERS": 3, "_LEAST_RESERVED": 128, "_MOST_RESERVED": 8192},
    **{f"codegen.steps.{name}": {"FUEL": 1} for name in ("control", "effects", "forks", "rows")},
    "codegen.storage": {"FUEL": 1},
    "runtime.threads": {"CHUNK_WORK": 8},
}


def _is_costly(node):
    primitive = node.primitive
    is_plain = not (primitive.effect or primitive.restage or primitive.backward or primitive.aliases)
    return is_plain and bool(node.operands) and len(primitive.name) % 3 == 0


def install():
    """It must be called before any graph is compiled, and with a disk cache of its own."""
    for name, limits in _LIMITS.items():
        module = importlib.import_module(f"tailrace._src.native.{name}")
        assert limits.keys() <= vars(module).keys(), f"{name} has no {limits.keys() - vars(module).keys()}"
        vars(module).update(limits)
    folds._FLOAT_TERM_WORK = folds._INTEGER_TERM_WORK = 0
    # A third of all nodes, so that kept and recomputed values mix.
    kept._is_costly = _is_costly
    tf.config.threading.set_intra_op_parallelism_threads(3)
    tf.config.threading.set_inter_op_parallelism_threads(3)
