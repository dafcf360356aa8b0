"""A request that a server turns down."""

from http import HTTPStatus

from harness.common.errors import UsageError


class Refusal(UsageError):
    """Says why a request is turned down, and what to do. It has the HTTP status that goes with that."""

    def __init__(self, message: str, status: int = HTTPStatus.BAD_REQUEST, retry_after_s: int = 0) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s  # set if the same request may be taken then
        self.status = status
