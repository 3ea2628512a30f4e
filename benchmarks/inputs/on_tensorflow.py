"""Reading records, tables, pictures and text, and ragged and sparse models. Each has a scratch folder."""

import importlib
import tempfile
from pathlib import Path

_FOLDER = tempfile.TemporaryDirectory()


def _in_scratch(workload):
    def prepare():
        return workload(tempfile.mkdtemp(dir=_FOLDER.name))

    return prepare


for _path in sorted(Path(__file__).parent.glob("*.py")):
    if not _path.stem.startswith("on_"):
        for _name, _value in vars(importlib.import_module(_path.stem)).items():
            if getattr(_value, "__module__", "") == _path.stem:
                globals()[_name] = _in_scratch(_value)
