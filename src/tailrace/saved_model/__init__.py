"""`tf.saved_model`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.values.assets import Asset as Asset
    from tailrace._src.formats.saved_model.write.save import DEFAULT_SIGNATURE as _DEFAULT_SERVING_SIGNATURE_DEF_KEY; DEFAULT_SERVING_SIGNATURE_DEF_KEY = _DEFAULT_SERVING_SIGNATURE_DEF_KEY
    from tailrace._src.formats.saved_model.read.load import LoadOptions as LoadOptions
    from tailrace._src.formats.saved_model.read.load import SERVING as SERVING
    from tailrace._src.formats.saved_model.write.save import SaveOptions as SaveOptions
    from tailrace._src.formats.saved_model.read.load import contains_saved_model as contains_saved_model
    from tailrace._src.formats.saved_model.read.load import load as load
    from tailrace._src.formats.saved_model.write.save import save as save

_public.install(globals(), {
    "Asset": "values.assets:Asset",
    "DEFAULT_SERVING_SIGNATURE_DEF_KEY": "formats.saved_model.write.save:DEFAULT_SIGNATURE",
    "LoadOptions": "formats.saved_model.read.load:LoadOptions",
    "SERVING": "formats.saved_model.read.load:SERVING",
    "SaveOptions": "formats.saved_model.write.save:SaveOptions",
    "contains_saved_model": "formats.saved_model.read.load:contains_saved_model",
    "load": "formats.saved_model.read.load:load",
    "save": "formats.saved_model.write.save:save",
})
