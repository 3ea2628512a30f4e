"""Optimizers skip a variable whose gradient is absent on the path that a graph takes, as they skip None.

Keras filters out None while the step is traced. So each part of a step that touches one variable is put
under a branch on its gradient's flag: weight decay, the update with its slots, and the constraint.
"""

from __future__ import annotations

import contextvars
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from keras.src.backend.common.stateless_scope import get_stateless_scope

import tailrace as tf
from tailrace._src.autograph.runtime import iteration
from tailrace._src.autograph.runtime.absent_gradients import as_gradient, entries_of
from tailrace._src.autograph.values.numbers import insist
from tailrace._src.primitives.control import control_flow, presence
from tailrace._src.primitives.control.presence import Flag
from tailrace._src.values.gradients import is_optional, only_where, presence_of, with_presence_of

Method = Callable[..., Any]


@dataclasses.dataclass
class _ApplyCall:
    """One call of `apply` that has a gradient which may be absent."""

    # By the ids of the variables.
    flags: dict[int, Flag] = dataclasses.field(default_factory=dict)
    # The variables that are being updated, and what those with a constraint held before it was applied.
    variables: Sequence[Any] = ()
    unconstrained: list[tuple[Any, tf.Tensor]] = dataclasses.field(default_factory=list)

    def flag(self, variable: Any) -> Flag:
        return self.flags.get(id(variable), True)


_step: contextvars.ContextVar[_ApplyCall | None] = contextvars.ContextVar("step", default=None)


def _only_if(flag: Flag, update: Callable[[], Any]) -> None:
    def run() -> list[tf.Tensor]:
        update()
        return []

    if flag is True:
        update()
    elif (scope := get_stateless_scope()) is None:
        control_flow.cond(tf.convert_to_tensor(flag), run, lambda: [])
    else:
        # The scope collects new values in Python, and those cannot leave a branch.
        before = dict(scope.state_mapping)
        update()
        for key, old in before.items():
            if (new := scope.state_mapping[key]) is not old:
                scope.state_mapping[key] = tf.where(flag, new, old)


def _by_flag(step: _ApplyCall, variables: Sequence[Any], update: Callable[[list[int]], Any]) -> None:
    """Call `update` with the positions of the variables that share a flag, under a branch on it."""
    groups: dict[int, list[int]] = {}
    for i, variable in enumerate(variables):
        groups.setdefault(id(step.flag(variable)), []).append(i)
    for positions in groups.values():
        _only_if(step.flag(variables[positions[0]]), functools.partial(update, positions))


def _dense(gradient: Any, variable: Any) -> Any:
    """Return a gradient that may be absent as a tensor that has the variable's shape on every path."""
    if not is_optional(gradient):
        return gradient
    if isinstance(gradient, tf.Tensor) and gradient.shape.is_fully_defined():
        return gradient
    return presence.choose(
        presence_of(gradient),
        lambda: [tf.ensure_shape(presence.ungated(tf.convert_to_tensor(gradient)), variable.shape)],
        lambda: [None],
        lambda _: tf.zeros_like(variable),
    )[0]


def _unfiltered(pairs: Any) -> Any:
    """Put the pairs that `if g is not None` left out of a list back in, with absent gradients."""
    entries = entries_of(pairs)
    if entries is None:
        return pairs
    return [(only_where(as_gradient(g), flag), variable) for flag, (g, variable) in entries]


def _taking_pairs(apply_gradients: Method) -> Method:
    @functools.wraps(apply_gradients)
    def apply_pairs(self: Any, grads_and_vars: Any) -> Any:
        return apply_gradients(self, _unfiltered(grads_and_vars))

    return apply_pairs


def _applying(apply: Method) -> Method:
    @functools.wraps(apply)
    def apply_present(self: Any, grads: Any, trainable_variables: Any = None) -> Any:
        if tf.executing_eagerly():
            return apply(self, grads, trainable_variables)
        if entries_of(grads):
            grads, trainable_variables = zip(*_unfiltered(iteration.zip_(grads, trainable_variables)))
        grads = list(map(as_gradient, grads))
        if trainable_variables is not None:
            trainable_variables = list(trainable_variables)
        variables = self._trainable_variables if trainable_variables is None else trainable_variables
        if len(variables) == len(grads):
            grads = list(map(_dense, grads, variables))
        token = _step.set(step := _ApplyCall())
        try:
            result = apply(self, grads, trainable_variables)
        finally:
            _step.reset(token)
        for variable, value in step.unconstrained:
            variable.assign(tf.where(step.flag(variable), variable, value))
        return result

    return apply_present


def _in_step(method: Method, replacement: Method) -> Method:
    """Return a method that calls `replacement(step, bound method, ...)` while some gradient may be absent."""

    @functools.wraps(method)
    def either(self: Any, *args: Any) -> Any:
        step = _step.get()
        if step is None or not step.flags:
            return method(self, *args)
        return replacement(step, functools.partial(method, self), *args)

    return either


def _noting_flags(method: Method) -> Method:
    @functools.wraps(method)
    def filter_empty(self: Any, grads: Any, variables: Any) -> Any:
        grads, variables = method(self, grads, variables)
        if (step := _step.get()) is not None:
            flags = list(map(presence_of, grads))
            has_any = functools.reduce(presence.either, flags)
            insist(has_any, ValueError, "No gradients provided for any variable.")
            step.flags = {id(x): flag for x, flag in zip(variables, flags) if flag is not True}
        return grads, variables

    return filter_empty


def _overwrite(step: _ApplyCall, method: Method, grads: Sequence[Any], variables: Sequence[Any]) -> Any:
    rest = []
    for g, variable in zip(grads, variables):
        if getattr(variable, "overwrite_with_gradient", False):
            _only_if(step.flag(variable), functools.partial(method, [g], [variable]))
        else:
            rest.append((g, variable))
    return [g for g, _ in rest], [variable for _, variable in rest]


def _apply_gradients(
    step: _ApplyCall, method: Method, grads: Sequence[Any], variables: Sequence[Any]
) -> None:
    step.variables = variables
    method(grads, variables)
    constrained = [x for x in variables if x.constraint is not None and step.flag(x) is not True]
    step.unconstrained = [(x, tf.convert_to_tensor(x)) for x in constrained]


def _clip(step: _ApplyCall, method: Method, grads: Sequence[Any]) -> Any:
    # What earlier steps have accumulated for a variable that is skipped now is no part of the global norm.
    return method([only_where(g, step.flag(x)) for g, x in zip(grads, step.variables, strict=True)])


def _decay(step: _ApplyCall, method: Method, variables: Sequence[Any]) -> None:
    _by_flag(step, variables, lambda positions: method([variables[i] for i in positions]))


def _update(
    step: _ApplyCall, method: Method, grads: Sequence[Any], variables: Sequence[Any], rate: Any
) -> None:
    def update(positions: list[int]) -> None:
        method([presence.ungated(grads[i]) for i in positions], [variables[i] for i in positions], rate)

    _by_flag(step, variables, update)


def _unscaling(method: Method) -> Method:
    @functools.wraps(method)
    def unscale(self: Any, grads: Any, variables: Any) -> Any:
        return list(map(with_presence_of, grads, method(self, grads, variables)))

    return unscale


def adjust() -> None:
    """Make the changes to Keras's optimizers. Its wrappers must go around those that sum over replicas."""
    from keras.src.optimizers.loss_scale_optimizer import LossScaleOptimizer
    from keras.src.optimizers.muon import Muon
    from keras.src.optimizers.optimizer import BackendOptimizer

    for kind in (BackendOptimizer, LossScaleOptimizer):
        kind.apply = _applying(kind.apply)
    BackendOptimizer.apply_gradients = _taking_pairs(BackendOptimizer.apply_gradients)
    LossScaleOptimizer._unscale_grads = _unscaling(LossScaleOptimizer._unscale_grads)
    BackendOptimizer._filter_empty_gradients = _noting_flags(BackendOptimizer._filter_empty_gradients)
    Muon._apply_weight_decay = _in_step(Muon._apply_weight_decay, _decay)
    replacements: dict[str, Method] = {
        "_overwrite_variables_directly_with_gradients": _overwrite,
        "_backend_apply_gradients": _apply_gradients,
        "_clip_gradients": _clip,
        "_apply_weight_decay": _decay,
        "_backend_update_step": _update,
    }
    for name, replacement in replacements.items():
        setattr(BackendOptimizer, name, _in_step(getattr(BackendOptimizer, name), replacement))
