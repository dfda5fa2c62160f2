import json
from typing import Any, TypedDict

from .. import _core


class Issue(TypedDict):
    """One fault in a request."""

    tag: str | None
    path: list[Any]
    message: str | None


class ApiError(Exception):
    """An error response. One whose tag is unknown has just this class.

    A field is None or empty if it is absent, cut off or of another type. The fields hold the
    server's own text, which the error's message escapes.
    """

    http_status: int
    tag: str | None
    text: str  # the body, up to 64 KiB
    retryable: bool | None
    retry_after: float | None


def error(status: int, body: bytes | str) -> ApiError:
    """Reads a response, whatever its body is."""
    message, document = _core.expand_error(status, body)
    fields = json.loads(document)
    kind: Any = fields.pop("kind")
    if isinstance(kind, str):
        kind = {kind: {}}
    [(name, own_fields)] = kind.items()
    classes = {it.__name__: it for it in reversed(ApiError.__subclasses__())}
    found = classes.get(name, ApiError)(message)
    vars(found).update(fields, **own_fields)
    return found
