"""Making text fit to show: no password or key, and nothing that steers a terminal."""

import json
import re

HIDDEN = "***"
# How the names end that cameras, GStreamer and map servers give to a secret.
SECRET_NAME = (
    r"(?<!by)(?:pass(?:word|wd|phrase|code)?|pas|pwd?|psw|secret|token|key|auth|sig(?:nature)?"
    r"|credentials?)"
)
# With one slash too, which is what is left of an address that was taken for a path.
_ADDRESS = re.compile(r"(\w\w:/+)(\S+)")
# A password may hold a slash, but digits before one are a port.
_LOGIN = re.compile(r"^(?:[^/:]+:(?!\d+/).*|[^/]*)@")
_NAMED_SECRET = re.compile(rf"({SECRET_NAME}=)[^&]*", re.IGNORECASE)


def without_secrets(text: str) -> str:
    """The text with the logins, passwords and keys of its addresses hidden."""

    def hidden(address: re.Match[str]) -> str:
        rest = _NAMED_SECRET.sub(rf"\1{HIDDEN}", _LOGIN.sub(f"{HIDDEN}@", address[2]))
        return address[1] + rest

    return _ADDRESS.sub(hidden, text)


def printable(value: object, kept: str = "") -> str:
    """As text without secrets, and with control characters spelt out unless they are `kept`."""
    text = without_secrets(str(value))
    return "".join(c if c.isprintable() or c in kept else json.dumps(c)[1:-1] for c in text)
