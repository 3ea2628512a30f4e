"""`tf_keras.optimizers`: Keras 3's optimizers, with the methods of Keras 2's that libraries call.

The base classes need no Keras, so a library that only derives from them does not load it.
"""

from __future__ import annotations

import functools
import itertools
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import tailrace as tf


class Optimizer:
    """What every Keras 2 optimizer has. A subclass supplies `apply_gradients`, or its own `minimize`."""

    def __init__(self, name: str) -> None:
        self.name = name

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Any, Any]]) -> Any:
        """Take one step."""
        raise NotImplementedError(
            f"{type(self).__name__} derives from Keras 2's Optimizer, whose own steps tailrace does not have."
            " Derive it from tf.keras.optimizers.Optimizer."
        )

    def compute_gradients(self, loss: Any, var_list: Any, tape: Any = None) -> list[tuple[Any, Any]]:
        """Pair each variable with its gradient. `loss` is a function, or a tensor that `tape` recorded."""
        if not callable(loss) and tape is None:
            raise ValueError("`tape` is required when a `Tensor` loss is passed.")
        tape = tf.GradientTape() if tape is None else tape
        if callable(loss):
            with tape:
                if not callable(var_list):
                    tape.watch(var_list)
                loss = loss()
        variables = tf.nest.flatten(var_list() if callable(var_list) else var_list)
        return list(zip(tape.gradient(loss, variables), variables))

    def minimize(self, loss: Any, var_list: Any, tape: Any = None) -> None:
        """Take one step down the gradient of `loss`."""
        self.apply_gradients(self.compute_gradients(loss, var_list, tape))


class _Variables(list[Any]):
    """Keras 2 gives an optimizer's variables both as a property and as a method."""

    def __call__(self) -> _Variables:
        return self


def _admit(optimizer: Any, variables: Sequence[Any]) -> None:
    """Give a built optimizer state for the variables that are new to it, and keep that of the rest."""
    places = dict(optimizer._trainable_variables_indices)
    new = {key: x for x in variables if (key := optimizer._var_key(x)) not in places}
    if not new:
        return
    # Building replaces each list or dict that has an entry for every variable.
    before = dict(vars(optimizer))
    optimizer.built = False
    optimizer.build(list(new.values()))
    for name, old in before.items():
        now = vars(optimizer)[name]
        if now is not old and isinstance(old, list):
            vars(optimizer)[name] = [*old, *now]
        elif now is not old:
            vars(optimizer)[name] = {**old, **now} if isinstance(old, dict) else old
    optimizer._trainable_variables_indices.update(dict(zip(new, itertools.count(len(places)))))


@functools.cache
def _adapted(base: Any, is_legacy: bool) -> type:
    """Return the class that stands for Keras 2's version of one of Keras 3's optimizers."""

    class Adapted(base, Optimizer):  # type: ignore[misc]
        def __init__(self, *args: Any, jit_compile: bool | None = None, **kwargs: Any) -> None:
            if "lr" in kwargs:
                kwargs["learning_rate"] = kwargs.pop("lr")
            if args:
                args = (self._as_rate(args[0]), *args[1:])
            elif "learning_rate" in kwargs:
                kwargs["learning_rate"] = self._as_rate(kwargs["learning_rate"])
            if kwargs.pop("decay", 0):
                raise ValueError("`decay` is gone. Use schedules.InverseTimeDecay as the learning rate.")
            super().__init__(*args, **kwargs)

        def _as_rate(self, rate: Any) -> Any:
            """Keras 3 takes only a float or a function. A legacy optimizer reads a variable on each step."""
            if is_legacy and isinstance(rate, tf.Variable):
                return lambda: rate
            return float(rate) if tf.is_tensor(rate) or isinstance(rate, numbers.Real) else rate

        def apply(self, grads: Any, trainable_variables: Any = None) -> Any:
            if is_legacy and self.built and trainable_variables is not None:
                trainable_variables = list(trainable_variables)
                _admit(self, trainable_variables)
            return super().apply(grads, trainable_variables)

        @property
        def lr(self) -> Any:
            return self.learning_rate

        @lr.setter
        def lr(self, value: Any) -> None:
            self.learning_rate = value

        @property
        def variables(self) -> _Variables:
            return _Variables(super().variables)

        def __reduce__(self) -> tuple[Any, ...]:
            load, arguments = super().__reduce__()
            return _reloaded, (base, is_legacy, load.__name__, arguments)

    # Keras saves an optimizer by its class's names, so a saved model gets Keras 3's own back.
    for name in ("__module__", "__name__", "__qualname__", "__doc__"):
        setattr(Adapted, name, getattr(base, name))
    return Adapted


def _reloaded(base: type, is_legacy: bool, method: str, arguments: tuple[Any, ...]) -> Any:
    optimizer = getattr(base, method)(*arguments)
    optimizer.__class__ = _adapted(base, is_legacy)
    return optimizer


def adam_of_version_1(
    learning_rate: Any = 0.001,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    use_locking: bool = False,
    name: str = "Adam",
) -> Any:
    """Return Adam, given the arguments of `tf.compat.v1.train.AdamOptimizer`."""
    return _adapted(tf.keras.optimizers.Adam, True)(learning_rate, beta1, beta2, epsilon, name=name)


def __getattr__(name: str) -> Any:
    return _named(name, is_legacy=False)


class _Legacy:
    """`tf_keras.optimizers.legacy`, whose optimizers take any variables on any step."""

    def __getattr__(self, name: str) -> Any:
        return _named(name, is_legacy=True)


legacy = _Legacy()


def _named(name: str, is_legacy: bool) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    found = getattr(tf.keras.optimizers, name)
    return _adapted(found, is_legacy) if isinstance(found, type) else found


class LegacyOptimizer(Optimizer, tf.Module):
    """The older base class. Subclasses keep their state in *slots* and update one variable at a time."""

    _use_locking = True

    def __init__(self, name: str) -> None:
        tf.Module.__init__(self, name)
        with tf.init_scope():
            self.iterations = tf.Variable(0, dtype=tf.int64, trainable=False, name="iter")
        self._slots: list[tf.Variable] = []
        self._positions: dict[tuple[Any, str], int] = {}

    def add_slot(self, var: Any, slot_name: str, initializer: str = "zeros") -> tf.Variable:
        """Return the slot with this name, which is first made like `var` and full of "zeros" or "ones"."""
        if (var.ref(), slot_name) not in self._positions:
            value = {"zeros": 0, "ones": 1}[initializer]
            with tf.init_scope():
                first = tf.constant(value, var.dtype, var.shape)
                self._slots.append(tf.Variable(first, trainable=False, name=slot_name))
            self._positions[var.ref(), slot_name] = len(self._slots) - 1
        return self.get_slot(var, slot_name)

    def get_slot(self, var: Any, slot_name: str) -> tf.Variable:
        """Return a slot that has been added."""
        return self._slots[self._positions[var.ref(), slot_name]]

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Any, Any]], name: str | None = None) -> Any:
        """Take one step, and return the number taken. Variables without a gradient stay as they are."""
        pairs = [(grad, var) for grad, var in grads_and_vars if grad is not None]
        if not pairs:
            raise ValueError("No gradients provided for any variable.")
        variables = [var for _, var in pairs]
        self._create_slots(variables)
        self._prepare(variables)
        for grad, var in pairs:
            if isinstance(grad, tf.IndexedSlices):
                rows, positions = tf.unique(grad.indices)
                totals = tf.math.unsorted_segment_sum(grad.values, positions, tf.size(rows))
                self._resource_apply_sparse(totals, var, rows)
            else:
                self._resource_apply_dense(tf.convert_to_tensor(grad), var)
            if var.constraint is not None:
                var.assign(var.constraint(var))
        return self.iterations.assign_add(1)

    def _create_slots(self, var_list: Sequence[Any]) -> None:
        """A subclass adds its slots here."""

    def _prepare(self, var_list: Sequence[Any]) -> None:
        """A subclass computes here what the updates of one step share."""

    def _resource_apply_dense(self, grad: Any, var: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define `_resource_apply_dense`.")

    def _resource_apply_sparse(self, grad: Any, var: Any, indices: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define `_resource_apply_sparse`.")

    def _resource_scatter_add(self, var: Any, indices: Any, values: Any) -> Any:
        return var.scatter_add(tf.IndexedSlices(values, indices))

    def _resource_scatter_update(self, var: Any, indices: Any, values: Any) -> Any:
        return var.scatter_update(tf.IndexedSlices(values, indices))
