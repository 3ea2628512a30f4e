"""Functions that take and return composite tensors, saved by one library and loaded by the other."""

import numpy as np
import pytest

import tailrace

tensorflow = pytest.importorskip("tensorflow")
DENSE = np.array([[1.0, 0.0], [0.0, 0.0], [3.0, 4.0]], np.float32)


@pytest.mark.parametrize("names", [("tailrace", "tensorflow"), ("tensorflow", "tailrace")], ids="-to-".join)
def test_composites_cross_over(names, tmp_path):
    tf, other = (globals()[name] for name in names)
    module = tf.Module()
    module.scale = tf.Variable([2.0, 3.0])
    module.sparse = tf.function(
        lambda x: x.with_values(2 * x.values), input_signature=[tf.SparseTensorSpec([None, 2])]
    )
    module.slices = tf.function(
        lambda x: tf.IndexedSlices(-x.values, x.indices), input_signature=[tf.IndexedSlicesSpec([None, 2])]
    )
    module.made = tf.function(lambda: tf.linalg.LinearOperatorDiag(module.scale), input_signature=[])
    module.taken = tf.function(lambda operator: operator.determinant())
    module.taken(tf.linalg.LinearOperatorDiag(tf.ones([2])))
    tf.saved_model.save(module, str(tmp_path))

    loaded = other.saved_model.load(str(tmp_path))
    doubled = loaded.sparse(other.sparse.from_dense(DENSE))
    np.testing.assert_array_equal(other.sparse.to_dense(doubled), 2 * DENSE)
    slices = other.IndexedSlices(other.constant(DENSE), other.range(3, dtype=other.int64))
    np.testing.assert_array_equal(loaded.slices(slices).values, -DENSE)
    assert loaded.made().determinant() == 6
    assert loaded.taken(other.linalg.LinearOperatorDiag(other.constant([4.0, 5.0]))) == 20


def described(tf):
    slices = tf.IndexedSlices(tf.ones([2, 3]), tf.constant([0, 4]), tf.constant([5, 3]))
    array = tf.TensorArray(tf.int32, 2, element_shape=[3])
    specs = [tf.type_spec_from_value(slices), tf.type_spec_from_value(array), tf.IndexedSlicesSpec([None, 2])]
    known, unknown = tf.TensorShape([6, None]).dims
    sizes = [known // 4, 7 - known, known + unknown, known < unknown, known == unknown, known != 6]
    device = tf.DeviceSpec.from_string("/job:a/task:1/gpu:2").make_merged_spec(tf.DeviceSpec(replica=0))
    names = []
    with tf.variable_creator_scope(lambda make, **given: names.extend(given) or make(**given)):
        tf.Variable(1.0)
    return repr(specs), repr(sizes), device.to_string(), sorted(names)


def test_specs_dimensions_and_creators_are_tensorflows():
    assert described(tailrace) == described(tensorflow)
