"""What TensorFlow's guides to tensors, slicing and variables teach."""

import numpy as np
import pytest

import tailrace as tf


@pytest.fixture(params=["eager", "graph"])
def run(request):
    """Call a function on tensors, and return its result as lists."""

    def call(function, *args):
        function = tf.function(function) if request.param == "graph" else function
        return np.array(function(*map(tf.constant, args))).tolist()

    return call


CUBE = np.arange(24, dtype=np.int32).reshape(2, 3, 4)


def test_tensors_of_each_rank_print_their_value_shape_and_dtype():
    assert str(tf.constant(7)) == "tf.Tensor(7, shape=(), dtype=int32)"
    assert str(tf.constant([1.5, 2.0])) == "tf.Tensor([1.5 2. ], shape=(2,), dtype=float32)"
    matrix = tf.constant([[1, 2], [3, 4]], dtype=tf.float16)
    assert str(matrix) == "tf.Tensor(\n[[1. 2.]\n [3. 4.]], shape=(2, 2), dtype=float16)"
    assert np.array(matrix).dtype == matrix.numpy().dtype == np.float16


def test_arithmetic_as_functions_and_as_operators(run):
    a, b = [[1, 2], [3, 4]], [[0, 1], [1, 1]]
    expected = [[[1, 3], [4, 5]], [[0, 2], [3, 4]], [[2, 3], [4, 7]]]
    assert run(lambda a, b: [tf.add(a, b), tf.multiply(a, b), tf.matmul(a, b)], a, b) == expected
    assert run(lambda a, b: [a + b, a * b, a @ b], a, b) == expected


def test_operations_convert_their_arguments():
    assert int(tf.reduce_max([3, 8, 1])) == int(tf.reduce_max(np.array([3, 8, 1]))) == 8
    assert tf.math.argmax([[1.0, 9.0], [5.0, 2.0]]).numpy().tolist() == [1, 0]
    np.testing.assert_allclose(tf.nn.softmax([0.0, np.log(3)]), [0.25, 0.75], rtol=1e-6)
    assert tf.convert_to_tensor([1, 2]).dtype == tf.int32


def test_shape_rank_and_size():
    x = tf.zeros([3, 2, 4])
    assert (x.ndim, x.shape[0], x.shape[-1], x.shape.as_list()) == (3, 3, 4, [3, 2, 4])
    assert (int(tf.size(x)), int(tf.rank(x)), tf.shape(x).numpy().tolist()) == (24, 3, [3, 2, 4])
    assert repr(x.dtype) == "tf.float32" and str(x.dtype) == "<dtype: 'float32'>"


def test_indexing_follows_numpy(run):
    def picker(key):
        return lambda x: x[key]

    keys = [0, -1, np.s_[1:], np.s_[::-1], np.s_[1, 2], np.s_[:, 1], np.s_[:, :, 3], np.s_[..., 1:4:2]]
    for key in keys:
        assert run(picker(key), CUBE) == CUBE[key].tolist()


def test_reshaping_keeps_the_order_of_elements(run):
    for shape in ([-1], [6, 4], [2, -1], [3, 2, 4]):
        assert run(lambda x, shape=shape: tf.reshape(x, shape), CUBE) == CUBE.reshape(shape).tolist()
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.reshape(CUBE, [7, -1])


def test_casting(run):
    assert run(lambda x: tf.cast(tf.cast(x, tf.float16), tf.uint8), np.array([1.9, 3.2])) == [1, 3]


def test_broadcasting(run):
    assert run(lambda x: [tf.multiply(x, 2), x * tf.constant(2)], [1, 2]) == [[2, 4]] * 2
    assert run(lambda x: tf.reshape(x, [2, 1]) * tf.range(1, 4), [1, 2]) == [[1, 2, 3], [2, 4, 6]]
    assert run(lambda x: tf.broadcast_to(x, [2, 2]), [1, 2]) == [[1, 2]] * 2


def test_strings_are_atoms_of_bytes():
    assert str(tf.constant("red fox")) == "tf.Tensor(b'red fox', shape=(), dtype=string)"
    assert tf.constant(["a", "longer one"]).shape == [2]
    assert tf.constant("né").numpy() == b"n\xc3\xa9"
    with pytest.raises(ValueError, match="non-rectangular"):
        tf.constant([[1, 2], [3]])


def test_taking_strings_apart(run):
    assert run(lambda s: tf.strings.split(s, sep=" "), "red fox") == [b"red", b"fox"]
    assert run(lambda s: tf.strings.to_number(tf.strings.split(s, " ")), "2 30") == [2, 30]
    assert run(tf.strings.bytes_split, "né") == [b"n", b"\xc3", b"\xa9"]
    assert run(lambda s: tf.io.decode_raw(s, tf.uint8), "né") == [110, 195, 169]
    assert run(lambda s: tf.strings.unicode_split(s, "UTF-8"), "né") == [b"n", b"\xc3\xa9"]
    assert run(lambda s: tf.strings.unicode_decode(s, "UTF-8"), "né") == [110, 233]


def test_decoding_bad_and_uneven_bytes():
    def decode(**options):
        return tf.strings.unicode_decode(b"a\xff\tb", "UTF-8", **options).numpy().tolist()

    assert decode() == [97, 0xFFFD, 9, 98]
    assert decode(errors="ignore") == [97, 9, 98]
    assert decode(replacement_char=63, replace_control_characters=True) == [97, 63, 63, 98]
    with pytest.raises(tf.errors.InvalidArgumentError):
        decode(errors="strict")
    assert tf.io.decode_raw([b"\1\2"], tf.int16, little_endian=False).numpy().tolist() == [[258]]
    uneven = [b"\1", b"\1\2\3"]
    assert tf.io.decode_raw(uneven, tf.uint8, fixed_length=2).numpy().tolist() == [[1, 0], [1, 2]]
    for text, dtype in ((uneven, tf.uint8), (b"abc", tf.int16)):
        with pytest.raises(tf.errors.InvalidArgumentError):
            tf.io.decode_raw(text, dtype)


def test_extracting_slices(run):
    assert run(lambda x: tf.slice(x, begin=[1, 1, 0], size=[1, 1, 2]), CUBE) == [[[16, 17]]]
    assert run(lambda x: tf.strided_slice(x, [0], [8], [3]), list(range(8))) == [0, 3, 6]
    assert run(lambda x: tf.gather(x, indices=[2, 0, 2]), list("abc")) == [b"c", b"a", b"c"]
    assert run(lambda x: tf.gather_nd(x, indices=[[0, 0, 1], [1, 2, 3]]), CUBE) == [1, 23]
    assert run(lambda x: tf.gather_nd(x, indices=[[[1, 0]], [[0, 2]]]), CUBE) == [
        [[12, 13, 14, 15]],
        [[8, 9, 10, 11]],
    ]


def test_inserting_values(run):
    at, grid = [[0, 1], [1, 0]], [[5, 5], [5, 5]]
    assert run(lambda u: tf.scatter_nd(indices=at, updates=u, shape=[2, 2]), [7, 3]) == [[0, 7], [3, 0]]
    expected = {
        tf.tensor_scatter_nd_add: [[5, 12], [8, 5]],
        tf.tensor_scatter_nd_sub: [[5, -2], [2, 5]],
        tf.tensor_scatter_nd_min: [[5, 5], [3, 5]],
        tf.tensor_scatter_nd_max: [[5, 7], [5, 5]],
    }
    for scatter, result in expected.items():
        assert run(lambda x, scatter=scatter: scatter(x, indices=at, updates=[7, 3]), grid) == result


def test_a_variable_acts_like_a_tensor():
    v = tf.Variable(tf.constant([[1.0, 4.0], [3.0, 2.0]]))
    assert (v.shape, v.dtype, v.numpy().tolist()) == ([2, 2], tf.float32, [[1, 4], [3, 2]])
    assert tf.math.argmax(v).numpy().tolist() == [1, 0]
    assert isinstance(tf.convert_to_tensor(v), tf.Tensor) and isinstance(tf.reshape(v, [4]), tf.Tensor)
    assert (tf.Variable([True]).dtype, tf.Variable([1 + 2j]).dtype) == (tf.bool, tf.complex128)


def test_assignment_keeps_shape_and_dtype():
    a = tf.Variable([1.0, 2.0])
    b = tf.Variable(a)
    a.assign([5, 6])
    assert (a.numpy().tolist(), b.numpy().tolist()) == ([5, 6], [1, 2])
    assert a.assign_add([1, 1]).numpy().tolist() == [6, 7]
    assert a.assign_sub([6, 6]).numpy().tolist() == [0, 1]
    with pytest.raises(ValueError, match="Shape mismatch"):
        a.assign([1.0, 2.0, 3.0])


def test_names_need_not_be_unique_and_training_can_be_off():
    a, b = tf.Variable([1, 2], name="same"), tf.Variable([1, 3], name="same", trainable=False)
    assert (a.name, b.name, b.trainable) == ("same:0", "same:0", False)
    assert (a == b).numpy().tolist() == [True, False]


def test_placement_falls_back_to_the_cpu():
    with tf.device("CPU:0"):
        v = tf.Variable([[1.0, 2.0]])
    with tf.device("GPU:0"):
        product = v * tf.constant([[2.0], [3.0]])
    assert product.numpy().tolist() == [[2, 4], [3, 6]]
    assert v.device.endswith("CPU:0") and product.device.endswith("CPU:0")
