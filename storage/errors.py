"""Failures that a user can act on. The CLI prints them as one line and the API as JSON."""


class NextedgeError(Exception):
    """Carries a message for the user and a stable `code`."""

    code = "error"


class InputError(NextedgeError):
    """A file, request or setting is wrong. The message names the row and field."""

    code = "invalid_input"


class NotFoundError(NextedgeError):
    code = "not_found"


class ConflictError(NextedgeError):
    """The request is well formed, but the store's present state rules it out."""

    code = "conflict"


class UnavailableError(NextedgeError):
    """The store cannot be read or written just now. Nothing was acknowledged."""

    code = "unavailable"


class MemoryFullError(UnavailableError):
    code = "out_of_memory"


class FormatError(NextedgeError):
    """Stored bytes are damaged, or were written by a newer release."""

    code = "unreadable_store"


class DamagedError(FormatError):
    """One record of the log cannot be read."""

    def __init__(self, offset: int, reason: str) -> None:
        super().__init__(f"the record at offset {offset} is damaged: {reason}; see `nextedge check`")
        self.offset, self.reason = offset, reason


class BusyError(NextedgeError):
    """More is waiting than the server will queue. Nothing was stored."""

    code = "busy"


def check_format(subject: object, found: int, known: int) -> None:
    if found != known:
        raise FormatError(f"{subject} is in format {found}; this release reads format {known}")
