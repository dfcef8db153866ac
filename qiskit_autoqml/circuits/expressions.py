"""Qiskit parameter expressions, evaluated on whole columns at once."""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from qiskit.circuit import Parameter, ParameterExpression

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
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "exp", "log", "abs", "sign", "conj")},
}


def parse(expression: ParameterExpression, column_of: Mapping[Parameter, int]) -> ast.expr:
    """The expression as a syntax tree in which the name ``c7`` stands for column 7."""
    # Qiskit evaluates one row at a time, and its text is the only public view of the structure.
    renamed = expression.subs({p: Parameter(f"c{column_of[p]}") for p in expression.parameters})
    return ast.parse(str(renamed), mode="eval").body


def evaluate(node: ast.expr, X: np.ndarray) -> Any:
    """The value of a parsed expression for each row of ``X``."""
    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name):
            return X[:, int(name[1:])]
        case ast.UnaryOp(op=sign, operand=operand):
            return _OPERATIONS[type(sign)](evaluate(operand, X))
        case ast.BinOp(left=left, op=sign, right=right):
            return _OPERATIONS[type(sign)](evaluate(left, X), evaluate(right, X))
        case ast.Call(func=ast.Name(id=name), args=[argument]):
            return _OPERATIONS[name](evaluate(argument, X))
    raise ValueError(f"Cannot evaluate the gate angle {ast.unparse(node)}.")
