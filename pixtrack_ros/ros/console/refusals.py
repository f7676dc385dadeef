"""The errors that the server maps to an HTTP status other than 400."""

from typing import Any

from pixtrack_ros.errors import RequestError


class ForbiddenError(RequestError):
    """The client is not authorized to make this request."""


class UnreachableError(RequestError):
    """A node did not receive or answer the request, so a retry may succeed."""


class ConfirmationRequiredError(RequestError):
    """The page must ask the user, and repeat the request with `fields` added."""

    def __init__(self, message: str, **fields: Any) -> None:
        super().__init__(message)
        self.fields = fields
