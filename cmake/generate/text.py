"""Quoting, so that text from a description stays text in the code made from it."""

from collections.abc import Iterable

Files = dict[str, str]  # generated contents, by path


def c_string(text: str) -> str:
    plain = (
        chr(b) if 32 <= b < 127 and chr(b) not in '"\\?' else f"\\{b:03o}" for b in text.encode()
    )
    return '"' + "".join(plain) + '"'


def c_comment(text: str) -> str:
    return "/* " + text.replace("*/", "* /").replace("/*", "/ *").replace("\\\n", "\\ \n") + " */"


def cmake_string(text: object) -> str:
    return '"' + "".join("\\" + c if c in '\\"$;' else c for c in str(text)) + '"'


def docstring(text: str) -> str:
    return '"""' + text.replace("\\", "\\\\").replace('"', '\\"') + '"""'


def lines(items: Iterable[str], indent: int = 0) -> str:
    return "\n".join(" " * indent + item for item in items)


def c_value(value: bool | int | float) -> str:
    return str(value).lower() if isinstance(value, bool) else repr(value)
