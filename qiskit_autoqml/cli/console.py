"""Results on standard output; notes and errors on standard error."""

import json
import math
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

FAILED, MISUSED, OVER_BUDGET, INTERRUPTED, CLOSED_PIPE = 1, 2, 3, 130, 141

# The library's remedies name its keywords. These are the options that set them.
_AS_OPTIONS = {
    r"overwrite=True \(--force\)": "--force",
    r"skip_unreadable=True": "--skip-unreadable",
    r"\bit in (keep|drop|text|missing)\b": r"it in --\1",
    r"\bName the target\b": "With --target, name the target",
    r"\bday_first=(True|False)": lambda match: f"--{'no-' * (match[1] == 'False')}day-first",
    r"\bheader=(True|False)": lambda match: f"--{'no-' * (match[1] == 'False')}header",
    r"(?<!\S)(budget|size|separator|decimal|encoding|sheet|device|reducer|target)=": r"--\1 ",
    r"\bnum_(qubits|layers)=": r"--\1 ",
    r"\bnum_(qubits|layers)\b": r"--\1",
    r",? or read (images|the file as a table) with load_\w+\.": ".",
    r"\bmax_cluster=": "--max-cluster ",
    r"\bn_jobs\b": "--jobs",
    r"\brandom_state\b": "--seed",
}


class UsageError(ValueError):
    """Options that do not go together."""


def in_option_terms(message: str) -> str:
    """A message of the library's, with its keyword arguments spelt as options."""
    for pattern, option in _AS_OPTIONS.items():
        message = re.sub(pattern, option, message)  # type: ignore[call-overload]
    return message


@dataclass(frozen=True)
class Console:
    quiet: bool
    as_json: bool

    def note(self, *messages: str) -> None:
        for message in () if self.quiet else messages:
            print(in_option_terms(message), file=sys.stderr, flush=True)

    def error(self, message: str) -> None:
        print(f"qiskit-autoqml: error: {in_option_terms(message)}", file=sys.stderr)

    def result(self, fields: dict[str, Any], paragraphs: Iterable[str]) -> None:
        """Print ``fields`` as JSON if that was asked for, or else the ``paragraphs``."""
        print(json.dumps(_plain(fields), indent=2) if self.as_json else "\n\n".join(paragraphs), flush=True)


def _plain(value: Any) -> Any:
    """``value`` without NumPy's types, and without NaN, which JSON does not have."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
