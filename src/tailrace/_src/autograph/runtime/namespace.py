"""All that converted code calls, under the name `ag__`."""

# ruff: noqa: F401

from tailrace._src.autograph.captures.following import imported
from tailrace._src.autograph.runtime.access import Attributes as attributes
from tailrace._src.autograph.runtime.access import Updating as updating
from tailrace._src.autograph.runtime.access import (
    attribute,
    free,
    global_,
    keep,
    local,
    own_names,
    own_variables,
    rebinding_globals,
)
from tailrace._src.autograph.runtime.branches import (
    and_,
    if_,
    if_else,
    none_of,
    not_,
    or_,
    python_test,
    result,
    truth,
)
from tailrace._src.autograph.runtime.builtins import starred, unzip
from tailrace._src.autograph.runtime.calls import converted
from tailrace._src.autograph.runtime.failures import failed_assertion, quoted
from tailrace._src.autograph.runtime.folds import spread
from tailrace._src.autograph.runtime.generators import SKIPPED, generator
from tailrace._src.autograph.runtime.handlers import catching, finally_, handling, manager
from tailrace._src.autograph.runtime.iteration import exhausted, python_items, unpacked, unrolled
from tailrace._src.autograph.runtime.loops import for_, while_
from tailrace._src.autograph.runtime.operators import (
    chain,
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
from tailrace._src.autograph.runtime.subscripts import Subscripts as items
from tailrace._src.autograph.state.journal import owning, rebinding
from tailrace._src.autograph.state.key_order import needed as in_order
from tailrace._src.autograph.state.tracing import NOTHING, UNBOUND, new
