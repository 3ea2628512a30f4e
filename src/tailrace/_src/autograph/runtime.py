"""All that converted code calls, under the name `ag__`."""

# ruff: noqa: F401

from tailrace._src.autograph.access import Attributes as attributes
from tailrace._src.autograph.access import Updating as updating
from tailrace._src.autograph.access import attribute, free, global_, keep, local, rebinding_globals
from tailrace._src.autograph.branches import (
    and_,
    chain,
    if_,
    if_else,
    none_of,
    not_,
    or_,
    python_test,
    result,
    truth,
)
from tailrace._src.autograph.builtins import spread, starred, unzip
from tailrace._src.autograph.calls import converted
from tailrace._src.autograph.failures import catching, failed_assertion, finally_, handling, manager, quoted
from tailrace._src.autograph.frames import own_names, own_variables
from tailrace._src.autograph.generators import SKIPPED, generator
from tailrace._src.autograph.iteration import exhausted, python_items, unpacked, unrolled
from tailrace._src.autograph.journal import owning, rebinding
from tailrace._src.autograph.loops import for_, while_
from tailrace._src.autograph.operators import Items as items
from tailrace._src.autograph.operators import (
    in_,
    is_,
    is_not,
    matches,
    not_in,
    operate,
    structure,
    unary,
    update,
    whole,
)
from tailrace._src.autograph.state import NOTHING, UNBOUND, new
