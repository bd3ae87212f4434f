"""The part of a user's file that goes to the board: the kernels, and whatever they use.

Each statement stays on its line, so that the board and mpy-cross name the right one in errors.
"""

from __future__ import annotations

import ast
import dis
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType

from viperlite_tools.custom_ops.user_file import UserFile
from viperlite_tools.errors import UsageError

_HOST_PACKAGES = ("numpy", "scipy", "viperlite_tools")
_IMPORTS = ast.Import | ast.ImportFrom


@dataclass(eq=False)
class _Statement:
    node: ast.stmt
    stores: set[str]  # global names
    loads: set[str]

    @classmethod
    def of(cls, node: ast.stmt) -> _Statement:
        # This module's future import is inherited, so annotations do not count as uses.
        code = compile(ast.Module([node], []), "", "exec")
        stores = {
            each.argval for each in dis.get_instructions(code) if each.opname == "STORE_NAME"
        }
        return cls(node, stores, set(_loads(code)))

    @property
    def is_definition(self) -> bool:
        return isinstance(self.node, ast.FunctionDef | ast.ClassDef | _IMPORTS)

    @property
    def may_fill_in(self) -> bool:
        """Whether it may change a value in place, as a loop that fills in a table does."""
        is_assignment = isinstance(self.node, ast.Assign | ast.AnnAssign) and self.stores
        return not (self.is_definition or is_assignment or "__name__" in self.loads)


class BoardCode:
    def __init__(self, file: UserFile, kernels: set[str], reserved: set[str]) -> None:
        """`kernels` are global names in the file; `reserved` are those of the code after it."""
        self._file = file
        self._all = [_Statement.of(node) for node in _one_name_imports(file.tree.body)]
        self._kept = self._with_fillers(self._defining(kernels))
        for statement in self._kept:
            self._check(statement, reserved)

    def _defining(self, names: set[str]) -> set[_Statement]:
        """The statements that give `names` their values, and those that these need in turn."""
        found: set[_Statement] = set()
        while more := {each for each in self._all if each.stores & names} - found:
            found |= more
            names = names.union(*(each.loads for each in more))
        return found

    def _with_fillers(self, kept: set[_Statement]) -> set[_Statement]:
        stars = (each for each in self._all if _is_board_star(each.node))
        kept, before = kept.union(stars), None
        while kept != before:
            before = set(kept)
            for statement in (each for each in self._all if each.may_fill_in):
                needed = self._defining(statement.loads)
                if any(not each.is_definition for each in needed & kept):
                    kept |= {statement, *needed}
        return kept

    def _check(self, statement: _Statement, reserved: set[str]) -> None:
        for node in ast.walk(statement.node):
            if isinstance(node, _IMPORTS) and (package := _package(node)) in _HOST_PACKAGES:
                raise UsageError(
                    f"{self._file.path}, line {node.lineno}: a kernel depends on {package}, which "
                    "a board lacks. Compute that in prepare, and pass it in options or state"
                )
        if taken := sorted(statement.stores & reserved):
            raise UsageError(
                f"{self._file.path}, line {statement.node.lineno}: viperlite uses the name "
                f"{taken[0]} on the board. Choose another"
            )

    def assemblers(self) -> dict[str, int]:
        """The kinds of inline assembler in it, such as "asm_thumb", and a line of each."""
        return {
            decorator.attr: decorator.lineno
            for statement in self._kept
            for node in ast.walk(statement.node)
            for outer in getattr(node, "decorator_list", ())
            for decorator in ast.walk(outer)
            if isinstance(decorator, ast.Attribute) and decorator.attr.startswith("asm_")
        }

    def text(self) -> str:
        original = self._file.text.split("\n")
        lines = [""] * len(original)
        for node in (each.node for each in self._all if each in self._kept):
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))) - 1
            if hasattr(node, "body"):
                lines[first : node.end_lineno] = original[first : node.end_lineno]
            else:  # it may share its line with others
                lines[first] = "; ".join(filter(None, [lines[first], ast.unparse(node)]))
        return "\n".join(lines)


def _loads(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_NAME", "LOAD_GLOBAL"):
            yield instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from _loads(instruction.argval)


def _one_name_imports(statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    for node in statements:
        if isinstance(node, ast.Import):
            yield from (ast.copy_location(ast.Import([name]), node) for name in node.names)
        else:
            yield node


def _package(node: ast.Import | ast.ImportFrom) -> str:
    module = node.names[0].name if isinstance(node, ast.Import) else node.module or ""
    return module.partition(".")[0]


def _is_board_star(node: ast.stmt) -> bool:
    is_star = isinstance(node, ast.ImportFrom) and node.names[0].name == "*"
    return is_star and _package(node) not in _HOST_PACKAGES  # pyright: ignore[reportArgumentType]
