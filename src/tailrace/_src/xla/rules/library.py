"""Fourier transforms and large factorisations. Those that are missing here run on the host."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tailrace._src.core.primitive import Rule
from tailrace._src.primitives.linalg.factorizations import orientation, oriented_pairs
from tailrace._src.xla.rules.elementwise import widened
from tailrace._src.xla.values import Value


def _how(rank: int, inverse: bool, scaled: bool) -> dict[str, Any]:
    return {"axes": tuple(range(-rank, 0)), "norm": "backward" if inverse == scaled else "forward"}


def _irfft(x: Value, length: tuple[int], rank: int, scaled: bool) -> Value:
    if rank == 1:
        # NumPy ignores the imaginary parts of these terms, but cuFFT requires zeros. JAX does other ranks.
        terms = np.arange(x.shape[-1])
        x = jnp.where((terms == 0) | (2 * terms == length[0]), jnp.real(x), x)
    return jnp.fft.irfftn(x, (x.shape[:-1] + length)[-rank:], **_how(rank, True, scaled))


def _cholesky(a: Value) -> Value:
    factor = lax.linalg.cholesky(a, symmetrize_input=False)
    ok = (jnp.diagonal(factor, 0, -2, -1).real > 0).all(-1)
    return jnp.tril(jnp.where(ok[..., None, None], factor, np.nan))


def _svd(a: Value, full: bool) -> Value:
    u, s, vh = jnp.linalg.svd(jnp.where(jnp.isfinite(a), a, 0), full)
    return s, *oriented_pairs(u, jnp.conj(vh).swapaxes(-1, -2), jnp)


def _eigh(a: Value, vectors: bool) -> Value:
    values, basis = jnp.linalg.eigh(a, symmetrize_input=False)
    return [values, basis * orientation(basis, jnp)] if vectors else [values]


def _eig(a: Value, vectors: bool) -> Value:
    # NumPy works in double precision too, and the order of the values depends on that.
    wide = jnp.where(jnp.isfinite(a), a, 0).astype(np.result_type(a.dtype, np.float64))
    results = lax.linalg.eig(wide, compute_left_eigenvectors=False, compute_right_eigenvectors=vectors)
    results = [results[0], *(basis * orientation(basis, jnp) for basis in results[1:])]
    if a.dtype.kind != "c":
        return results
    order = jnp.argsort(abs(results[0]), stable=True)
    return [jnp.take_along_axis(y, index, -1) for y, index in zip(results, (order, order[..., None, :]))]


def _all_finite(*arrays: Value, **_: Any) -> Value:
    return jnp.stack([jnp.isfinite(x).all() for x in arrays]).all()


_RULES: dict[str, Rule] = {
    "fft": lambda x, rank, inverse, scaled: (jnp.fft.ifftn if inverse else jnp.fft.fftn)(
        x, **_how(rank, inverse, scaled)
    ),
    "rfft": lambda x, rank, scaled: jnp.fft.rfftn(x, **_how(rank, False, scaled)),
    "irfft": _irfft,
    "cholesky": _cholesky,
    "triangular_solve": lambda a, b, lower: lax.linalg.triangular_solve(a, b, left_side=True, lower=lower),
    "solve": jnp.linalg.solve,
    "inv": jnp.linalg.inv,
    "det": jnp.linalg.det,
    "slogdet": jnp.linalg.slogdet,
    "qr": lambda a, full: lax.linalg.qr(a, full_matrices=full),
    "svd": _svd,
    "singular_values": lambda a: jnp.linalg.svdvals(jnp.where(jnp.isfinite(a), a, 0)),
    "eigh": _eigh,
    "eig": _eig,
    "lu": lambda a: lax.linalg.lu(a)[::2],
}
RULES = {name: widened(rule) for name, rule in _RULES.items()}

# The host decides what becomes of matrices that are singular or not finite.
GUARDS: dict[str, Rule] = {
    **dict.fromkeys(("svd", "singular_values", "eig"), _all_finite),
    "eigh": lambda a, vectors: _all_finite(jnp.tril(a)),
}
RESULT_GUARDS: dict[str, Rule] = {
    **dict.fromkeys(("solve", "inv"), _all_finite),
    "lu": lambda results: (abs(jnp.diagonal(results[0], 0, -2, -1)) > 0).all(),
}
