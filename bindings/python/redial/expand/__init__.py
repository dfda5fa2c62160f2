"""The errors of the Expand API. Each class is named after its `_tag`."""

from ._error import ApiError as ApiError
from ._error import Issue as Issue
from ._error import error as error
from ._kinds import *  # noqa: F403
