"""`tf.test`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.testing.case import TestCase as TestCase
    from tailrace._src.api.testing.gradients import compute_gradient as compute_gradient
    from tailrace._src.api.config import gpu_device_name as gpu_device_name
    from tailrace._src.api.build import is_built_with_cuda as is_built_with_cuda
    from tailrace._src.api.build import is_built_with_gpu_support as is_built_with_gpu_support
    from tailrace._src.api.build import is_built_with_rocm as is_built_with_rocm
    from tailrace._src.api.build import is_built_with_xla as is_built_with_xla
    from tailrace._src.api.config import is_gpu_available as is_gpu_available
    from tailrace._src.api.testing.case import main as main

_public.install(globals(), {
    "TestCase": "api.testing.case:TestCase",
    "compute_gradient": "api.testing.gradients:compute_gradient",
    "gpu_device_name": "api.config:gpu_device_name",
    "is_built_with_cuda": "api.build:is_built_with_cuda",
    "is_built_with_gpu_support": "api.build:is_built_with_gpu_support",
    "is_built_with_rocm": "api.build:is_built_with_rocm",
    "is_built_with_xla": "api.build:is_built_with_xla",
    "is_gpu_available": "api.config:is_gpu_available",
    "main": "api.testing.case:main",
})
