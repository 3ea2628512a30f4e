"""Switches on the kernels of eager operations, which the suite otherwise leaves off."""

import sys

import tailrace as tf
from tailrace._src.autodiff import fused  # noqa: F401 (so that its threshold is among those patched)
from tailrace._src.function.eager import kernels, patterns


def switch_on(patch):
    """Start with no kernel. `patch` is a `pytest.MonkeyPatch`."""
    patch.setattr(kernels, "is_enabled", True)
    patch.setattr(kernels, "_KERNELS", {})
    patch.setattr(kernels, "_ROUTES", {})


def at_any_size(patch):
    """Have all that can run as a kernel do so at once, on as few as two elements."""
    switch_on(patch)
    tf.matmul  # noqa: B018 (imports the shortcuts)
    for name, module in list(sys.modules.items()):
        for threshold in ("MEDIUM", "LARGE", "MEDIUM_PRODUCT"):
            if name.startswith("tailrace.") and threshold in vars(module):
                patch.setattr(module, threshold, 2)
    for threshold in ("_LEAST_EXACT", "_LEAST_INEXACT", "_COMPILE_TIME"):
        patch.setattr(kernels, threshold, -float("inf"))
    patch.setattr(patterns, "LONGEST_FIXED", 1)


def compiled():
    """Return the name of the operation of each kernel that has been compiled."""
    return [
        getattr(operation, "name", None) or operation.__name__
        for (operation, _), found in kernels._KERNELS.items()
        for kernel in found.values()
        if kernel.run
    ]
