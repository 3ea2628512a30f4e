"""The fields of TensorFlow's file formats that tailrace reads or writes.

A field is `type name number`. `[type]` repeats, `{key:value}` is a map, and `@group` puts a field in
a one-of. Only names, numbers and types reach a file, so messages that TensorFlow nests are flat here.
"""

_DATA_TYPES = (
    "INVALID FLOAT DOUBLE INT32 UINT8 INT16 INT8 STRING COMPLEX64 INT64 BOOL QINT8 QUINT8 QINT32 BFLOAT16 "
    "QINT16 QUINT16 UINT16 COMPLEX128 HALF RESOURCE VARIANT UINT32 UINT64"
)

# The values of each enumeration count up from 0.
ENUMS = {
    "DataType": " ".join(f"DT_{name}" for name in _DATA_TYPES.split()),
    "DataClass": "DATA_CLASS_UNKNOWN DATA_CLASS_SCALAR DATA_CLASS_TENSOR DATA_CLASS_BLOB_SEQUENCE",
}

_GRAPHS = {
    "Dim": "int64 size 1, string name 2",
    "TensorShapeProto": "[Dim] dim 2, bool unknown_rank 3",
    "TensorProto": """DataType dtype 1, TensorShapeProto tensor_shape 2, int32 version_number 3,
        bytes tensor_content 4, [float] float_val 5, [double] double_val 6, [int32] int_val 7,
        [bytes] string_val 8, [float] scomplex_val 9, [int64] int64_val 10, [bool] bool_val 11,
        [double] dcomplex_val 12, [int32] half_val 13, [uint32] uint32_val 16, [uint64] uint64_val 17""",
    "AttrList": """[bytes] s 2, [int64] i 3, [float] f 4, [bool] b 5, [DataType] type 6,
        [TensorShapeProto] shape 7, [TensorProto] tensor 8, [NameAttrList] func 9""",
    "AttrValue": """AttrList list 1 @value, bytes s 2 @value, int64 i 3 @value, float f 4 @value,
        bool b 5 @value, DataType type 6 @value, TensorShapeProto shape 7 @value,
        TensorProto tensor 8 @value, string placeholder 9 @value, NameAttrList func 10 @value""",
    "NameAttrList": "string name 1, {string:AttrValue} attr 2",
    "NodeDef": "string name 1, string op 2, [string] input 3, string device 4, {string:AttrValue} attr 5",
    "DtypeAndShape": "DataType dtype 1, TensorShapeProto shape 2",
    "ArgDef": """string name 1, DataType type 3, string type_attr 4, string number_attr 5,
        string type_list_attr 6, [DtypeAndShape] handle_data 7, bool is_ref 16""",
    "AttrDef": "string name 1, string type 2, AttrValue default_value 3",
    "OpDef": """string name 1, [ArgDef] input_arg 2, [ArgDef] output_arg 3, [AttrDef] attr 4,
        bool is_stateful 17, [string] control_output 20""",
    "ArgAttrs": "{string:AttrValue} attr 1",
    "FunctionDef": """OpDef signature 1, [NodeDef] node_def 3, {string:string} ret 4,
        {string:AttrValue} attr 5, {string:string} control_ret 6, {uint32:ArgAttrs} arg_attr 7,
        {uint32:uint32} resource_arg_unique_id 8""",
    "GradientDef": "string function_name 1, string gradient_func 2",
    "RegisteredGradient": "string gradient_func 1, string registered_op_type 2",
    "FunctionDefLibrary": """[FunctionDef] function 1, [GradientDef] gradient 2,
        [RegisteredGradient] registered_gradients 3""",
    "VersionDef": "int32 producer 1, int32 min_consumer 2, [int32] bad_consumers 3",
    "GraphDef": "[NodeDef] node 1, FunctionDefLibrary library 2, int32 version 3, VersionDef versions 4",
}

_STRUCTURES = {
    "NoneValue": "",
    "ListValue": "[StructuredValue] values 1",
    "TupleValue": "[StructuredValue] values 1",
    "DictValue": "{string:StructuredValue} fields 1",
    "PairValue": "string key 1, StructuredValue value 2",
    "NamedTupleValue": "string name 1, [PairValue] values 2",
    "TensorSpecProto": "string name 1, TensorShapeProto shape 2, DataType dtype 3",
    "TypeSpecProto": """int32 type_spec_class 1, StructuredValue type_state 2, string type_spec_class_name 3,
        int32 num_flat_components 4""",
    "StructuredValue": """NoneValue none_value 1 @kind, double float64_value 11 @kind,
        sint64 int64_value 12 @kind, string string_value 13 @kind, bool bool_value 14 @kind,
        TensorShapeProto tensor_shape_value 31 @kind, DataType tensor_dtype_value 32 @kind,
        TensorSpecProto tensor_spec_value 33 @kind, TypeSpecProto type_spec_value 34 @kind,
        TensorSpecProto bounded_tensor_spec_value 35 @kind, ListValue list_value 51 @kind,
        TupleValue tuple_value 52 @kind, DictValue dict_value 53 @kind,
        NamedTupleValue named_tuple_value 54 @kind, TensorProto tensor_value 55 @kind,
        TensorProto numpy_value 56 @kind""",
}

_CHECKPOINTS = {
    "Extent": "int64 start 1, int64 length 2 @has_length",
    "TensorSliceProto": "[Extent] extent 1",
    "BundleHeaderProto": "int32 num_shards 1, int32 endianness 2, VersionDef version 3",
    "BundleEntryProto": """DataType dtype 1, TensorShapeProto shape 2, int32 shard_id 3, int64 offset 4,
        int64 size 5, fixed32 crc32c 6, [TensorSliceProto] slices 7""",
    "ObjectReference": "int32 node_id 1, string local_name 2",
    "SerializedTensor": "string name 1, string full_name 2, string checkpoint_key 3",
    "SlotVariableReference": """int32 original_variable_node_id 1, string slot_name 2,
        int32 slot_variable_node_id 3""",
    "BoolValue": "bool value 1",
    "TrackableObject": """[ObjectReference] children 1, [SerializedTensor] attributes 2,
        [SlotVariableReference] slot_variables 3, BoolValue has_checkpoint_values 5""",
    "TrackableObjectGraph": "[TrackableObject] nodes 1",
    "CheckpointState": """string model_checkpoint_path 1, [string] all_model_checkpoint_paths 2,
        [double] all_model_checkpoint_timestamps 3, double last_preserved_timestamp 4""",
}

_MODELS = {
    "SavedUserObject": "string identifier 1, VersionDef version 2, string metadata 3",
    "SavedAsset": "int32 asset_file_def_index 1",
    "FunctionSpec": """StructuredValue fullargspec 1, bool is_method 2, StructuredValue input_signature 5,
        int32 jit_compile 6""",
    "SavedFunction": "[string] concrete_functions 1, FunctionSpec function_spec 2",
    "SavedVariable": """DataType dtype 1, TensorShapeProto shape 2, bool trainable 3, int32 synchronization 4,
        int32 aggregation 5, string name 6, string device 7""",
    "SavedBareConcreteFunction": """string concrete_function_name 1, [string] argument_keywords 2,
        int64 allowed_positional_arguments 3, FunctionSpec function_spec 4""",
    "SavedConstant": "string operation 1",
    "SavedResource": "string device 1",
    "CapturedTensor": "string name 1, string concrete_function 2",
    "SaveableObject": "int32 save_function 2, int32 restore_function 3",
    "SavedObject": """[ObjectReference] children 1, [SlotVariableReference] slot_variables 3,
        SavedUserObject user_object 4 @kind, SavedAsset asset 5 @kind, SavedFunction function 6 @kind,
        SavedVariable variable 7 @kind, SavedBareConcreteFunction bare_concrete_function 8 @kind,
        SavedConstant constant 9 @kind, SavedResource resource 10 @kind,
        CapturedTensor captured_tensor 12 @kind, [ObjectReference] dependencies 15,
        {string:SaveableObject} saveable_objects 11""",
    "SavedConcreteFunction": """[int32] bound_inputs 2, StructuredValue canonicalized_input_signature 3,
        StructuredValue output_signature 4""",
    "SavedObjectGraph": "[SavedObject] nodes 1, {string:SavedConcreteFunction} concrete_functions 2",
    "CooSparse": """string values_tensor_name 1, string indices_tensor_name 2,
        string dense_shape_tensor_name 3""",
    "CompositeInfo": "TypeSpecProto type_spec 1, [TensorInfo] components 2",
    "TensorInfo": """string name 1 @encoding, CooSparse coo_sparse 4 @encoding,
        CompositeInfo composite_tensor 5 @encoding, DataType dtype 2, TensorShapeProto tensor_shape 3""",
    "SignatureDef": """{string:TensorInfo} inputs 1, {string:TensorInfo} outputs 2, string method_name 3,
        {string:TensorProto} defaults 4""",
    "AssetFileDef": "TensorInfo tensor_info 1, string filename 2",
    "SaverDef": """string filename_tensor_name 1, string save_tensor_name 2, string restore_op_name 3,
        int32 max_to_keep 4, bool sharded 5, float keep_checkpoint_every_n_hours 6, int32 version 7""",
    "MetaInfoDef": """[string] tags 4, string tensorflow_version 5, string tensorflow_git_version 6,
        bool stripped_default_attrs 7, {string:string} function_aliases 8""",
    "MetaGraphDef": """MetaInfoDef meta_info_def 1, GraphDef graph_def 2, SaverDef saver_def 3,
        {string:SignatureDef} signature_def 5, [AssetFileDef] asset_file_def 6,
        SavedObjectGraph object_graph_def 7""",
    "SavedModel": "int64 saved_model_schema_version 1, [MetaGraphDef] meta_graphs 2",
}

_EVENTS = {
    "PluginData": "string plugin_name 1, bytes content 2",
    "SummaryMetadata": """PluginData plugin_data 1, string display_name 2, string summary_description 3,
        DataClass data_class 4""",
    "SummaryValue": """string tag 1, float simple_value 2 @value, TensorProto tensor 8 @value,
        SummaryMetadata metadata 9""",
    "Summary": "[SummaryValue] value 1",
    "SourceMetadata": "string writer 1",
    "Event": """double wall_time 1, int64 step 2, string file_version 3 @what, bytes graph_def 4 @what,
        Summary summary 5 @what, SourceMetadata source_metadata 10""",
    "FunctionGraphs": """[GraphDef] partition_graphs 1, GraphDef pre_optimization_graph 2,
        GraphDef post_optimization_graph 3""",
    "RunMetadata": "[GraphDef] partition_graphs 3, [FunctionGraphs] function_graphs 4",
}

_DATA = {
    "BytesList": "[bytes] value 1",
    "FloatList": "[float] value 1",
    "Int64List": "[int64] value 1",
    "Feature": "BytesList bytes_list 1 @kind, FloatList float_list 2 @kind, Int64List int64_list 3 @kind",
    "Features": "{string:Feature} feature 1",
    "FeatureList": "[Feature] feature 1",
    "FeatureLists": "{string:FeatureList} feature_list 1",
    "SnapshotMetadataRecord": """string run_id 2, int64 creation_timestamp 3, int64 version 4,
        [DataType] dtype 5, int64 num_elements 6, bool finalized 1000""",
    "Example": "Features features 1",
    "SequenceExample": "Features context 1, FeatureLists feature_lists 2",
}

MESSAGES = _DATA | _GRAPHS | _STRUCTURES | _CHECKPOINTS | _MODELS | _EVENTS
