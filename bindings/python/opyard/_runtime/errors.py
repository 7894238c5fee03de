from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import NoReturn


class Error(Exception):
    """The base of every error that Opyard raises."""


class ArgumentError(Error, ValueError):
    """The call is wrong. Nothing was written."""


class UnsupportedError(Error):
    """This build lacks the operator, slot or argument. The message says what supplies it."""


class DeviceError(Error):
    """The device or its runtime failed."""


for _class in (Error, ArgumentError, UnsupportedError, DeviceError):
    _class.__module__ = "opyard"


@contextmanager
def speaking_as(caller: str) -> Iterator[None]:
    """Starts the message of each of our errors with the name that the user called."""
    try:
        yield
    except Error as error:
        raise type(error)(f"{caller}: {error}") from error.__cause__


def require_known(function: str, argument: str, name: str, known: Collection[str]) -> None:
    if name not in list(known):
        raise ArgumentError(f"{function}: {argument}: {name!r} is not one of {', '.join(known)}")


def pruned(operator: str) -> Callable[..., NoReturn]:
    """What stands in for an operator that was left out of the build."""

    def refuse(*arguments: object, **keywords: object) -> NoReturn:
        raise UnsupportedError(f"{operator}: is not in this build; add it to OPYARD_OPS")

    return refuse
