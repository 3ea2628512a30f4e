"""The loop over time of recurrent layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from keras.src import tree
from keras.src.backend.common.stateless_scope import StatelessScope

import tailrace as tf
from keras_tailrace.src.specs import compute_output_spec
from keras_tailrace.src.tensors import cast, moved, rank, shape, tensor
from keras_tailrace.src.user_code import converting
from tailrace import Tensor


def _select(keep: Tensor, new: Tensor, old: Tensor) -> Tensor:
    return tf.where(keep[(..., *[None] * (rank(new) - rank(keep)))], new, old)


def rnn(
    step_function: Callable[..., Any],
    inputs: Any,
    initial_states: Any,
    go_backwards: bool = False,
    mask: Any = None,
    constants: Any = None,
    unroll: bool = False,
    input_length: Any = None,
    time_major: bool = False,
    zero_output_for_mask: bool = False,
    return_all_outputs: bool = True,
) -> tuple[Any, Any, Any]:
    """Return the last output, the outputs in the order that they were made, and the last states."""

    def swapped(x: Any) -> Tensor:
        return tensor(x) if time_major else moved(tensor(x), [0], [1])

    sequences = [swapped(x) for x in tree.flatten(inputs)]
    mask = None if mask is None else swapped(cast(mask, tf.bool))
    length = shape(sequences[0])[0]
    if unroll and not isinstance(length, int):
        raise ValueError("Unrolling requires a fixed number of timesteps.")

    def call(time: Any, states: list[Tensor]) -> tuple[Any, list[Tensor]]:
        now = tree.pack_sequence_as(inputs, [x[time] for x in sequences])
        given = (*tree.pack_sequence_as(initial_states, states), *(constants or ()))
        output, new = converting(step_function)(now, given)
        return output, [cast(x, old.dtype) for x, old in zip(tree.flatten(new), states, strict=True)]

    def advance(count: Any, states: list[Tensor], before: Any) -> tuple[Any, list[Tensor]]:
        time = length - 1 - count if go_backwards else count
        output, new = call(time, states)
        if mask is None:
            return output, new
        keep = mask[time]
        if zero_output_for_mask or before is None:
            before = tree.map_structure(tf.zeros_like, output)
        output = tree.map_structure(lambda y, old: _select(keep, y, old), output, before)
        return output, [_select(keep, x, old) for x, old in zip(new, states)]

    states = [tensor(x) for x in tree.flatten(initial_states)]
    if isinstance(length, int) and not length:
        raise ValueError("A recurrent layer needs at least one timestep.")
    if unroll or tf.executing_eagerly():
        last, made = None, []
        for count in range(length):
            last, states = advance(count, states, last)
            made.append(last)
        kept = made if return_all_outputs else [last]
        outputs = tree.map_structure(lambda *ys: tf.stack(ys), *kept)
    else:
        blank = _blank(lambda: call(0, states)[0], shape(sequences[0])[1])
        last, outputs, states = _loop(advance, length, states, blank, return_all_outputs)
    return last, tree.map_structure(swapped, outputs), tree.pack_sequence_as(initial_states, states)


def _blank(step: Callable[[], Any], batch: Any) -> Any:
    """Return zeros like a step's output. Finding its shape must not repeat the step's effects."""
    specs = compute_output_spec(step)
    # The first size may be that of the batch, if it is not known either.
    first_fixed = 0 if isinstance(batch, int) else 1
    if all(None not in y.shape[first_fixed:] for y in tree.flatten(specs)):
        return tree.map_structure(
            lambda y: tf.zeros([batch if n is None else n for n in y.shape], y.dtype), specs
        )
    # Only running the step tells the other sizes.
    with StatelessScope():
        return tree.map_structure(tf.zeros_like, step())


def _loop(
    advance: Callable[..., Any], length: Any, states: list[Tensor], blank: Any, keep_all: bool
) -> tuple[Any, Any, list[Tensor]]:
    def body(count: Tensor, states: Any, last: Any, arrays: Any) -> Any:
        output, new = advance(count, states, tree.pack_sequence_as(blank, last))
        flat = [tf.ensure_shape(y, old.shape) for y, old in zip(tree.flatten(output), last)]
        new = [tf.ensure_shape(x, old.shape) for x, old in zip(new, states)]
        return count + 1, new, flat, [array.write(count, y) for array, y in zip(arrays, flat)]

    last = tree.flatten(blank)
    arrays = [tf.TensorArray(y.dtype, length, element_shape=y.shape) for y in last if keep_all]
    start = (tf.constant(0), states, last, arrays)
    _, states, last, arrays = tf.while_loop(lambda count, *_: count < length, body, start)
    outputs = [array.stack() for array in arrays] if keep_all else [y[None] for y in last]
    return tree.pack_sequence_as(blank, last), tree.pack_sequence_as(blank, outputs), states


def _projected(inputs: Any, kernel: Any, bias: Any, mask: Any, time_major: bool) -> Tensor:
    """Multiply the inputs of all steps at once, time first. One large product is faster than many small."""
    if mask is not None:
        # Only the layer knows what a masked step outputs, so Keras must run its cell.
        raise NotImplementedError
    x = tensor(inputs) if time_major else moved(tensor(inputs), [0], [1])
    kernel = tensor(kernel)
    y = tf.tensordot(cast(x, kernel.dtype), kernel, 1)
    return y if bias is None else y + tensor(bias)


def _fused(step: Any, x: Tensor, states: Any, time_major: bool, **options: Any) -> tuple[Any, Any, Any]:
    last, outputs, states = rnn(step, x, [cast(s, x.dtype) for s in states], time_major=True, **options)
    return last, outputs if time_major else moved(outputs, [0], [1]), states


def lstm(
    inputs: Any,
    initial_state_h: Any,
    initial_state_c: Any,
    mask: Any,
    kernel: Any,
    recurrent_kernel: Any,
    bias: Any,
    activation: Any,
    recurrent_activation: Any,
    return_sequences: bool = False,
    go_backwards: bool = False,
    unroll: bool = False,
    time_major: bool = False,
) -> tuple[Any, Any, Any]:
    """Run an LSTM that has no mask and no recurrent dropout."""
    x, weights = _projected(inputs, kernel, bias, mask, time_major), tensor(recurrent_kernel)

    def step(now: Tensor, states: Any) -> Any:
        i, f, candidate, o = tf.split(now + states[0] @ weights, 4, axis=1)
        c = recurrent_activation(f) * states[1] + recurrent_activation(i) * activation(candidate)
        h = recurrent_activation(o) * activation(c)
        return h, [h, c]

    options = {"go_backwards": go_backwards, "unroll": unroll, "return_all_outputs": return_sequences}
    return _fused(step, x, [initial_state_h, initial_state_c], time_major, **options)


def gru(
    inputs: Any,
    initial_state: Any,
    mask: Any,
    kernel: Any,
    recurrent_kernel: Any,
    bias: Any,
    activation: Any,
    recurrent_activation: Any,
    return_sequences: bool = False,
    go_backwards: bool = False,
    unroll: bool = False,
    time_major: bool = False,
    reset_after: bool = True,
) -> tuple[Any, Any, Any]:
    """Run a GRU that has no mask and no recurrent dropout, and resets after its product."""
    if not reset_after:
        raise NotImplementedError
    outer, inner = (None, 0) if bias is None else tf.unstack(tensor(bias))
    x, weights = _projected(inputs, kernel, outer, mask, time_major), tensor(recurrent_kernel)

    def step(now: Tensor, states: Any) -> Any:
        given, own = tf.split(now, 3, axis=1), tf.split(states[0] @ weights + inner, 3, axis=1)
        keep, reset = (recurrent_activation(given[i] + own[i]) for i in range(2))
        h = keep * states[0] + (1 - keep) * activation(given[2] + reset * own[2])
        return h, [h]

    options = {"go_backwards": go_backwards, "unroll": unroll, "return_all_outputs": return_sequences}
    return _fused(step, x, [initial_state], time_major, **options)


def cudnn_ok(*args: Any, **kwargs: Any) -> bool:
    return False


def bidirectional_lstm(*args: Any, **kwargs: Any) -> Any:
    """Tell Keras to run each direction by itself."""
    raise NotImplementedError


bidirectional_gru = bidirectional_lstm
