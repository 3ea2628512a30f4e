"""Moving averages of variables."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tailrace._src.core import dtypes
from tailrace._src.core.context import using
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.values.variable import Variable


class ExponentialMovingAverage:
    """Keeps a shadow of each variable, which every `apply` moves towards it by `1 - decay`.

    With `num_updates`, the decay is at most `(1 + num_updates) / (10 + num_updates)`. A shadow starts at its
    variable's value, so it has no bias for `zero_debias` to remove.
    """

    def __init__(
        self,
        decay: Any,
        num_updates: Any = None,
        zero_debias: bool = False,
        name: str = "ExponentialMovingAverage",
    ) -> None:
        self._decay, self._num_updates, self._name = decay, num_updates, name
        self._averages: dict[Any, Variable] = {}

    @property
    def name(self) -> str:
        """What ends the names of the shadows."""
        return self._name

    def apply(self, var_list: Iterable[Variable] | None = None) -> None:
        """Update the shadows of these variables, and make those that they lack."""
        variables = list(var_list or ())
        for variable in variables:
            if not isinstance(variable, Variable):
                raise TypeError(f"ExponentialMovingAverage needs variables, not a {type(variable).__name__}.")
            if not variable.dtype.is_floating:
                raise TypeError(f"The variables must be half, float, or double: {variable.name}")
        decay = convert(self._decay, None, dtypes.float32)
        if self._num_updates is not None:
            count = ew.cast(convert(self._num_updates), decay.dtype)
            decay = ew.minimum(decay, (1 + count) / (10 + count))
        for variable in variables:
            if (shadow := self.average(variable)) is None:
                with using(None):
                    shadow = Variable(
                        variable.read_value(), trainable=False, name=self.average_name(variable)
                    )
                self._averages[variable.ref()] = shadow
            shadow.assign_sub((shadow - variable) * ew.cast(1 - decay, variable.dtype))

    def average(self, var: Variable) -> Variable | None:
        """Return a variable's shadow, or None if `apply` has not been given it."""
        return self._averages.get(var.ref())

    def average_name(self, var: Variable) -> str:
        """Return the name of a variable's shadow."""
        return f"{var.name.removesuffix(':0')}/{self._name}"


EXPORTS = {"ExponentialMovingAverage": "train.ExponentialMovingAverage"}
