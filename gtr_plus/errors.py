"""The errors that users see."""

from importlib.util import find_spec


class InputError(ValueError):
    """A fault in what the user supplied. Commands print it as one line, with no traceback."""


class SourceError(InputError):
    """A source is damaged or lost. Unlike after a detector's error, the results are valid."""


class NotInstalledError(InputError, ImportError):
    """An optional library is absent. The message says how to get it."""


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def require_extra(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise NotInstalledError(
            f"this needs {module}: run pip install '.[{extra}]' in a clone of GTR+, "
            f"or pip install 'gtr-plus[{extra}] @ git+URL' with the URL of its repository"
        )


def require_detectron2() -> None:
    if find_spec("detectron2") is None:
        raise NotInstalledError(
            "this needs Detectron2, which is not on PyPI: run `make setup` in a clone of GTR+ "
            "and use the commands in its .venv/bin, or see docs/install.md for conda and Docker"
        )
