"""Call a function with keywords that a user typed, in a file or on the command line."""

import inspect
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from siggen.core.checks import choice


def keywords(function: Callable[..., Any]) -> list[str]:
    """The names that `function` takes, those of ``**options: Unpack[SomeTypedDict]`` included."""
    names = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is not parameter.VAR_KEYWORD:
            names.append(name)
            continue
        hint = parameter.annotation
        hint = typing.get_type_hints(function)[name] if isinstance(hint, str) else hint
        names += [key for options in typing.get_args(hint) for key in options.__annotations__]
    return names


def require_known(function: Callable[..., Any], typed: Iterable[str], given: Iterable[str] = ()) -> None:
    """Refuse a `typed` keyword that `function` does not take, or that is `given` already."""
    known = [name for name in keywords(function) if name not in given]
    for name in typed:
        choice(name, f"option of {function.__name__}", known)


def call(function: Callable[..., Any], given: Mapping[str, Any], typed: Mapping[str, Any]) -> Any:
    """`function` of the `given` keywords and the `typed` ones."""
    require_known(function, typed, given)
    return function(**given, **typed)
