"""A project's pyproject.toml, and its code."""

import ast
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


class BuildError(Exception):
    """Its message is all that the author needs."""


@dataclass
class Project:
    folder: Path
    name: str
    version: str
    dependencies: list[str]
    module: str
    """The one that declares the handlers, or imports those that do."""

    @classmethod
    def read(cls, folder: Path) -> "Project":
        try:
            whole = tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise BuildError(f"pyproject.toml cannot be read: {error}") from None
        table = whole.get("project", {})
        if "name" not in table:
            raise BuildError("pyproject.toml needs a name in its table [project]")
        if "dependencies" in table.get("dynamic", []):
            raise BuildError("pyproject.toml must list the dependencies itself, and not as dynamic")
        name = re.sub(r"[-_.]+", "-", table["name"]).lower()
        module = whole.get("tool", {}).get("wopf", {}).get("module", name.replace("-", "_"))
        path = module.replace(".", "/")
        if not any((folder / "src" / file).is_file() for file in (f"{path}.py", f"{path}/__init__.py")):
            raise BuildError(f"there is no src/{path}.py or src/{path}/__init__.py; or name the module in [tool.wopf]")
        # The SDK comes with wopf, or from the project's own copy.
        dependencies = [line for line in table.get("dependencies", []) if not re.match(r"wopf[-_]sdk\b", line)]
        return cls(folder, name, table.get("version", "0.0.0"), dependencies, module)

    @property
    def source(self) -> Path:
        return self.folder / "src"

    def late_imports(self) -> list[str]:
        """The libraries that its functions import. Importing them once now spares every call the time."""
        own = {path.stem for path in self.source.iterdir()}
        imported = (name for _, tree in self._trees() for name in _imports(tree, in_function=False))
        return list(dict.fromkeys(name for name in imported if name.partition(".")[0] not in own))

    def files_with_handlers(self) -> list[str]:
        """Those in which a function of the top level has one of wopf's decorators, relative to `src`."""
        return [file for file, tree in self._trees() if any(_is_handler(node) for node in tree.body)]

    def _trees(self) -> Iterator[tuple[str, ast.Module]]:
        for file in sorted(self.source.rglob("*.py")):
            if any(part.startswith(".") for part in file.relative_to(self.source).parts):
                continue
            try:
                tree = ast.parse(file.read_bytes())
            except SyntaxError:
                # The module's own Python may be newer than this one, and reports a real mistake itself.
                continue
            yield file.relative_to(self.source).as_posix(), tree


def _is_handler(node: ast.AST) -> bool:
    decorators = node.decorator_list if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) else []
    return any(ast.unparse(decorator).startswith("wopf.") for decorator in decorators)


def _imports(node: ast.AST, in_function: bool) -> Iterator[str]:
    """One under `try` or `if` is left out, since it may be meant to fail, or never to run."""
    if isinstance(node, ast.Import) and in_function:
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and in_function and node.level == 0 and node.module:
        yield node.module
    elif not isinstance(node, ast.Try | ast.If):
        for child in ast.iter_child_nodes(node):
            yield from _imports(child, in_function or isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
