import importlib
import sys
import textwrap

import pytest
from wopf import _registry


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """Imports source text as the only module of a plugin. Its first line is line 2."""

    def load(source):
        _registry.reset()
        (tmp_path / "handlers.py").write_text("import wopf\n" + textwrap.dedent(source).lstrip("\n"), encoding="utf-8")
        sys.modules.pop("handlers", None)
        return importlib.import_module("handlers")

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield load
    sys.modules.pop("handlers", None)
