"""Arithmetic on bands. Text is parsed into a tree of known operations, and never run as Python."""

import ast
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from wqscale.core.errors import InputError, unknown

MAX_LENGTH = 4000
MAX_DEPTH = 100

Tree = float | str | tuple[Any, ...]
"""A constant, the name of an input layer, or an operation's name followed by its operands."""


def _comparison(test: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.float32("nan"), test(a, b).astype(np.float32))


def _where(condition: Any, chosen: Any, otherwise: Any) -> Any:
    return np.where(np.isnan(condition), condition, np.where(condition != 0, chosen, otherwise))


# Each with its number of arguments; None takes two or more.
FUNCTIONS: dict[str, tuple[Callable[..., Any], int | None]] = {
    "abs": (np.abs, 1),
    "asinh": (np.arcsinh, 1),
    "atan2": (np.arctan2, 2),
    "clip": (np.clip, 3),
    "cos": (np.cos, 1),
    "degrees": (np.degrees, 1),
    "exp": (np.exp, 1),
    "ln": (np.log, 1),
    "log": (np.log, 1),
    "log10": (np.log10, 1),
    "max": (lambda *values: reduce(np.maximum, values), None),
    "min": (lambda *values: reduce(np.minimum, values), None),
    "nd": (lambda a, b: (a - b) / (a + b), 2),
    "radians": (np.radians, 1),
    "sin": (np.sin, 1),
    "sqrt": (np.sqrt, 1),
    "tanh": (np.tanh, 1),
    "where": (_where, 3),
}
_OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mult": np.multiply,
    "Div": np.divide,
    "Mod": np.mod,
    "Pow": np.power,
    "USub": np.negative,
    "UAdd": np.positive,
    "Lt": _comparison(np.less),
    "LtE": _comparison(np.less_equal),
    "Gt": _comparison(np.greater),
    "GtE": _comparison(np.greater_equal),
}
_OPERATIONS = _OPERATORS | {name: function for name, (function, _) in FUNCTIONS.items()}
_CONSTANTS = {"pi": float(np.pi), "nan": float("nan")}
_TYPESET = str.maketrans(
    {"^": "**", "×": "*", "·": "*", "÷": "/", "−": "-", "–": "-", "²": "**2", "³": "**3"}
)


def parse(text: str, resolve: Callable[[str], Tree]) -> Tree:
    """Parse an expression. `resolve` gives the tree that a name stands for, or raises `InputError`."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"an expression may have {MAX_LENGTH} characters, and this has {len(text)}")
    source = " ".join(unicodedata.normalize("NFKC", text.translate(_TYPESET)).split())
    try:
        return _tree(ast.parse(source, mode="eval").body, resolve, depth=0)
    except InputError as error:
        if source.isidentifier():
            raise
        raise InputError(f"in {text!r:.80}: {error}") from None
    except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError) as error:
        reason = getattr(error, "msg", "it is too large")
        raise InputError(f"cannot read the expression {text!r:.80}: {reason}") from None


def _tree(node: ast.expr, resolve: Callable[[str], Tree], depth: int) -> Tree:
    if depth > MAX_DEPTH:
        raise InputError(f"operations are nested more than {MAX_DEPTH} deep")
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.Name(id=name):
            return _CONSTANTS[name.lower()] if name.lower() in _CONSTANTS else resolve(name)
        case ast.UnaryOp(op=operator, operand=operand) if type(operator).__name__ in _OPERATORS:
            operation, operands = type(operator).__name__, [operand]
        case (
            ast.BinOp(left=left, op=sign, right=right)
            | ast.Compare(left=left, ops=[sign], comparators=[right])
        ) if type(sign).__name__ in _OPERATORS:
            operation, operands = type(sign).__name__, [left, right]
        case ast.Call(func=ast.Name(id=name), args=operands, keywords=[]):
            operation = name.lower()
            _check_call(operation, len(operands))
        case _:
            raise InputError(
                f"{ast.unparse(node)!r:.60} is not allowed; use bands, named features, numbers with a "
                f"decimal point, + - * / ^ < > and the functions {', '.join(FUNCTIONS)}"
            )
    return (operation, *(_tree(operand, resolve, depth + 1) for operand in operands))


def _check_call(function: str, given: int) -> None:
    if function not in FUNCTIONS:
        raise unknown("function", function, FUNCTIONS)
    wanted = FUNCTIONS[function][1]
    if given != wanted if wanted else given < 2:
        raise InputError(f"{function} takes {wanted or 'two or more'} argument(s), not {given}")


def inputs_of(tree: Tree) -> set[str]:
    if isinstance(tree, tuple):
        return set().union(*map(inputs_of, tree[1:]))
    return {tree} if isinstance(tree, str) else set()


class Program:
    """Trees as one list of steps, in which whatever they share is worked out once."""

    def __init__(self, trees: Iterable[Tree]) -> None:
        self._slots: dict[Any, int] = {}
        """The place of each layer, constant and step among the values. A step names its operands' places."""
        self._outputs: dict[int, list[int]] = defaultdict(list)
        for index, tree in enumerate(trees):
            self._outputs[self._slot(tree)].append(index)
        last_use = {slot: slot for slot in self._slots.values()}
        for step, slot in self._slots.items():
            last_use |= dict.fromkeys(step[1:] if isinstance(step, tuple) else (), slot)
        self._spent: dict[int, list[int]] = defaultdict(list)
        for slot, last in last_use.items():
            self._spent[last].append(slot)

    def run(self, layers: Mapping[str, Any], out: Any) -> None:
        """Write each tree's value, in float32, to its row of `out`."""
        values: dict[int, Any] = {}
        for step, slot in self._slots.items():
            if isinstance(step, tuple):
                values[slot] = _OPERATIONS[step[0]](*[values[operand] for operand in step[1:]])
            else:
                values[slot] = layers[step] if isinstance(step, str) else np.float32(step)
            for index in self._outputs.get(slot, ()):
                out[index] = values[slot]
            for spent in self._spent.get(slot, ()):
                del values[spent]

    def _slot(self, tree: Tree) -> int:
        step = (tree[0], *map(self._slot, tree[1:])) if isinstance(tree, tuple) else tree
        return self._slots.setdefault(step, len(self._slots))
