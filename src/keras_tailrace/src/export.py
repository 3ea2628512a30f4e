"""`model.export()` and `keras.export.ExportArchive`, which write a SavedModel."""

from __future__ import annotations

from typing import Any

from keras.src import layers, tree
from keras.src.export.export_utils import make_tf_tensor_spec
from keras.src.export.saved_model_export_archive import BaseSavedModelExportArchive
from keras.src.utils import io_utils

import tailrace as tf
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
            fn = tf.function(fn, input_signature=tree.map_structure(make_tf_tensor_spec, input_signature))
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
