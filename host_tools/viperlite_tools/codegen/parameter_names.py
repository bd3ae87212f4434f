"""Numbers a module's parameters in place of naming them.

A board looks up every name in a module that it imports, and keeps it in the heap for good.
"""

import ast
import copy

_Function = ast.FunctionDef | ast.Lambda
_CALLED_BY_USERS = ("load", "feed")  # the documented functions that have a required parameter


def number_parameters(module: ast.Module) -> ast.Module:
    """All but those that a caller may name: with a default, or named by a user or the module."""
    module = copy.deepcopy(module)
    kept = {"self"} | {node.arg for node in ast.walk(module) if isinstance(node, ast.keyword)}
    _number(module, kept, 0)
    return module


def _number(node: ast.AST, kept: set[str | None], first: int) -> None:
    """An inner function goes on from its outer one's numbers, since it may use those too."""
    if isinstance(node, _Function) and getattr(node, "name", "") not in _CALLED_BY_USERS:
        required = node.args.args[: len(node.args.args) - len(node.args.defaults)]
        own = {*node.args.args}
        inner = {x.arg for x in ast.walk(node) if isinstance(x, ast.arg) and x not in own}
        chosen = [each.arg for each in required if each.arg not in kept | inner]
        numbers = {name: f"_{number}" for number, name in enumerate(chosen, first)}
        first += len(numbers)
        for each in required:
            each.arg = numbers.get(each.arg, each.arg)
        for statement in node.body if isinstance(node.body, list) else [node.body]:
            for each in ast.walk(statement):
                if isinstance(each, ast.Name):
                    each.id = numbers.get(each.id, each.id)
    for child in ast.iter_child_nodes(node):
        _number(child, kept, first)
