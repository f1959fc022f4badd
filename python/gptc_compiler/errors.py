"""Faults in what the user gave, and notes to the user."""

import sys


class InputError(Exception):
    """Its message is for the user, and gptc exits with status 2."""


def note(message: str) -> None:
    print(f"note: {message}", file=sys.stderr)


def cause_of(error: BaseException) -> str:
    """The first line of a library's message."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
