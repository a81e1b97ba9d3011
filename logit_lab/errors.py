"""The errors that users see, and the wording that they share."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A table, formula, config or argument that cannot be used as given."""


class ConvergenceError(InputError):
    """A model whose optimum could not be reached from the data and the start given."""


def printable(text: str) -> str:
    """Return `text` on one line, with a space for each character that a terminal would obey or hide."""
    return "".join(character if character.isprintable() else " " for character in text)


def listing(names: Iterable[object], most: int = 12) -> str:
    """Return the names quoted and joined, cut short after `most`."""
    quoted = [f'"{name}"' for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def unknown(kind: str, name: object, choices: Iterable[str]) -> str:
    """Return a message for a name that is not among `choices`, with the nearest one."""
    folded = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(str(name).casefold()[:200], folded, n=1)
    if nearest:
        return f'unknown {kind} "{name}". Did you mean "{folded[nearest[0]]}"?'
    way_out = f"The choices are {listing(folded.values(), 20)}" if folded else "There are none"
    return f'unknown {kind} "{name}". {way_out}.'
