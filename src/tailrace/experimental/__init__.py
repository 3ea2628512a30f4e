"""`tf.experimental`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.extension_types.classes import BatchableExtensionType as BatchableExtensionType
    from tailrace._src.api.ragged.shapes import DynamicRaggedShape as DynamicRaggedShape
    from tailrace._src.api.extension_types.classes import ExtensionType as ExtensionType
    from tailrace._src.api.extension_types.classes import ExtensionTypeSpec as ExtensionTypeSpec
    from tailrace._src.data.optional import Optional as Optional
    from tailrace._src.api.ragged.row_partition import RowPartition as RowPartition
    from tailrace._src.api.dispatch import dispatch_for_api as dispatch_for_api
    from tailrace._src.api.dispatch import dispatch_for_binary_elementwise_apis as dispatch_for_binary_elementwise_apis
    from tailrace._src.api.dispatch import dispatch_for_binary_elementwise_assert_apis as dispatch_for_binary_elementwise_assert_apis
    from tailrace._src.api.dispatch import dispatch_for_unary_elementwise_apis as dispatch_for_unary_elementwise_apis
    from tailrace.experimental import dlpack as dlpack
    from tailrace.experimental import extension_type as extension_type
    from tailrace.experimental import numpy as numpy
    from tailrace._src.api.dispatch import unregister_dispatch_for as unregister_dispatch_for

_public.install(globals(), {
    "BatchableExtensionType": "api.extension_types.classes:BatchableExtensionType",
    "DynamicRaggedShape": "api.ragged.shapes:DynamicRaggedShape",
    "ExtensionType": "api.extension_types.classes:ExtensionType",
    "ExtensionTypeSpec": "api.extension_types.classes:ExtensionTypeSpec",
    "Optional": "data.optional:Optional",
    "RowPartition": "api.ragged.row_partition:RowPartition",
    "dispatch_for_api": "api.dispatch:dispatch_for_api",
    "dispatch_for_binary_elementwise_apis": "api.dispatch:dispatch_for_binary_elementwise_apis",
    "dispatch_for_binary_elementwise_assert_apis": "api.dispatch:dispatch_for_binary_elementwise_assert_apis",
    "dispatch_for_unary_elementwise_apis": "api.dispatch:dispatch_for_unary_elementwise_apis",
    "dlpack": "",
    "extension_type": "",
    "numpy": "",
    "unregister_dispatch_for": "api.dispatch:unregister_dispatch_for",
})
