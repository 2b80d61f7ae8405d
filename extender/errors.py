"""The failures that users are told about, and the quoting of their text."""


class ExtenderError(Exception):
    """A failure whose one-line message is all that the user needs."""


class InputError(ExtenderError):
    """A request, file or setting is unusable. The message names the field or file."""


class TooLargeError(InputError):
    """An input is past a stated limit."""


class NotReadyError(ExtenderError):
    """The ledger is unsynced or stale, so nothing may be decided from it."""


class ApiError(ExtenderError):
    """A call to the API server failed. `status` is 0 when no answer came."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def quoted(value: object) -> str:
    """A user's value for a message: short, and with its control characters escaped."""
    text = str(value)
    return repr(text[:100]) + ("..." if len(text) > 100 else "")


def printable(text: str) -> str:
    """Text that stays on one line and cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
