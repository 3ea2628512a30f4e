"""Runs exported models in onnxruntime."""

import ctypes

import numpy as np
import onnx
import onnxruntime

import tailrace as tf


class Exported:
    """A function that has been exported, checked and loaded. Calling it takes and returns arrays."""

    def __init__(self, concrete, folder):
        self.path = str(folder / "model.onnx")
        tf.export.to_onnx(concrete, self.path)
        onnx.checker.check_model(self.path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self.session = onnxruntime.InferenceSession(self.path, options)

    @property
    def operators(self):
        """The types of all nodes, with those of subgraphs."""

        def walk(graph):
            for node in graph.node:
                yield node.op_type
                yield from (op for attribute in node.attribute for op in walk(attribute.g))

        return list(walk(onnx.load(self.path).graph))

    def __call__(self, *arrays, **state):
        given = dict(zip([x.name for x in self.session.get_inputs()], arrays, strict=True)) | state
        feeds = {name: _given(np.array(x, order="C")) for name, x in given.items()}
        return [_taken(y) for y in self.session.run_with_ort_values(None, feeds)]


def through_pairs(concrete, folder):
    """Export a function of a list of tensors, passing complex ones as real ones with a last axis of two."""
    (specs,), _ = concrete.structured_input_signature

    def paired(xs):
        xs = [tf.complex(x[..., 0], x[..., 1]) if s.dtype.is_complex else x for x, s in zip(xs, specs)]
        return [
            tf.stack([tf.math.real(y), tf.math.imag(y)], -1) if y.dtype.is_complex else y
            for y in concrete(xs)
        ]

    wider = [tf.TensorSpec([*s.shape, 2], s.dtype.real_dtype) if s.dtype.is_complex else s for s in specs]
    model = Exported(tf.function(paired, autograph=False).get_concrete_function(wider), folder)

    def run(*arrays):
        ys = model(*(np.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x for x in arrays))
        kinds = [np.dtype(y.dtype.as_numpy_dtype) for y in concrete.outputs]
        return [y.view(kind)[..., 0] if kind.kind == "c" else y for y, kind in zip(ys, kinds, strict=True)]

    return run


def _given(array):
    code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    if array.dtype.name != "bfloat16":
        return onnxruntime.OrtValue.ortvalue_from_numpy(array)
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(array.view(np.uint16), code)


def _taken(value):
    if value.data_type() != "tensor(bfloat16)":
        return value.numpy().copy()
    array = np.empty(value.shape(), tf.bfloat16.as_numpy_dtype)
    ctypes.memmove(array.ctypes.data, value.data_ptr(), array.nbytes)
    return array
