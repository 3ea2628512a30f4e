"""Classes that describe themselves with a TypeSpec, as those of libraries do."""

import pickle

import numpy as np
import pytest

import tailrace as tf
from tailrace._src.values import type_spec


@type_spec.register("tests.MaskedSpec")
class MaskedSpec(type_spec.BatchableTypeSpec):
    def __init__(self, shape, label="plain"):
        self.shape, self.label = tf.TensorShape(shape), label

    value_type = property(lambda self: Masked)

    def _serialize(self):
        return self.shape, self.label

    @property
    def _component_specs(self):
        return {"values": tf.TensorSpec(self.shape), "mask": tf.TensorSpec(self.shape, tf.bool)}

    def _to_components(self, value):
        return {"values": value.values, "mask": value.mask}

    def _from_components(self, components):
        assert components["values"].shape.is_compatible_with(self.shape)
        return Masked(**components, label=self.label)

    def _batch(self, batch_size):
        return MaskedSpec([batch_size, *self.shape], self.label)

    def _unbatch(self):
        return MaskedSpec(self.shape[1:], self.label)


class Masked(type_spec.CompositeTensor):
    def __init__(self, values, mask=None, label="plain"):
        self.values = values if isinstance(values, tf.Variable) else tf.convert_to_tensor(values)
        self.mask, self.label = self.values > 0 if mask is None else mask, label
        # Libraries use the names of the structure protocol for their own ends.
        self._components = "taken"

    @property
    def _type_spec(self):
        return MaskedSpec(self.values.shape, self.label)

    def total(self):
        return tf.reduce_sum(tf.where(self.mask, self.values, 0.0))

    def doubled(self):
        return Masked(tf.concat([self.values, self.values], 0), label=self.label)


def test_specs_compare_by_their_serializations():
    two, three, any_ = MaskedSpec([2]), MaskedSpec([3]), MaskedSpec([None])
    assert two == tf.type_spec_from_value(Masked([1.0, 2.0])) == pickle.loads(pickle.dumps(two)) != three
    assert two.is_subtype_of(any_) and not any_.is_subtype_of(two) and any_.is_compatible_with(two)
    assert two.most_specific_common_supertype([three]) == any_ == two._with_tensor_ranks_only()
    assert two.most_specific_common_supertype([MaskedSpec([2], "other")]) is None
    assert type_spec.lookup(type_spec.get_name(MaskedSpec)) is MaskedSpec


def test_nest_expands_values_and_specs():
    x = Masked([1.0, -2.0])
    flat = tf.nest.flatten([x], expand_composites=True)
    assert flat[0] is x.mask and flat[1] is x.values and tf.nest.flatten([x]) == [x]
    assert [s.dtype for s in tf.nest.flatten(x._type_spec, expand_composites=True)] == [tf.bool, tf.float32]
    assert tf.nest.pack_sequence_as(x._type_spec, flat, expand_composites=True).total() == 1
    with pytest.raises(ValueError, match="no common TypeSpec"):
        tf.nest.assert_same_structure(x, Masked([1.0], label="other"), expand_composites=True)


@pytest.mark.parametrize(
    ("options", "traces"),
    [({}, 3), ({"reduce_retracing": True}, 2), ({"input_signature": [MaskedSpec([None])]}, 1)],
)
def test_arguments_and_results(options, traces):
    f = tf.function(lambda x: x.doubled(), **options)
    for size in (1, 1, 1, 2, 3):
        for value in (1.0, 2.0):
            assert f(Masked([value] * size)).total() == 2 * size * value
    assert f.experimental_get_tracing_count() == traces


def test_concrete_functions_take_specs():
    concrete = tf.function(lambda x: x.doubled()).get_concrete_function(MaskedSpec([None]))
    assert concrete(Masked([1.0, 2.0])).total() == 6
    assert concrete.structured_input_signature == ((MaskedSpec([None]),), {})
    assert "MaskedSpec" in str(concrete)
    with pytest.raises(TypeError, match="MaskedSpec"):
        concrete(Masked([1.0], label="other"))


def test_variables_inside_stay_variables():
    @tf.function
    def step(x):
        x.values.assign_add([1.0])
        return x.total()

    first, second = Masked(tf.Variable([1.0])), Masked(tf.Variable([5.0]))
    assert [step(x) for x in (first, second, first)] == [2, 6, 3]


def test_a_signature_with_variables_reads_the_callers():
    spec = tf.type_spec_from_value(tf.Variable(0.0))
    f = tf.function(lambda pair: pair["a"] - pair["b"], input_signature=[{"a": spec, "b": spec}])
    assert [f({"b": tf.Variable(1.0), "a": tf.Variable(x)}) for x in (3.0, 5.0)] == [2, 4]


def grown_by_autograph(x, n):
    for _ in tf.range(n):
        x = x.doubled()
    return x


def grown_by_while_loop(x, n, invariants=None):
    return tf.while_loop(lambda i, _: i < n, lambda i, x: (i + 1, x.doubled()), (0, x), invariants)[1]


@pytest.mark.parametrize(
    "grow",
    [
        grown_by_autograph,
        grown_by_while_loop,
        lambda x, n: grown_by_while_loop(x, n, (tf.TensorShape([]), MaskedSpec([None]))),
        lambda x, n: tf.cond(n > 0, lambda: x.doubled().doubled(), lambda: x),
        lambda x, n: x.doubled().doubled() if n > 0 else x,
    ],
)
def test_branches_and_loops_widen_specs(grow):
    f = tf.function(grow)
    np.testing.assert_array_equal(f(Masked([1.0, -1.0]), tf.constant(2)).values, [1, -1] * 4)
    np.testing.assert_array_equal(f(Masked([1.0, -1.0]), tf.constant(0)).values, [1, -1])


def test_a_loop_refuses_another_type():
    def relabel(x):
        return tf.while_loop(lambda x: x.total() < 1, lambda x: [Masked(x.values, label="other")], [x])

    with pytest.raises(TypeError, match="must stay the same"):
        tf.function(relabel)(Masked([1.0]))


def test_specs_of_slices_and_arrays_in_signatures():
    @tf.function(input_signature=[tf.IndexedSlicesSpec([None, 2], indices_dtype=tf.int32)])
    def total(slices):
        return tf.reduce_sum(slices.values)

    @tf.function(input_signature=[tf.TensorArraySpec([None], dynamic_size=True)])
    def longer(array):
        return array.write(array.size(), [5.0]).concat()

    assert [total(tf.IndexedSlices(tf.ones([n, 2]), tf.range(n))) for n in (1, 3)] == [2, 6]
    for size in (1, 2):
        array = tf.TensorArray(tf.float32, 0, dynamic_size=True).unstack(tf.ones([size, 1]))
        assert longer(array).numpy().tolist() == [1] * size + [5]
    assert total.experimental_get_tracing_count() == longer.experimental_get_tracing_count() == 1
    assert tf.type_spec_from_value(array) == tf.TensorArraySpec([1], dynamic_size=True)
    with pytest.raises(TypeError, match="TensorArraySpec"):
        longer(tf.TensorArray(tf.int32, 1, dynamic_size=True))


both_ways = pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
ROWS = np.array([[1.0, -2.0, 0.0], [0.0, 0.0, 0.0], [3.0, 0.0, 4.0]], np.float32)


@both_ways
def test_gradients_of_and_by_composites(wrap):
    @tf.custom_gradient
    def tripled_gradient(x):
        return Masked(x.values, x.mask), lambda g: Masked(3 * g.values, g.mask)

    def f(x):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            total, doubled = tripled_gradient(x).total(), x.doubled()
        return tape.gradient(total, x), tape.gradient(doubled, x.values), tape.gradient(tf.ones(()), x)

    by, of, absent = wrap(f)(Masked([1.0, -2.0]))
    assert by.values.numpy().tolist() == [3, 0] and of.numpy().tolist() == [2, 2] and absent is None


@both_ways
@pytest.mark.parametrize("mapping", [tf.map_fn, tf.vectorized_map])
def test_mapping_over_rows(mapping, wrap):
    mapped = wrap(lambda x: mapping(lambda row: Masked(-row.values), x))(Masked(ROWS))
    np.testing.assert_array_equal(mapped.mask, ROWS < 0)


@both_ways
@pytest.mark.parametrize("count", [0, 3])
def test_mapping_over_sparse_rows(count, wrap):
    sparse = tf.sparse.from_dense(ROWS[:count])
    doubled = wrap(lambda x: tf.map_fn(lambda row: row.with_values(2 * row.values), x))(sparse)
    np.testing.assert_array_equal(tf.sparse.to_dense(doubled), 2 * ROWS[:count])


@pytest.mark.parametrize(
    ("make", "dense"), [(Masked, lambda x: x.values), (tf.sparse.from_dense, tf.sparse.to_dense)]
)
def test_elements_of_datasets(make, dense):
    rows = tf.data.Dataset.from_tensor_slices({"x": make(ROWS), "n": [0, 1, 2]}).filter(lambda _: True)
    assert rows.element_spec["x"].shape == [3]
    batches = rows.map(lambda e: (e["x"], e["n"])).cache().batch(2)
    assert [dense(x).numpy().tolist() for x, _ in batches] == [ROWS[:2].tolist(), ROWS[2:].tolist()]
    np.testing.assert_array_equal([dense(x) for x, _ in batches.unbatch()], ROWS)
    generated = tf.data.Dataset.from_generator(
        lambda: map(make, ROWS), output_signature=rows.element_spec["x"]
    )

    @tf.function
    def total(dataset):
        found = 0.0
        for x in dataset:
            found += tf.reduce_sum(dense(x))
        return found

    assert total(generated.batch(2)) == total(tf.data.Dataset.from_tensors(make(ROWS))) == 6


def test_saved_functions_take_and_return_composites(tmp_path):
    module = tf.Module()
    module.scale = tf.Variable([2.0, 3.0])
    module.doubled = tf.function(lambda x: {"y": x.doubled()}, input_signature=[MaskedSpec([None])])
    module.operator = tf.function(lambda: tf.linalg.LinearOperatorDiag(module.scale), input_signature=[])
    module.scaled = tf.function(lambda x: x * 2.0)
    module.scaled(tf.sparse.from_dense(ROWS))
    for folder in ("first", "again"):
        tf.saved_model.save(module, str(tmp_path / folder))
        module = tf.saved_model.load(str(tmp_path / folder))
        assert module.doubled(Masked([1.0, -1.0, 2.0]))["y"].total() == 6
        assert module.operator().determinant() == 6
        np.testing.assert_array_equal(tf.sparse.to_dense(module.scaled(tf.sparse.from_dense(ROWS))), 2 * ROWS)
