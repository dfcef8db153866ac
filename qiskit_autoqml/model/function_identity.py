"""Telling functions apart, which their names do not: every lambda has the same one."""

import inspect
import sysconfig
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from qiskit_autoqml.model.inputs import TrainingData
from qiskit_autoqml.model.scoring import decision_values, score_outputs

# The made-up predictions run from nearly perfect to nearly random.
_TRIAL_NOISES = (0.2, 0.4, 0.6, 1.0, 3.0)
_TRIAL_ROWS = 300
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
# How many objects deep to follow what a function refers to.
_DEPTH = 8


def trial_scores(scorer: Any, data: TrainingData) -> list[str]:
    """What ``scorer`` gives some made-up predictions.

    A search sees nothing of a scorer but such scores. Unlike its code, they do not change with Python's
    version or with a counter that it keeps, and they do change with a file that it reads.
    """
    # NumPy promises to keep this generator's stream.
    rng, scores = np.random.RandomState(0), []
    for noise in _TRIAL_NOISES:
        # Each class, and an uneven sample, so that balanced scores differ from plain ones.
        firsts = np.unique(data.strata, return_index=True)[1]
        rows = np.r_[firsts, rng.randint(len(data.y), size=_TRIAL_ROWS)]
        truth = y = data.y[rows]
        if data.classes is None:
            outputs = {"predict": (y + rng.normal(0, noise * y.std(), len(y))).clip(y.min(), y.max())}
        else:
            margins = (y[:, None] == range(len(data.classes))) - 0.5
            margins += rng.normal(0, noise, margins.shape)
            truth, outputs = data.classes[y], {"predict": data.classes[margins.argmax(axis=1)]}
            outputs |= {
                "decision_function": decision_values(margins),
                "predict_proba": softmax(4 * margins, 1),
            }
        options = {"sample_weight": data.weights[rows]} if np.ptp(data.weights) else {}
        # If a scorer cannot take these values, the search will show whether it can take real ones.
        with warnings.catch_warnings(action="ignore"), suppress(ArithmeticError, LookupError, ValueError):
            scores.append(f"{score_outputs(scorer, outputs, data.classes, truth, **options):.9g}")
    return scores


def functions_in(setting: Any) -> Iterator[Any]:
    """The functions in a setting, such as a reducer, at any depth."""
    if hasattr(setting, "get_params") and not inspect.isclass(setting):
        setting = setting.get_params(deep=False)
    if isinstance(setting, dict | list | tuple):
        for item in setting.values() if isinstance(setting, dict) else setting:
            yield from functions_in(item)
    elif callable(setting):
        yield setting


def definition(value: Any, depth: int = _DEPTH) -> Any:
    """Plain values that describe a function's code and what it refers to. A library's goes by its name."""
    if value is None or isinstance(value, int | float | complex | str | bytes | range | np.generic):
        return repr(value)
    if isinstance(value, np.ndarray | pd.Series | pd.DataFrame):
        return pd.util.hash_array(np.ravel(value)).tobytes()
    inner = partial(definition, depth=depth - 1)
    match value:
        case _ if not depth:
            return None
        case set() | frozenset():
            return sorted(map(inner, value), key=repr)
        case list() | tuple():
            return list(map(inner, value))
        case dict():
            return [(inner(key), inner(item)) for key, item in value.items()]
        case partial():
            return inner([value.func, value.args, value.keywords])
        case MethodType():
            return inner([value.__func__, value.__self__])
        case CodeType():
            return value.co_code, value.co_names, inner(value.co_consts)
        case _ if hasattr(value, "__wrapped__"):
            return inner(value.__wrapped__)
        case FunctionType() if not value.__code__.co_filename.startswith((*_INSTALLED, "<frozen")):
            read = [value.__globals__.get(name) for name in _names(value.__code__)]
            enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
            return list(
                map(inner, [value.__code__, value.__defaults__, value.__kwdefaults__, *enclosed, *read])
            )
        case _ if hasattr(value, "__name__"):
            return value.__name__
        case _ if callable(value):
            return inner([type(value).__name__, type(value).__call__, getattr(value, "__dict__", None)])
    # Private attributes are often caches, which the search itself would change.
    public = {name: item for name, item in getattr(value, "__dict__", {}).items() if name[0] != "_"}
    return type(value).__name__, inner(public)


def _names(code: CodeType) -> list[str]:
    nested = [name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names(inner)]
    return [*code.co_names, *nested]
