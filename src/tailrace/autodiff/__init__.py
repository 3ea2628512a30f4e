"""`tf.autodiff`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.gradients.tape import ForwardAccumulator as ForwardAccumulator
    from tailrace._src.api.gradients.tape import GradientTape as GradientTape

_public.install(globals(), {
    "ForwardAccumulator": "api.gradients.tape:ForwardAccumulator",
    "GradientTape": "api.gradients.tape:GradientTape",
})
