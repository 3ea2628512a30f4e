"""`tf.distribute.experimental`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.distribute.options import CommunicationImplementation as _CollectiveCommunication; CollectiveCommunication = _CollectiveCommunication
    from tailrace._src.distribute.options import CommunicationImplementation as CommunicationImplementation
    from tailrace._src.distribute.options import CommunicationOptions as CommunicationOptions
    from tailrace._src.distribute.values import ValueContext as ValueContext

_public.install(globals(), {
    "CollectiveCommunication": "distribute.options:CommunicationImplementation",
    "CommunicationImplementation": "distribute.options:CommunicationImplementation",
    "CommunicationOptions": "distribute.options:CommunicationOptions",
    "ValueContext": "distribute.values:ValueContext",
})
