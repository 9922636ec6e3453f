"""Which code is the author's, and how its places are shown."""

import os
import sys
from types import FrameType

_SDK = os.path.dirname(os.path.dirname(__file__)) + "/"
STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"

source = "/0/"
"""The folder of the author's code. In a module, componentize-py numbers the folders of the path."""
_DEPENDENCIES = "/1/"


def is_authors(file: str) -> bool:
    return file.startswith(source) and not file.startswith(_SDK)


def is_plumbing(file: str) -> bool:
    return file.startswith((_SDK, "<frozen importlib", STANDARD_LIBRARY + "importlib/", STANDARD_LIBRARY + "asyncio/"))


def shorten(file: str) -> str:
    return "src/" + file.removeprefix(source) if is_authors(file) else file.removeprefix(_DEPENDENCIES)


def shorten_in_text(text: str) -> str:
    return text.replace(f'"{source}', '"src/').replace(f"({source}", "(src/")


def describe(frame: FrameType) -> str:
    return f"{shorten(frame.f_code.co_filename)}:{frame.f_lineno}"


def of_caller() -> str:
    """The author's innermost line on the stack."""
    frame: FrameType | None = sys._getframe()
    while frame and not is_authors(frame.f_code.co_filename):
        frame = frame.f_back
    return describe(frame) if frame else "a dependency"


def author_behind(*helpers: str) -> FrameType | None:
    """The frame that has called, if it is the author's. Frames of the SDK and of the modules `helpers` are skipped."""
    frame: FrameType | None = sys._getframe()
    while frame and (frame.f_code.co_filename.startswith(_SDK) or frame.f_globals.get("__name__") in helpers):
        frame = frame.f_back
    return frame if frame and is_authors(frame.f_code.co_filename) else None
