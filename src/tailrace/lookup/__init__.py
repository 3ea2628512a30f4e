"""`tf.lookup`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.lookup.initializers import KeyValueTensorInitializer as KeyValueTensorInitializer
    from tailrace._src.api.lookup.tables import StaticHashTable as StaticHashTable
    from tailrace._src.api.lookup.tables import StaticVocabularyTable as StaticVocabularyTable
    from tailrace._src.api.lookup.initializers import TextFileIndex as TextFileIndex
    from tailrace._src.api.lookup.initializers import TextFileInitializer as TextFileInitializer
    from tailrace.lookup import experimental as experimental

_public.install(globals(), {
    "KeyValueTensorInitializer": "api.lookup.initializers:KeyValueTensorInitializer",
    "StaticHashTable": "api.lookup.tables:StaticHashTable",
    "StaticVocabularyTable": "api.lookup.tables:StaticVocabularyTable",
    "TextFileIndex": "api.lookup.initializers:TextFileIndex",
    "TextFileInitializer": "api.lookup.initializers:TextFileInitializer",
    "experimental": "",
})
