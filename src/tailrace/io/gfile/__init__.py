"""`tf.io.gfile`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.formats.gfile import GFile as GFile
    from tailrace._src.formats.gfile import copy as copy
    from tailrace._src.formats.gfile import exists as exists
    from tailrace._src.formats.gfile import get_registered_schemes as get_registered_schemes
    from tailrace._src.formats.gfile import glob as glob
    from tailrace._src.formats.gfile import isdir as isdir
    from tailrace._src.formats.gfile import join as join
    from tailrace._src.formats.gfile import listdir as listdir
    from tailrace._src.formats.gfile import makedirs as makedirs
    from tailrace._src.formats.gfile import mkdir as mkdir
    from tailrace._src.formats.gfile import remove as remove
    from tailrace._src.formats.gfile import rename as rename
    from tailrace._src.formats.gfile import rmtree as rmtree
    from tailrace._src.formats.gfile import stat as stat
    from tailrace._src.formats.gfile import walk as walk

_public.install(globals(), {
    "GFile": "formats.gfile:GFile",
    "copy": "formats.gfile:copy",
    "exists": "formats.gfile:exists",
    "get_registered_schemes": "formats.gfile:get_registered_schemes",
    "glob": "formats.gfile:glob",
    "isdir": "formats.gfile:isdir",
    "join": "formats.gfile:join",
    "listdir": "formats.gfile:listdir",
    "makedirs": "formats.gfile:makedirs",
    "mkdir": "formats.gfile:mkdir",
    "remove": "formats.gfile:remove",
    "rename": "formats.gfile:rename",
    "rmtree": "formats.gfile:rmtree",
    "stat": "formats.gfile:stat",
    "walk": "formats.gfile:walk",
})
