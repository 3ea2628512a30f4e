"""Rules for lookup tables."""

from __future__ import annotations

from tailrace._src.formats.graphdef.write.rules import RULES, tf_op, tf_ops

RULES["table_find"] = RULES["fixed_table_find"] = lambda *operands, shape: tf_op(
    "LookupTableFindV2", *operands
)
RULES["table_size"] = lambda table: tf_op("LookupTableSizeV2", table)
RULES["table_export"] = lambda table, keys, values, shape: tf_ops(
    "LookupTableExportV2", table, Tkeys=keys, Tvalues=values
)
RULES["table_insert"] = lambda *operands: tf_ops("LookupTableInsertV2", *operands)
RULES["table_remove"] = lambda *operands: tf_ops("LookupTableRemoveV2", *operands)
RULES["table_import"] = lambda *operands: tf_ops("LookupTableImportV2", *operands)
