"""A read-only copy of the plugin's files, inside the module.

An instance has no file system. With this, late imports, templates, package data and the lines of a traceback still work.
The copy lies in the snapshot, whose pages cost nothing until they are read.
"""

import builtins
import errno
import io
import os
import posixpath
import stat
import sys
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from .._sandbox import places
from ..errors import Unsupported

_LEFT_OUT = {"__pycache__", "idlelib", "tkinter", "turtledemo", "ensurepip", "pydoc_data", "_pyrepl", "venv", "curses"}


class _File(NamedTuple):
    compressed: bytes
    size: int


_files: dict[str, _File] = {}
_folders: dict[str, list[str]] = {}
_real: dict[str, Any] = {}
"""The real functions, until `seal`."""


def install() -> None:
    """It comes before all other imports, since some modules keep these functions under names of their own."""
    targets: dict[Any, list[tuple[object, str]]] = {
        _open: [(builtins, "open"), (io, "open")],
        _open_code: [(sys.modules["_io"], "open_code"), (io, "open_code")],
        _stat: [(os, "stat"), (os, "lstat"), (sys.modules["posix"], "stat")],
        _listdir: [(os, "listdir"), (sys.modules["posix"], "listdir")],
        _Scan: [(os, "scandir")],
        _access: [(os, "access")],
    }
    for function, names in targets.items():
        _real[function.__name__] = getattr(*names[0])
        for owner, name in names:
            setattr(owner, name, _Switch(function))
    if "tokenize" in sys.modules:
        vars(sys.modules["tokenize"])["_builtin_open"] = builtins.open


class _Switch:
    """An object, since a function would become a method where a class keeps it."""

    def __init__(self, function: Any):
        self._function = function
        self.__name__ = function.__name__

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return _real.get(self.__name__, self._function)(*arguments, **named)


def seal(roots: list[str]) -> None:
    """Copies these folders. From then on, they are all the files that there are."""
    for root in roots:
        for folder, inner, names in os.walk(root):
            inner[:] = [
                name for name in inner if name != "__pycache__" and (folder != "/python" or name not in _LEFT_OUT)
            ]
            _folders[folder] = sorted(inner + names)
            for path in (f"{folder}/{name}" for name in names):
                with open(path, "rb") as file:
                    content = file.read()
                _files[path] = _File(zlib.compress(content, 1), len(content))
    _folders["/"] = [root.lstrip("/") for root in roots]
    _real.clear()
    sys.dont_write_bytecode = True
    sys.path[:] = [folder for folder in sys.path if folder in roots]


def _absolute(path: Any) -> str:
    return posixpath.normpath(posixpath.join(places.source, os.fsdecode(path)))


def _missing(path: Any) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, "No such file; a plugin has only those in its folder src", os.fsdecode(path))


def _open(
    file: Any,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    *_: Any,
    **__: Any,
) -> Any:
    if set(mode) & set("wax+"):
        raise Unsupported(
            f"{places.of_caller()} writes a file, and a plugin cannot; use io.BytesIO, cx.memo or cx.store"
        )
    path = _absolute(file)
    if path not in _files:
        raise IsADirectoryError(errno.EISDIR, "Is a directory", path) if path in _folders else _missing(file)
    content = _Opened(zlib.decompress(_files[path].compressed))
    content.name = path
    return (
        content
        if "b" in mode
        else io.TextIOWrapper(content, "utf-8" if encoding in (None, "locale") else encoding, errors, newline)
    )


class _Opened(io.BytesIO):
    name: str


def _open_code(path: str) -> Any:
    return _open(path, "rb")


def _stat(path: Any, **_: Any) -> os.stat_result:
    absolute = _absolute(path)
    if absolute not in _files and absolute not in _folders:
        raise _missing(path)
    mode, size = (stat.S_IFREG | 0o444, _files[absolute].size) if absolute in _files else (stat.S_IFDIR | 0o555, 0)
    times = dict.fromkeys(("st_atime", "st_mtime", "st_ctime", "st_atime_ns", "st_mtime_ns", "st_ctime_ns"), 0)
    return os.stat_result((mode, hash(absolute), 0, 1, 0, 0, size, 0, 0, 0), times)


def _listdir(path: Any = ".") -> list[str]:
    if _absolute(path) in _files:
        raise NotADirectoryError(errno.ENOTDIR, "Not a directory", os.fsdecode(path))
    if _absolute(path) not in _folders:
        raise _missing(path)
    return list(_folders[_absolute(path)])


def _access(path: Any, mode: int, **_: Any) -> bool:
    return not mode & os.W_OK and (_absolute(path) in _files or _absolute(path) in _folders)


class _Entry(NamedTuple):
    name: str
    path: str

    def is_dir(self, follow_symlinks: bool = True) -> bool:
        return _absolute(self.path) in _folders

    def is_file(self, follow_symlinks: bool = True) -> bool:
        return _absolute(self.path) in _files

    def is_symlink(self) -> bool:
        return False

    def is_junction(self) -> bool:
        return False

    def stat(self, follow_symlinks: bool = True) -> os.stat_result:
        return _stat(self.path)

    def __fspath__(self) -> str:
        return self.path


class _Scan(Iterator[_Entry]):
    def __init__(self, path: Any = "."):
        self._entries = iter([_Entry(name, posixpath.join(os.fsdecode(path), name)) for name in _listdir(path)])

    def __next__(self) -> _Entry:
        return next(self._entries)

    def close(self) -> None:
        pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass
