"""A request that a server turns down."""

from http import HTTPStatus

from harness.common.errors import UsageError


class Refusal(UsageError):
    """Says why a request is turned down, and what to do. It has the HTTP status that goes with that."""

    def __init__(self, message: str, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(message)
        self.status = status
