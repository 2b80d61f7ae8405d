"""Users' text, made safe for messages, logs and terminals."""


def quoted(value: object) -> str:
    """A user's value for a message: short, and with its control characters escaped."""
    text = str(value)
    return repr(text[:100]) + ("..." if len(text) > 100 else "")


def printable(text: str) -> str:
    """Text that stays on one line and cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def some_of(names: list[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
