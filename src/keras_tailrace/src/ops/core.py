"""Control flow, slicing and gradients."""

from __future__ import annotations

import builtins
import functools
from collections.abc import Callable, Sequence
from typing import Any

from keras.src import tree
from keras.src.backend.common.backend_utils import standardize_argnums

import tailrace as tf
from keras_tailrace.src.specs import compute_output_spec
from keras_tailrace.src.tensors import (  # noqa: F401 (Keras looks for the unused ones here)
    along,
    as_indices,
    as_shape,
    cast,
    convert_to_numpy,
    convert_to_tensor,
    device_scope,
    is_tensor,
    missing_ops,
    shape,
    tensor,
)
from keras_tailrace.src.user_code import converting
from keras_tailrace.src.variable import Variable  # noqa: F401
from tailrace import Tensor
from tailrace._src.core.dispatch import STATIC_LIMIT
from tailrace._src.primitives import sizes
from tailrace._src.primitives.array import gather, indexing

__getattr__ = missing_ops(__name__)
Function = Callable[..., Any]


def _tensors(structure: Any) -> Any:
    return tree.map_structure(tensor, structure, none_is_leaf=False)


def _read(value: Any) -> Any:
    """Replace variables by their values, so that a branch can return them."""
    return tree.map_structure(lambda x: tensor(x) if is_tensor(x) else x, value)


def cond(pred: Any, true_fn: Function, false_fn: Function) -> Any:
    known = None if is_tensor(pred) else pred
    if isinstance(pred, Tensor):
        known = tf.get_static_value(pred)
    if known is not None and not getattr(known, "_is_weak", False):
        return converting(true_fn if known else false_fn)()
    return tf.cond(
        cast(pred, tf.bool), lambda: _read(converting(true_fn)()), lambda: _read(converting(false_fn)())
    )


def switch(index: Any, branches: Sequence[Function], *operands: Any) -> Any:
    index = tf.clip_by_value(cast(index, tf.int32), 0, len(branches) - 1)
    return tf.switch_case(index, [functools.partial(converting(branch), *operands) for branch in branches])


def _carried(x: Any, old: Any) -> Any:
    """Give a loop's next value the width of the last. Cutting a float to an integer would change it."""
    if not isinstance(old, Tensor):
        return x
    if isinstance(x, Tensor) and x.dtype.is_floating and not old.dtype.is_floating:
        return x
    return tensor(x, old.dtype)


def while_loop(cond: Function, body: Function, loop_vars: Any, maximum_iterations: Any = None) -> Any:
    is_many = isinstance(loop_vars, (tuple, list))

    def step(*values: Any) -> tuple[Any, ...]:
        result = converting(body)(*values)
        flat = zip(tree.flatten(result), tree.flatten(values), strict=True)
        return tree.pack_sequence_as(values, [_carried(x, old) for x, old in flat])

    def first(x: Any) -> Any:
        # Eagerly a Python number stays one, so that it mixes with any dtype and can index a list.
        return x if type(x) in (int, float) and tf.executing_eagerly() else tensor(x)

    start = tree.map_structure(first, tuple(loop_vars) if is_many else (loop_vars,), none_is_leaf=False)
    # In a list, so that one loop variable comes back as any other number of them does.
    (result,) = tf.while_loop(
        lambda values: converting(cond)(*values),
        lambda values: [step(*values)],
        [start],
        maximum_iterations=maximum_iterations,
    )
    return tuple(result) if is_many else result[0]


def fori_loop(lower: Any, upper: Any, body_fun: Function, init_val: Any) -> Any:
    def body(i: Any, value: Any) -> tuple[Any, Any]:
        return i + 1, converting(body_fun)(i, value)

    def goes_on(i: Any, _: Any) -> Any:
        return i < (cast(upper, i.dtype) if isinstance(i, Tensor) else upper)

    return while_loop(goes_on, body, (lower, init_val))[1]


def scan(
    f: Function, init: Any, xs: Any = None, length: Any = None, reverse: bool = False, unroll: Any = 1
) -> Any:
    if not callable(f):
        raise TypeError(f"`f` should be a callable. Received: f={f}")
    if not isinstance(unroll, bool) and (not isinstance(unroll, int) or unroll < 1):
        raise ValueError(f"`unroll` must be an positive integer or boolean. Received: unroll={unroll}")
    if xs is None and length is None:
        raise ValueError("Got no `xs` to scan over and `length` not provided.")
    xs, init = _tensors(xs), _tensors(init)
    count = length if xs is None else shape(tree.flatten(xs)[0])[0]

    def call(i: Any, carry: Any) -> Any:
        carry, y = converting(f)(carry, tree.map_structure(lambda x: x[i], xs, none_is_leaf=False))
        return carry, _tensors(y)

    if tf.executing_eagerly() and count:
        order = range(count)[::-1] if reverse else range(count)
        carry, made = init, {}
        for i in order:
            carry, made[i] = call(i, carry)
        ordered = [made[i] for i in range(count)]
        return _tensors(carry), tree.map_structure(lambda *ys: tf.stack(ys), *ordered, none_is_leaf=False)

    # The arrays need their dtypes before the loop begins.
    example = compute_output_spec(lambda: call(_any_index(), init)[1])
    specs = [y for y in tree.flatten(example) if y is not None]

    def body(done: Tensor, carry: Any, arrays: Any) -> Any:
        i = count - 1 - done if reverse else done
        new, y = call(i, tree.pack_sequence_as(init, carry))
        parts = [part for part in tree.flatten(y) if part is not None]
        flat = [_carried(x, old) for x, old in zip(tree.flatten(new), carry)]
        return done + 1, flat, [array.write(i, part) for array, part in zip(arrays, parts)]

    arrays = [tf.TensorArray(y.dtype, count, element_shape=y.shape) for y in specs]
    start = (tf.constant(0), tree.flatten(init), arrays)
    _, carry, arrays = tf.while_loop(lambda done, *_: done < count, body, start)
    stacked = (array.stack() for array in arrays)
    ys = [None if y is None else next(stacked) for y in tree.flatten(example)]
    return tree.pack_sequence_as(init, carry), tree.pack_sequence_as(example, ys)


def _any_index() -> Tensor:
    """Return an index whose value tracing cannot know, so that an empty sequence has an element too."""
    return tf.random.stateless_uniform([2 * STATIC_LIMIT], [0, 0], 0, 1, tf.int32)[0]


def map(f: Function, xs: Any) -> Any:
    return scan(lambda carry, x: (carry, converting(f)(x)), (), xs)[1]


def vectorized_map(function: Function, elements: Any) -> Any:
    return tf.vectorized_map(converting(function), _tensors(elements))


def associative_scan(f: Function, elems: Any, reverse: bool = False, axis: int = 0) -> Any:
    if not callable(f):
        raise TypeError(f"`f` should be a callable. Received: f={f}")
    flat = [tensor(x) for x in tree.flatten(elems)]
    if len({x.shape[axis] for x in flat}) > 1:
        shapes = [x.shape for x in flat]
        raise ValueError(
            f"Array inputs to associative_scan must have the same first dimension, not {shapes}."
        )

    def part(values: Any, start: Any, stop: Any) -> list[Tensor]:
        return [along(x, axis, builtins.slice(start, stop)) for x in values]

    def double(reach: Any, values: Any) -> tuple[Any, list[Tensor]]:
        # Each element takes in the one `reach` before it, and then sums up twice as many.
        pair = (tree.pack_sequence_as(elems, x) for x in (part(values, 0, -reach), part(values, reach, None)))
        parts = zip(part(values, 0, reach), tree.flatten(converting(f)(*pair)), values)
        return 2 * reach, [tf.ensure_shape(tf.concat([a, b], axis), x.shape) for a, b, x in parts]

    flat = [tf.reverse(x, [axis]) for x in flat] if reverse else flat
    count, reach = shape(flat[0])[axis], 1
    if isinstance(count, int):
        while reach < count:
            reach, flat = double(reach, flat)
    else:
        flat = while_loop(lambda reach, _: reach < count, double, (reach, flat))[1]
    return tree.pack_sequence_as(elems, [tf.reverse(x, [axis]) for x in flat] if reverse else flat)


def scatter(indices: Any, values: Any, shape: Any) -> Tensor:
    return tf.scatter_nd(cast(indices, tf.int32), tensor(values), as_shape(shape))


def scatter_update(inputs: Any, indices: Any, updates: Any, reduction: str | None = None) -> Tensor:
    x, indices = tensor(inputs), as_indices(indices)
    updates = tensor(updates, x.dtype)
    if reduction == "mul":
        return gather.scatter(x, updates, tf.unstack(indices, axis=-1), 0, "multiply")
    if reduction not in (None, "add", "max", "min"):
        raise ValueError(f"Unsupported reduction: {reduction}")
    return getattr(tf, f"tensor_scatter_nd_{reduction or 'update'}")(x, indices, updates)


def slice(inputs: Any, start_indices: Any, shape: Any) -> Tensor:
    return tf.slice(tensor(inputs), as_shape(start_indices), as_shape(shape))


def slice_update(inputs: Any, start_indices: Any, updates: Any) -> Tensor:
    x = tensor(inputs)
    updates = tensor(updates, x.dtype)
    # As in XLA, an update that would stick out is moved back inside.
    limits = zip(sizes.as_sizes(as_shape(start_indices)), sizes.dims(x), sizes.dims(updates), strict=True)
    return indexing.update_slice(x, updates, [sizes.larger(sizes.smaller(i, n - m), 0) for i, n, m in limits])


def unstack(x: Any, num: int | None = None, axis: int = 0) -> list[Tensor]:
    return tf.unstack(tensor(x), num, axis)


def stop_gradient(variable: Any) -> Tensor:
    return tf.stop_gradient(tensor(variable))


custom_gradient = tf.custom_gradient


def remat(f: Function) -> Function:
    # Compiled code plans its own memory, and running `f` again would draw other random numbers.
    return converting(f)


def grad(f: Function, argnums: Any = 0) -> Function:
    def gradient(*args: Any, **kwargs: Any) -> Any:
        chosen = standardize_argnums(argnums, len(args))
        # A copy for each place, in case one tensor is passed twice.
        own = {i: tree.map_structure(lambda x: tf.identity(tensor(x)), args[i]) for i in chosen}
        sources = tuple(own.values())
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(sources)
            y = converting(f)(*(own.get(i, x) for i, x in enumerate(args)), **kwargs)
        found = _tensors(tape.gradient(y, sources, unconnected_gradients="zero"))
        return found[0] if isinstance(argnums, int) else found

    return gradient
