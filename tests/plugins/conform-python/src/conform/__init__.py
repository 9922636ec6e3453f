"""`tests/plugins/conform` in Python. `python_only` adds what only Python has."""

from . import handlers, python_only

__all__ = ["handlers", "python_only"]
