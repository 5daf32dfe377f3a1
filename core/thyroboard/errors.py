"""Define the exceptions whose messages are shown to users."""

import errno
import os

DEBUG_VARIABLE = "THYROBOARD_DEBUG"


class InputError(ValueError):
    """Raised for input that cannot be used.

    The message names the cause and, where there is one, the remedy. Pages and commands show it
    unchanged and never log it, because it may quote a patient's file.
    """


class AmbiguousColumnError(InputError):
    """Raised when a table has several candidates for a column.

    `header` lists the columns, and `option` names the option that selects one.
    """

    def __init__(self, message: str, header: list[str], option: str) -> None:
        super().__init__(message)
        self.header, self.option = header, option


def is_debug_enabled() -> bool:
    return bool(os.environ.get(DEBUG_VARIABLE))


def describe_os_error(error: OSError) -> str:
    """Return the cause of `error` and any remedy, without the filename."""
    cause = f"{error.strerror or type(error).__name__}."
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{cause} Free some disk space."
    return cause
