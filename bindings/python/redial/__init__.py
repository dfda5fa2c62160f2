"""A retry and error policy for HTTP APIs.

client = httpx.Client(transport=redial.Transport("http"))
session.mount("https://", redial.Adapter("http"))  # requests
"""

from typing import TYPE_CHECKING

from . import expand as expand
from ._core import Policy as Policy
from ._httpx import AsyncTransport as AsyncTransport
from ._httpx import Transport as Transport
from ._retrier import Retrier as Retrier
from ._retrier import decide as decide
from ._retrier import options as options
from ._transfer import correct_cost as correct_cost
from ._values import Attempt as Attempt
from ._values import Done as Done
from ._values import Failed as Failed
from ._values import Options as Options
from ._values import Reply as Reply
from ._values import Retry as Retry
from ._values import Stop as Stop
from ._values import Stopped as Stopped
from ._values import Usage as Usage
from ._values import stop_of as stop_of

if TYPE_CHECKING:
    from ._requests import Adapter as Adapter
else:

    def __getattr__(name):
        if name != "Adapter":
            raise AttributeError(f"module 'redial' has no attribute {name!r}")
        from ._requests import Adapter  # Only this needs requests.

        return Adapter
