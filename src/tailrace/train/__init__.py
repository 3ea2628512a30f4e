"""`tf.train`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.formats.checkpoint import Checkpoint as Checkpoint
    from tailrace._src.formats.checkpoint_manager import CheckpointManager as CheckpointManager
    from tailrace._src.formats.checkpoint import CheckpointOptions as CheckpointOptions
    from tailrace._src.formats.checkpoint_state import get_checkpoint_state as get_checkpoint_state
    from tailrace._src.formats.checkpoint_state import latest_checkpoint as latest_checkpoint
    from tailrace._src.formats.checkpoint_state import list_variables as list_variables
    from tailrace._src.formats.checkpoint_state import load_checkpoint as load_checkpoint
    from tailrace._src.formats.checkpoint_state import load_variable as load_variable

__all__ = [
    "Checkpoint",
    "CheckpointManager",
    "CheckpointOptions",
    "get_checkpoint_state",
    "latest_checkpoint",
    "list_variables",
    "load_checkpoint",
    "load_variable",
]

_public.install(globals(), {
    "Checkpoint": "formats.checkpoint:Checkpoint",
    "CheckpointManager": "formats.checkpoint_manager:CheckpointManager",
    "CheckpointOptions": "formats.checkpoint:CheckpointOptions",
    "get_checkpoint_state": "formats.checkpoint_state:get_checkpoint_state",
    "latest_checkpoint": "formats.checkpoint_state:latest_checkpoint",
    "list_variables": "formats.checkpoint_state:list_variables",
    "load_checkpoint": "formats.checkpoint_state:load_checkpoint",
    "load_variable": "formats.checkpoint_state:load_variable",
})
