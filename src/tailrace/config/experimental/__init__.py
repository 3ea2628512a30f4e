"""`tf.config.experimental`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.config import LogicalDeviceConfiguration as _VirtualDeviceConfiguration; VirtualDeviceConfiguration = _VirtualDeviceConfiguration
    from tailrace._src.api.config import enable_op_determinism as enable_op_determinism
    from tailrace._src.api.config import enable_tensor_float_32_execution as enable_tensor_float_32_execution
    from tailrace._src.api.config import get_device_details as get_device_details
    from tailrace._src.api.config import get_memory_growth as get_memory_growth
    from tailrace._src.api.memory import get_memory_info as get_memory_info
    from tailrace._src.api.config import get_logical_device_configuration as _get_virtual_device_configuration; get_virtual_device_configuration = _get_virtual_device_configuration
    from tailrace._src.api.config import get_visible_devices as get_visible_devices
    from tailrace._src.api.config import list_logical_devices as list_logical_devices
    from tailrace._src.api.config import list_physical_devices as list_physical_devices
    from tailrace._src.api.memory import reset_memory_stats as reset_memory_stats
    from tailrace._src.api.config import set_memory_growth as set_memory_growth
    from tailrace._src.api.config import set_logical_device_configuration as _set_virtual_device_configuration; set_virtual_device_configuration = _set_virtual_device_configuration
    from tailrace._src.api.config import set_visible_devices as set_visible_devices
    from tailrace._src.api.config import tensor_float_32_execution_enabled as tensor_float_32_execution_enabled

_public.install(globals(), {
    "VirtualDeviceConfiguration": "api.config:LogicalDeviceConfiguration",
    "enable_op_determinism": "api.config:enable_op_determinism",
    "enable_tensor_float_32_execution": "api.config:enable_tensor_float_32_execution",
    "get_device_details": "api.config:get_device_details",
    "get_memory_growth": "api.config:get_memory_growth",
    "get_memory_info": "api.memory:get_memory_info",
    "get_virtual_device_configuration": "api.config:get_logical_device_configuration",
    "get_visible_devices": "api.config:get_visible_devices",
    "list_logical_devices": "api.config:list_logical_devices",
    "list_physical_devices": "api.config:list_physical_devices",
    "reset_memory_stats": "api.memory:reset_memory_stats",
    "set_memory_growth": "api.config:set_memory_growth",
    "set_virtual_device_configuration": "api.config:set_logical_device_configuration",
    "set_visible_devices": "api.config:set_visible_devices",
    "tensor_float_32_execution_enabled": "api.config:tensor_float_32_execution_enabled",
})
