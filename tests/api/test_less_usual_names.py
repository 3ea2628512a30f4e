"""Functions that have no row in the op table: TensorFlow lacks a kernel, or they are random or have state."""

import itertools

import numpy as np
import pytest

import tailrace as tf

X = np.random.default_rng(0).normal(size=[2, 3, 4, 5])


@pytest.mark.parametrize(
    ("lengths", "axes", "norm"), [(None, None, None), ([3, 6], None, "ortho"), ([4, 2], [2, 0], "forward")]
)
def test_transforms_over_any_axes(lengths, axes, norm):
    numpy_axes = axes or range(-len(lengths or X.shape), 0)
    for ours, theirs, x in (
        (tf.signal.fftnd, np.fft.fftn, X + 1j),
        (tf.signal.ifftnd, np.fft.ifftn, X + 1j),
        (tf.signal.rfftnd, np.fft.rfftn, X),
        (tf.signal.irfftnd, np.fft.irfftn, X + 1j * X[::-1]),
    ):
        np.testing.assert_allclose(
            ours(x, lengths, axes, norm), theirs(x, lengths, numpy_axes, norm), atol=1e-12
        )


def test_distorted_boxes_keep_their_limits():
    limits = {"min_object_covered": 0.5, "aspect_ratio_range": (0.5, 2), "area_range": (0.1, 0.4)}
    crops = set()
    for seed in range(20):
        crop = tf.image.stateless_sample_distorted_bounding_box(
            [40, 60, 3], [[[0, 0, 0.5, 0.5]]], [seed, 1], **limits
        )
        (top, left, _), (rows, columns, depth) = crop.begin.numpy(), crop.size.numpy()
        assert depth == -1 and top + rows <= 40 and left + columns <= 60
        assert 240 <= rows * columns <= 960 and 0.48 < columns / rows < 2.05
        assert (min(top + rows, 20) - top) * (min(left + columns, 30) - left) >= 300
        np.testing.assert_allclose(
            crop.bboxes[0, 0] * [40, 60, 40, 60], [top, left, top + rows, left + columns], 1e-6
        )
        crops.add((top, left, rows, columns))
    assert len(crops) > 15
    impossible = tf.image.sample_distorted_bounding_box([9, 9, 1], [[[0, 0, 1, 1.0]]], **limits)
    assert impossible.size.numpy().tolist() == [9, 9, -1]
    with pytest.raises(tf.errors.InvalidArgumentError, match="No bounding boxes"):
        tf.image.sample_distorted_bounding_box([9, 9, 1], tf.zeros([1, 0, 4]))


def test_truncated_draws_stay_between_their_bounds():
    x = tf.random.stateless_parameterized_truncated_normal(
        [4000, 2], [1, 2], 1.0, 2.0, [1.0, 81.0], np.inf
    ).numpy()
    assert (x.min(0) >= [1, 81]).all()
    np.testing.assert_allclose(x.mean(0) - [1, 81], [2 * np.sqrt(2 / np.pi), 2 / 40], 0.05)


def test_a_capsule_is_a_copy_and_is_used_once():
    capsule = tf.experimental.dlpack.to_dlpack(tf.constant(X))
    np.testing.assert_array_equal(tf.experimental.dlpack.from_dlpack(capsule), X)
    with pytest.raises(tf.errors.InvalidArgumentError, match="unused capsule"):
        tf.experimental.dlpack.from_dlpack(capsule)
    taken = tf.experimental.dlpack.from_dlpack((array := np.ones(2)).__dlpack__())
    array[0] = 5
    assert taken.numpy().tolist() == [1, 1]


@pytest.mark.parametrize("wrap", [lambda step: step, tf.function])
def test_moving_averages(wrap):
    x, steps = tf.Variable(1.0, name="x"), tf.Variable(0)
    averages, expected = tf.train.ExponentialMovingAverage(0.2, steps), 1.0
    assert averages.average(x) is None

    @wrap
    def step():
        averages.apply([x])
        x.assign_add(1.0)
        steps.assign_add(1)

    for i in range(4):
        step()
        expected += (1 + i - expected) * (1 - min(0.2, (1 + i) / (10 + i)))
    shadow = averages.average(x)
    assert (float(shadow), shadow.trainable) == (pytest.approx(expected), False)


def test_the_iterator_yields_each_new_checkpoint_until_it_is_told_to_stop(tmp_path):
    checkpoint, waits = tf.train.Checkpoint(x=tf.Variable(1.0)), itertools.count()

    def save_twice():
        return next(waits) >= 2 or not checkpoint.save(str(tmp_path / "run"))

    found = tf.train.checkpoints_iterator(tmp_path, timeout=0, timeout_fn=save_twice)
    assert list(found) == [str(tmp_path / f"run-{i}") for i in (1, 2)]


def test_loading_with_options(tmp_path):
    model = tf.Module()
    model.x = tf.Variable(3.0)
    assert not tf.saved_model.contains_saved_model(tmp_path)
    tf.saved_model.save(model, tmp_path)
    assert tf.saved_model.contains_saved_model(tmp_path)
    options = tf.saved_model.LoadOptions(experimental_io_device="/job:localhost")
    assert float(tf.saved_model.load(tmp_path, [tf.saved_model.SERVING], options).x) == 3
    with pytest.raises(NotImplementedError, match="experimental_skip_checkpoint"):
        tf.saved_model.load(tmp_path, options=tf.saved_model.LoadOptions(experimental_skip_checkpoint=True))
