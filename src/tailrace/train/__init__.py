"""`tf.train`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.formats.record_files import BytesList as BytesList
    from tailrace._src.formats.checkpoint.checkpoint import Checkpoint as Checkpoint
    from tailrace._src.formats.checkpoint.manager import CheckpointManager as CheckpointManager
    from tailrace._src.formats.checkpoint.checkpoint import CheckpointOptions as CheckpointOptions
    from tailrace._src.formats.record_files import Example as Example
    from tailrace._src.api.nn.averages import ExponentialMovingAverage as ExponentialMovingAverage
    from tailrace._src.formats.record_files import Feature as Feature
    from tailrace._src.formats.record_files import FeatureList as FeatureList
    from tailrace._src.formats.record_files import FeatureLists as FeatureLists
    from tailrace._src.formats.record_files import Features as Features
    from tailrace._src.formats.record_files import FloatList as FloatList
    from tailrace._src.formats.record_files import Int64List as Int64List
    from tailrace._src.formats.record_files import SequenceExample as SequenceExample
    from tailrace._src.formats.checkpoint.state_file import checkpoints_iterator as checkpoints_iterator
    from tailrace._src.formats.checkpoint.state_file import get_checkpoint_state as get_checkpoint_state
    from tailrace._src.formats.checkpoint.state_file import latest_checkpoint as latest_checkpoint
    from tailrace._src.formats.checkpoint.state_file import list_variables as list_variables
    from tailrace._src.formats.checkpoint.state_file import load_checkpoint as load_checkpoint
    from tailrace._src.formats.checkpoint.state_file import load_variable as load_variable

_public.install(globals(), {
    "BytesList": "formats.record_files:BytesList",
    "Checkpoint": "formats.checkpoint.checkpoint:Checkpoint",
    "CheckpointManager": "formats.checkpoint.manager:CheckpointManager",
    "CheckpointOptions": "formats.checkpoint.checkpoint:CheckpointOptions",
    "Example": "formats.record_files:Example",
    "ExponentialMovingAverage": "api.nn.averages:ExponentialMovingAverage",
    "Feature": "formats.record_files:Feature",
    "FeatureList": "formats.record_files:FeatureList",
    "FeatureLists": "formats.record_files:FeatureLists",
    "Features": "formats.record_files:Features",
    "FloatList": "formats.record_files:FloatList",
    "Int64List": "formats.record_files:Int64List",
    "SequenceExample": "formats.record_files:SequenceExample",
    "checkpoints_iterator": "formats.checkpoint.state_file:checkpoints_iterator",
    "get_checkpoint_state": "formats.checkpoint.state_file:get_checkpoint_state",
    "latest_checkpoint": "formats.checkpoint.state_file:latest_checkpoint",
    "list_variables": "formats.checkpoint.state_file:list_variables",
    "load_checkpoint": "formats.checkpoint.state_file:load_checkpoint",
    "load_variable": "formats.checkpoint.state_file:load_variable",
})
