"""Formulas over features, such as ``"x0 * x3"``, evaluated on whole columns or on Qiskit parameters."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from qiskit.circuit import Parameter, ParameterExpression

_FEATURE = re.compile(r"\bx(\d+)\b")
_OPERATIONS: dict[Any, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sign": lambda value: value.sign() if isinstance(value, ParameterExpression) else np.sign(value),
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "exp", "log", "abs", "conj")},
}


def formula_of(expression: ParameterExpression, feature_of: Mapping[Parameter, int]) -> str:
    # Qiskit evaluates one row at a time, and its text is the only public view of the structure.
    return str(expression.subs({p: Parameter(f"x{feature_of[p]}") for p in expression.parameters}))


def features_of(formula: str) -> list[int]:
    return [int(feature) for feature in _FEATURE.findall(formula)]


def renumbered(formula: str, new_number: Callable[[int], int]) -> str:
    return _FEATURE.sub(lambda match: f"x{new_number(int(match[1]))}", formula)


def evaluate(formula: str, features: Any) -> Any:
    """The formula's value where ``xk`` is ``features[k]``, a column or a parameter. No code is run."""
    return _value(_parsed(formula), features)


@lru_cache(maxsize=4096)
def _parsed(formula: str) -> ast.expr:
    try:
        return ast.parse(formula, mode="eval").body
    except SyntaxError as error:
        raise ValueError(f"Cannot evaluate the gate angle {formula}.") from error


def _value(node: ast.expr, features: Any) -> Any:
    match node:
        case ast.Constant(value=int() | float() as value):
            return float(value)
        case ast.Name(id=name) if _FEATURE.fullmatch(name):
            return features[int(name[1:])]
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATIONS:
            return _OPERATIONS[type(sign)](_value(operand, features))
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATIONS:
            return _OPERATIONS[type(sign)](_value(left, features), _value(right, features))
        case ast.Call(func=ast.Name(id=name), args=[argument]) if name in _OPERATIONS:
            return _OPERATIONS[name](_value(argument, features))
    raise ValueError(f"Cannot evaluate the gate angle {ast.unparse(node)}.")
