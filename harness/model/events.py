"""What a long operation tells its caller while it runs."""

from collections.abc import Callable
from typing import NamedTuple


class Step(NamedTuple):
    """What is being done now, such as `test 2 of 9`, and to what."""

    subject: str
    text: str


# A plain string is a note: something that the user should know, and that ends nothing.
Listener = Callable[[Step | str], None]
