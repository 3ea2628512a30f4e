"""`model.export()` and `keras.export.ExportArchive`, which write a SavedModel or ONNX."""

from __future__ import annotations

import functools
from typing import Any

from keras.src import layers, models
from keras.src.export.export_utils import get_input_signature
from keras.src.export.saved_model_export_archive import BaseSavedModelExportArchive
from keras.src.utils import io_utils

import tailrace as tf
from keras_tailrace.src.specs import tensor_specs
from tailrace._src.formats import trackable
from tailrace._src.function.concrete import concrete_function
from tailrace._src.function.polymorphic import Function


class SavedModelExportArchive(BaseSavedModelExportArchive):
    """Collects variables and functions. Keras's own methods reach into TensorFlow, so each is replaced."""

    def __init__(self) -> None:
        self._tf_trackable = self._root = _Root()
        self._endpoints: dict[str, Function] = {}

    def track(self, resource: Any) -> None:
        if not trackable.is_trackable(resource):
            raise ValueError(
                f"Invalid resource type. Expected a layer, module or variable, not {resource!r}."
            )
        if not isinstance(resource, layers.Layer):
            self._root._misc_assets.append(resource)
            return
        if not resource.built:
            raise ValueError("The layer provided has not yet been built. It must be built before export.")
        for name in ("variables", "trainable_variables", "non_trainable_variables"):
            getattr(self._root, name).extend(map(trackable.variable_of, getattr(resource, name)))

    def add_endpoint(self, name: str, fn: Any, input_signature: Any = None, **kwargs: Any) -> Function:
        if name in self._endpoints:
            raise ValueError(f"Endpoint name '{name}' is already taken.")
        if kwargs:
            raise ValueError(f"The tailrace backend takes no export options. Received: {sorted(kwargs)}")
        if input_signature is not None:
            fn = tf.function(fn, input_signature=tensor_specs(input_signature))
        elif not isinstance(fn, Function) or not (fn.input_signature or fn.experimental_get_tracing_count()):
            raise ValueError(
                "Pass `input_signature`, or a `tf.function` that has one or has been called, so that the"
                f" endpoint '{name}' has known inputs."
            )
        self._endpoints[name] = fn
        setattr(self._root, name, fn)
        return fn

    def add_variable_collection(self, name: str, variables: Any) -> None:
        if not isinstance(variables, (list, tuple)) or any(
            trackable.variable_of(v) is None for v in variables
        ):
            raise ValueError(
                f"Expected `variables` to be a list or tuple of variables, not {variables!r:.200}."
            )
        setattr(self._root, name, list(map(trackable.variable_of, variables)))

    def write_out(self, filepath: Any, options: Any = None, verbose: bool = True) -> None:
        if not self._endpoints:
            raise ValueError("No endpoints have been set yet. Call add_endpoint().")
        signatures = {name: _traced(function) for name, function in self._endpoints.items()}
        signatures.setdefault("serving_default", next(iter(signatures.values())))
        tf.saved_model.save(self._root, filepath, signatures, options)
        if verbose:
            lines = [
                f"* Endpoint '{name}'\n{signatures[name].pretty_printed_signature()}"
                for name in self._endpoints
            ]
            heading = f"Saved artifact at '{filepath}'. The following endpoints are available:"
            io_utils.print_msg("\n\n".join([heading, *lines]))


class _Root:
    """The saved object. It is not a `tf.Module`, whose lists of variables cannot be set."""

    def __init__(self) -> None:
        self.variables: list[Any] = []
        self.trainable_variables: list[Any] = []
        self.non_trainable_variables: list[Any] = []
        self._misc_assets: list[Any] = []

    def _trackable_children(self, save_type: str) -> dict[str, Any]:
        return vars(self)


def _traced(function: Function) -> Any:
    if function.input_signature is not None:
        return function.get_concrete_function()
    return concrete_function(next(iter(function._state.cache.traces.values())), None)


def _export_onnx(
    model: Any,
    filepath: Any,
    verbose: Any = None,
    input_signature: Any = None,
    opset_version: int | None = None,
) -> None:
    """Write a model's forward pass with `tf.export.to_onnx`."""
    given = get_input_signature(model) if input_signature is None else input_signature

    def serve(*inputs: Any) -> Any:
        return model(*inputs)

    function = tf.function(serve, input_signature=tensor_specs(given))
    tf.export.to_onnx(function, filepath, opset_version)
    if verbose or verbose is None:
        io_utils.print_msg(f"Saved artifact at '{filepath}'.")


def _let_models_export_onnx() -> None:
    """Keras knows how to write ONNX only for some backends, by name."""
    keras_export = models.Model.export

    @functools.wraps(keras_export)
    def export(self: Any, filepath: Any, format: str = "tf_saved_model", *args: Any, **kwargs: Any) -> Any:
        if format == "onnx":
            return _export_onnx(self, filepath, *args, **kwargs)
        return keras_export(self, filepath, format, *args, **kwargs)

    models.Model.export = export


_let_models_export_onnx()
