"""`tf.config`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.config import LogicalDevice as LogicalDevice
    from tailrace._src.api.config import LogicalDeviceConfiguration as LogicalDeviceConfiguration
    from tailrace._src.api.config import PhysicalDevice as PhysicalDevice
    from tailrace.config import experimental as experimental
    from tailrace._src.function.polymorphic import functions_run_eagerly as _experimental_functions_run_eagerly; experimental_functions_run_eagerly = _experimental_functions_run_eagerly
    from tailrace._src.function.polymorphic import run_functions_eagerly as _experimental_run_functions_eagerly; experimental_run_functions_eagerly = _experimental_run_functions_eagerly
    from tailrace._src.function.polymorphic import functions_run_eagerly as functions_run_eagerly
    from tailrace._src.api.config import get_logical_device_configuration as get_logical_device_configuration
    from tailrace._src.api.config import get_soft_device_placement as get_soft_device_placement
    from tailrace._src.api.config import get_visible_devices as get_visible_devices
    from tailrace._src.api.config import list_logical_devices as list_logical_devices
    from tailrace._src.api.config import list_physical_devices as list_physical_devices
    from tailrace.config import optimizer as optimizer
    from tailrace._src.function.polymorphic import run_functions_eagerly as run_functions_eagerly
    from tailrace._src.api.config import set_logical_device_configuration as set_logical_device_configuration
    from tailrace._src.api.config import set_soft_device_placement as set_soft_device_placement
    from tailrace._src.api.config import set_visible_devices as set_visible_devices
    from tailrace.config import threading as threading

_public.install(globals(), {
    "LogicalDevice": "api.config:LogicalDevice",
    "LogicalDeviceConfiguration": "api.config:LogicalDeviceConfiguration",
    "PhysicalDevice": "api.config:PhysicalDevice",
    "experimental": "",
    "experimental_functions_run_eagerly": "function.polymorphic:functions_run_eagerly",
    "experimental_run_functions_eagerly": "function.polymorphic:run_functions_eagerly",
    "functions_run_eagerly": "function.polymorphic:functions_run_eagerly",
    "get_logical_device_configuration": "api.config:get_logical_device_configuration",
    "get_soft_device_placement": "api.config:get_soft_device_placement",
    "get_visible_devices": "api.config:get_visible_devices",
    "list_logical_devices": "api.config:list_logical_devices",
    "list_physical_devices": "api.config:list_physical_devices",
    "optimizer": "",
    "run_functions_eagerly": "function.polymorphic:run_functions_eagerly",
    "set_logical_device_configuration": "api.config:set_logical_device_configuration",
    "set_soft_device_placement": "api.config:set_soft_device_placement",
    "set_visible_devices": "api.config:set_visible_devices",
    "threading": "",
})
