"""`tf.train`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.formats.checkpoint.checkpoint import Checkpoint as Checkpoint
    from tailrace._src.formats.checkpoint.manager import CheckpointManager as CheckpointManager
    from tailrace._src.formats.checkpoint.checkpoint import CheckpointOptions as CheckpointOptions
    from tailrace._src.formats.checkpoint.state_file import get_checkpoint_state as get_checkpoint_state
    from tailrace._src.formats.checkpoint.state_file import latest_checkpoint as latest_checkpoint
    from tailrace._src.formats.checkpoint.state_file import list_variables as list_variables
    from tailrace._src.formats.checkpoint.state_file import load_checkpoint as load_checkpoint
    from tailrace._src.formats.checkpoint.state_file import load_variable as load_variable

_public.install(globals(), {
    "Checkpoint": "formats.checkpoint.checkpoint:Checkpoint",
    "CheckpointManager": "formats.checkpoint.manager:CheckpointManager",
    "CheckpointOptions": "formats.checkpoint.checkpoint:CheckpointOptions",
    "get_checkpoint_state": "formats.checkpoint.state_file:get_checkpoint_state",
    "latest_checkpoint": "formats.checkpoint.state_file:latest_checkpoint",
    "list_variables": "formats.checkpoint.state_file:list_variables",
    "load_checkpoint": "formats.checkpoint.state_file:load_checkpoint",
    "load_variable": "formats.checkpoint.state_file:load_variable",
})
