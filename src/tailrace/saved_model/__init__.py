"""`tf.saved_model`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.formats.saving.save import DEFAULT_SIGNATURE as DEFAULT_SERVING_SIGNATURE_DEF_KEY
    from tailrace._src.formats.saving.save import SaveOptions as SaveOptions
    from tailrace._src.formats.loading.load import load as load
    from tailrace._src.formats.saving.save import save as save

__all__ = [
    "DEFAULT_SERVING_SIGNATURE_DEF_KEY",
    "SaveOptions",
    "load",
    "save",
]

_public.install(globals(), {
    "DEFAULT_SERVING_SIGNATURE_DEF_KEY": "formats.saving.save:DEFAULT_SIGNATURE",
    "SaveOptions": "formats.saving.save:SaveOptions",
    "load": "formats.loading.load:load",
    "save": "formats.saving.save:save",
})
