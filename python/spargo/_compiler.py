"""Keeping ``torch.compile`` out of what is no operator. It then breaks its graph there, and runs that as it is."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Class = TypeVar("Class", bound=type)


class Imported:
    """Has each imported module as an attribute.

    PyTorch's compiler looks up only the attribute that is asked for. Given ``sys.modules`` itself, it would visit every
    entry, and fail if another thread imported something meanwhile.
    """

    def __init__(self) -> None:
        self.__dict__ = sys.modules


IMPORTED = Imported()


def may_be_compiling() -> bool:
    # Another thread may be halfway through importing PyTorch.
    compiler = getattr(getattr(IMPORTED, "torch", None), "compiler", None)
    is_tracing = getattr(compiler, "is_dynamo_compiling", None)
    return (is_tracing is not None and is_tracing()) or "torch._dynamo" in sys.modules


def never_compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @functools.wraps(function)
    def guarded(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if not may_be_compiling():
            return function(*arguments, **keywords)
        from ._torch.eager import call

        result: Result = call(function, arguments, keywords)
        return result

    return guarded


def methods_never_compiled(cls: Class) -> Class:
    """Marks the constructor, and each public method and property."""
    for name, member in list(vars(cls).items()):
        if name.startswith("_") and name not in ("__init__", "__call__"):
            continue
        if inspect.isfunction(member):
            setattr(cls, name, never_compiled(member))
        elif isinstance(member, classmethod):
            setattr(cls, name, classmethod(never_compiled(member.__func__)))
        elif isinstance(member, property) and member.fget:
            setattr(cls, name, member.getter(never_compiled(member.fget)))
    return cls
