"""Conditions and formulas on a table's columns, such as ``Age > 60`` or ``'AD' if CDR > 0 else 'CN'``.

They are parsed and never run as a program, so one from somebody else's benchmark file can do no harm. What depends on
an empty cell is empty: someone without a CDR is neither above 0 nor at 0.
"""

import ast
import operator
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from geosurf.errors import InputError, some
from geosurf.io.columns import find_column, require_column
from geosurf.io.labels import case_matters
from geosurf.tables.people import as_text

_ORDERS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
_FUNCTIONS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "log": lambda x: np.log(x.where(x > 0)),
    "sqrt": lambda x: np.sqrt(x.where(x >= 0)),
    "center": lambda x: x - x.mean(),
    "scale": lambda x: (x - x.mean()) / x.std(ddof=0),
}
_TOKENS = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|(?<![<>!=])=(?!=)|&+|\|+""")
_SPELLED = {"=": "==", "&": " and ", "|": " or "}
_HINT = (
    "Use columns, numbers and 'text' with < <= == != >= > in, and, or, not, + - * / **, log, sqrt, center, "
    "scale and A if CONDITION else B. Put `backticks` around a column whose name has spaces or signs."
)
_MAX_LENGTH = 2000


def evaluate(text: str, table: pd.DataFrame) -> pd.Series:
    """The value of an expression in each row. That of a condition is 1, 0 or NaN."""
    values = _Expression(text, table).value()
    return values.astype(float) if values.dtype == "boolean" else values


def rows_where(text: str, table: pd.DataFrame) -> pd.Series:
    """Whether a condition is known to hold in each row."""
    expression = _Expression(text, table)
    return expression.truth(expression.tree).fillna(False).astype(bool)


class _Expression:
    def __init__(self, text: str, table: pd.DataFrame) -> None:
        self.text, self.table = text, table
        self.quoted: dict[str, str] = {}
        try:
            self.tree = ast.parse(_TOKENS.sub(self._respelled, text).strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self.error(_HINT) from None
        if len(text) > _MAX_LENGTH or sum(1 for _ in ast.walk(self.tree)) > _MAX_LENGTH // 4:
            raise self.error("It is too long. Make a column of it in the table.")

    def _respelled(self, token: re.Match[str]) -> str:
        if token[0][0] == "`":
            self.quoted[name := f"_column_{len(self.quoted)}"] = token[0][1:-1]
            return name
        return _SPELLED.get(token[0][0], token[0])

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.text[:200]!r} can't be worked out. {cause}")

    def value(self, node: ast.expr | None = None) -> pd.Series:
        match node := node or self.tree:
            case ast.Constant(value=None):
                return pd.Series(np.nan, self.table.index)
            case ast.Constant(value=str() | int() | float() as constant):
                return pd.Series(constant, self.table.index)
            case ast.Name(id=name):
                return self.table[require_column(self.table, self.quoted.get(name, name), f"{self.text!r}: the table")]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self.number(operand)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return ~self.truth(operand)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                result = _ARITHMETIC[type(op)](self.number(left), self.number(right))
                return result.where(np.isfinite(result))
            case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("np"), name), [inner], []) if name in _FUNCTIONS:
                return _FUNCTIONS[name](self.number(inner))
            case ast.BoolOp(op=op, values=parts):
                return reduce(operator.and_ if isinstance(op, ast.And) else operator.or_, map(self.truth, parts))
            case ast.Compare(left=left, ops=ops, comparators=others):
                return reduce(operator.and_, map(self.compared, [left, *others], ops, others))
            case ast.IfExp(test=test, body=body, orelse=other):
                holds, first, second = self.truth(test), self.value(body), self.value(other)
                chosen = first.astype(object).where(holds.fillna(False), second.astype(object))
                return pd.Series([*chosen], self.table.index).where(holds.notna() & chosen.notna())
        raise self.error(_HINT)

    def number(self, node: ast.expr) -> pd.Series:
        values = self.value(node)
        numbers = pd.to_numeric(values, errors="coerce").astype(float)
        if (wrong := numbers.isna() & values.notna()).any():
            raise self.error(f"{values.name or 'It'} has {values[wrong].iloc[0]!r}, which is not a number.")
        return numbers

    def truth(self, node: ast.expr) -> pd.Series:
        values = self.value(node)
        if not values.dropna().isin([0, 1]).all():
            raise self.error(f"{values.name or 'It'} is no condition. Compare it with something, as in Age > 60.")
        return (values == 1).astype("boolean").mask(values.isna())

    def compared(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> pd.Series:
        if type(op) in _ORDERS:
            first, second = self.number(left), self.number(right)
            return _ORDERS[type(op)](first, second).astype("boolean").mask(first.isna() | second.isna())
        is_list = isinstance(right, ast.Tuple | ast.List | ast.Set)
        if is_list != isinstance(op, ast.In | ast.NotIn) or isinstance(op, ast.Is | ast.IsNot):
            raise self.error("Write DX == 'AD' for one value, and DX in ('AD', 'MCI') for several.")
        values, never = self.value(left), pd.Series(False, self.table.index, dtype="boolean")
        same = reduce(operator.or_, (self.equal(values, each) for each in getattr(right, "elts", [right])), never)
        return ~same if isinstance(op, ast.NotEq | ast.NotIn) else same

    def equal(self, values: pd.Series, node: ast.expr) -> pd.Series:
        if isinstance(node, ast.Name) and node.id not in self.quoted and not find_column(self.table, node.id):
            node = ast.Constant(node.id)  # the shell took the quotes of DX == 'AD'
        other = self.value(node)
        if pd.api.types.is_numeric_dtype(values) and pd.api.types.is_numeric_dtype(other):
            return (values == other).astype("boolean").mask(values.isna() | other.isna())
        ours, theirs = as_text(values), as_text(other)
        labels = ours.dropna().unique()
        if not case_matters(labels):
            ours, theirs = ours.map(str.casefold, na_action="ignore"), theirs.map(str.casefold, na_action="ignore")
        if isinstance(node, ast.Constant) and len(self.table) > 1 and not (ours == theirs).any():
            raise self.error(f"{values.name} is never {node.value!r}. It has: {some(labels, 10)}.")
        return (ours == theirs).astype("boolean").mask(ours.isna() | theirs.isna())
