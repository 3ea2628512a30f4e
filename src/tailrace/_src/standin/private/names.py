"""The private names, by module.

Each module maps an origin to the names that come from it. An origin is a public module ("tf.nest"), a file
of this package (".nest"), any other module by its full name, or a `Refused`. An entry `name=other` has
another name at its origin, and `*`, on either side, stands for every name that is not listed. A public name
wins over these.
"""

from __future__ import annotations

from tailrace._src.standin.private.refusals import Refused

_SRC = "tailrace._src"
_TYPE_SPEC, _SPECS = f"{_SRC}.values.type_spec", f"{_SRC}.values.specs"
_OPERATORS = f"{_SRC}.api.linear_operators"
_SESSIONS = Refused("tailrace has no sessions or global graph. Use tf.function and tf.Variable.")
_AUTOGRAPH: dict[str | Refused, str] = {
    Refused("tailrace's AutoGraph is not built of TensorFlow's passes."): "*"
}
_KERAS_2 = Refused(
    "tailrace runs Keras 3, and has none of Keras 2's layers or models. Use a layer of tf.keras, and make the"
    " distribution from its output, or write a tf.Module."
)
_RECORDS: dict[str | Refused, str] = {"tf.io": "TFRecordOptions TFRecordWriter", ".v1": "tf_record_iterator"}
_ASSERTIONS = """
    assert_equal assert_greater assert_greater_equal assert_less assert_less_equal assert_none_equal
    assert_negative assert_non_negative assert_non_positive assert_positive
"""

MODULES: dict[str, dict[str | Refused, str]] = {
    "tf": {Refused("tailrace has no quantized dtypes."): "qint8 qint16 qint32 quint8 quint16"},
    "tf.distribute": {Refused("tailrace does not run on TPUs. Use MirroredStrategy."): "TPUStrategy"},
    "tf.python.ops.linalg.linear_operator": {
        f"{_OPERATORS}.base": "LinearOperator",
        f"{_OPERATORS}.specs": "make_composite_tensor",
    },
    "tf.python.ops.linalg.linear_operator_addition": {f"{_OPERATORS}.sums": "add_operators"},
    "tf.__internal__": {_TYPE_SPEC: "CompositeTensor", f"{_SRC}.core.tensor": "EagerTensor SymbolicTensor"},
    "tf.compat": {".framework": "dimension_value"},
    "tf.compat.v1": {
        "tf": """
            DType Tensor TensorShape control_dependencies executing_eagerly keras round
            floor_div=math.floordiv set_random_seed=random.set_seed
        """,
        ".v1": f"""
            {_ASSERTIONS} colocate_with control_flow_v2_enabled enable_control_flow_v2 name_scope
            placeholder_with_default reset_default_graph scatter_add where get_variable_scope variable_scope
        """,
        ".framework": "get_default_graph",
        f"{_SRC}.core.shapes": "Dimension",
        f"{_SRC}.formats.protos": "GraphDef",
        ".keras_2": "glorot_normal_initializer=glorot_normal",
        _SESSIONS: """
            ConfigProto InteractiveSession Session SparseTensorValue disable_eager_execution
            disable_v2_behavior get_variable global_variables_initializer make_template placeholder
        """,
    },
    "tf.compat.v1.data": {".v1": "get_output_shapes get_output_types"},
    "tf.compat.v1.debugging": {
        "tf.debugging": "Assert",
        "tf.math": "is_strictly_increasing",
        ".v1": _ASSERTIONS,
    },
    "tf.compat.v1.flags.tf_decorator": {".decorators": "make_decorator"},
    "tf.compat.v1.io": _RECORDS,
    "tf.compat.v1.python_io": _RECORDS,
    "tf.core.example.example_pb2": {"tf.train": "Example SequenceExample"},
    "tf.core.example.feature_pb2": {
        "tf.train": "BytesList Feature FeatureList FeatureLists Features FloatList Int64List"
    },
    "tf.compat.v1.train": {".optimizers": "AdamOptimizer=adam_of_version_1"},
    "tf.compat.v1.logging": {
        Refused(
            "use the methods of tf.get_logger()."
        ): "TaskLevelStatusMessage flush log_every_n log_first_n log_if vlog"
    },
    "tf.xla.experimental": {".framework": "jit_scope"},
    "tf.raw_ops": {
        ".raw_ops": """
            BroadcastGradientArgs CudnnRNN FusedBatchNormV2 IgammaGradA MatrixDiagPartV2 RandomGammaGrad
            ResourceApplyGradientDescent UniqueWithCountsV2
        """
    },
    "tf.python.autograph.converters.break_statements": _AUTOGRAPH,
    "tf.python.autograph.converters.continue_statements": _AUTOGRAPH,
    "tf.python.autograph.converters.return_statements": _AUTOGRAPH,
    "tf.python.autograph.core.converter": _AUTOGRAPH,
    "tf.python.autograph.pyct.anno": _AUTOGRAPH,
    "tf.python.autograph.pyct.common_transformers.anf": _AUTOGRAPH,
    "tf.python.autograph.pyct.inspect_utils": _AUTOGRAPH,
    "tf.python.autograph.pyct.loader": _AUTOGRAPH,
    "tf.python.autograph.pyct.naming": _AUTOGRAPH,
    "tf.python.autograph.pyct.parser": _AUTOGRAPH,
    "tf.python.autograph.pyct.qual_names": _AUTOGRAPH,
    "tf.python.autograph.pyct.static_analysis.activity": _AUTOGRAPH,
    "tf.python.autograph.pyct.templates": _AUTOGRAPH,
    "tf.python.autograph.pyct.transformer": _AUTOGRAPH,
    "tf.python.client.device_lib": {".devices": "list_local_devices"},
    "tf.python.data.ops.iterator_ops": {"tf.data": "OwnedIterator=Iterator"},
    "tf.python.eager.context": {"tf": "executing_eagerly", ".framework": "context=Context"},
    "tf.python.eager.record": {".framework": "should_record_backprop"},
    "tf.python.eager.tape": {".framework": "should_record_backprop"},
    "tf.python.framework.composite_tensor": {_TYPE_SPEC: "CompositeTensor"},
    "tf.python.framework.ops": {
        "tf": "Tensor convert_to_tensor register_tensor_conversion_function",
        f"{_SRC}.core.tensor": "EagerTensor SymbolicTensor",
        ".framework": "get_default_graph",
    },
    "tf.python.framework.tensor_shape": {
        "tf": "TensorShape",
        f"{_SRC}.core.shapes": "Dimension",
        ".framework": "as_shape",
    },
    "tf.python.framework.tensor_spec": {_SPECS: "DenseSpec TensorSpec"},
    "tf.python.framework.tensor_util": {
        "tf": "constant_value=get_static_value try_evaluate_constant=get_static_value",
        ".framework": "constant_value_as_shape",
    },
    "tf.python.framework.type_spec": {
        _TYPE_SPEC: "BatchableTypeSpec TypeSpec",
        _SPECS: "type_spec_from_value",
    },
    "tf.python.framework.type_spec_registry": {
        _TYPE_SPEC: "get_name lookup register _NAME_TO_TYPE_SPEC=_CLASSES _TYPE_SPEC_TO_NAME=_NAMES"
    },
    "tf.python.ops.array_ops": {".ops": "prevent_gradient _SliceHelperVar=slice_variable"},
    "tf.python.ops.control_flow_case": {".ops": "_case_helper=case_helper"},
    "tf.python.ops.control_flow_util": {
        ".framework": "ENABLE_CONTROL_FLOW_V2 GraphOrParentsInXlaContext=is_in_xla_context"
    },
    "tf.python.ops.nn_ops": {_KERAS_2: "Convolution"},
    "tf.python.ops.parallel_for.control_flow_ops": {"tf": "vectorized_map", ".ops": "pfor"},
    "tf.python.ops.random_ops": {".ops": "parameterized_truncated_normal"},
    "tf.python.ops.resource_variable_ops": {"tf": "ResourceVariable=Variable", _SPECS: "VariableSpec"},
    "tf.python.ops.tensor_getitem_override": {".ops": "_slice_helper_var=slice_variable"},
    "tf.python.ops.variables": {"tf": "Variable"},
    "tf.python.trackable.data_structures": {".framework": "sticky_attribute_assignment"},
    "tf.python.types.core": {"tf.types.experimental": "TensorLike", ".framework": "Tensor=AnyTensor"},
    "tf.python.util.all_util": {".decorators": "remove_undocumented"},
    "tf.python.util.deprecation": {
        ".deprecation": "deprecated deprecated_alias deprecated_arg_values deprecated_args silence"
    },
    "tf.python.util.nest": {
        "tf.nest": "assert_same_structure flatten is_nested map_structure pack_sequence_as",
        ".nest": """
            assert_shallow_structure flatten_up_to flatten_with_tuple_paths flatten_with_tuple_paths_up_to
            get_traverse_shallow_structure map_structure_up_to map_structure_with_tuple_paths
            map_structure_with_tuple_paths_up_to yield_flat_paths is_namedtuple _is_namedtuple=is_namedtuple
            _sequence_like=sequence_like _yield_sorted_items=sorted_items _yield_value=values
        """,
    },
    "tf.python.util.object_identity": {f"{_SRC}.core.tensor": "Reference"},
    "tf.python.util.tf_inspect": {".decorators": "getfullargspec _inspect=inspect", "inspect": "*"},
    "tf.python.util.variable_utils": {_TYPE_SPEC: "convert_variables_to_tensors=variables_as_tensors"},
    "tf_keras": {_KERAS_2: "Input Model Sequential"},
    "tf_keras.__internal__.utils": {".keras_2": "register_symbolic_tensor_type"},
    "tf_keras.activations": {"tf.keras.activations": "*"},
    "tf_keras.api._v1.keras.__internal__.legacy.layers": {_KERAS_2: "*"},
    "tf_keras.backend": {".keras_2": "floatx"},
    "tf_keras.constraints": {"tf.keras.constraints": "*"},
    "tf_keras.initializers": {
        ".keras_2": "Initializer RandomNormal constant glorot_normal he_normal he_uniform zeros",
        "tf.keras.initializers": "*",
    },
    "tf_keras.layers": {_KERAS_2: "*"},
    "tf_keras.models": {_KERAS_2: "*"},
    "tf_keras.optimizers": {".optimizers": "*"},
    "tf_keras.optimizers.experimental": {".optimizers": "*"},
    "tf_keras.optimizers.legacy": {".optimizers": "Optimizer=LegacyOptimizer *=legacy.*"},
    "tf_keras.regularizers": {_KERAS_2: "*"},
    "tf_keras.utils": {".keras_2": "get_custom_objects"},
}
