"""One test for each change in keras_tailrace/src/pipelines.py."""

import numpy as np

import tailrace as tf

keras = tf.keras
Dataset = tf.data.Dataset


def test_arrays_of_strings_and_tensors_can_be_sliced():
    from keras.src.trainers.data_adapters.array_slicing import convert_to_sliceable

    strings, numbers = convert_to_sliceable([np.array(["a", "b"], object), tf.constant([3, 4])])
    rows = np.array([1, 0])
    assert (strings[rows].tolist(), numbers[rows].numpy().tolist()) == (["b", "a"], [4, 3])


def test_augmix_picks_its_steps_when_the_graph_runs():
    layer = keras.layers.AugMix(num_chains=1, chain_depth=1, all_ops=False, seed=1)
    graph = tf.function(layer).get_concrete_function(tf.TensorSpec([None, 4, 4, 3])).graph
    assert "If" in {operation.type for operation in graph.get_operations()}


def test_a_feature_space_takes_single_rows_of_a_dataset():
    space = keras.utils.FeatureSpace({"a": "float", "b": keras.utils.FeatureSpace.float_rescaled(2.0)})
    rows = Dataset.from_tensor_slices({"a": [1.0, 2.0], "b": [3.0, 4.0]})
    space.adapt(rows)
    assert [row.numpy().tolist() for row in rows.map(space)] == [[1, 6], [2, 8]]


def test_an_image_layer_in_a_dataset_computes_with_floats():
    image, layer = tf.constant([[[0], [1]]], tf.uint8), keras.layers.Resizing(1, 1)
    (found,) = Dataset.from_tensors(image).map(layer)
    assert (found.dtype, found.numpy().item()) == (tf.float32, 0.5)
    assert tf.function(layer)(image).dtype is layer(image).dtype
