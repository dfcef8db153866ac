"""Results on standard output; notes and errors on standard error."""

import json
import math
import shlex
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from qiskit_autoqml import Message, Setting

FAILED, MISUSED, OVER_BUDGET, INTERRUPTED, CLOSED_PIPE = 1, 2, 3, 130, 141

# The library's keywords whose options have another name.
OPTION_NAMES = {
    "num_qubits": "qubits",
    "num_layers": "layers",
    "n_jobs": "jobs",
    "random_state": "seed",
    "overwrite": "force",
}


class UsageError(ValueError):
    """Options that do not go together."""


@dataclass(frozen=True)
class Console:
    """``options`` names the command's options, as argparse stores them."""

    quiet: bool
    as_json: bool
    options: frozenset[str]

    def spelt(self, message: str | BaseException) -> str:
        """A note, warning or error, with the settings that it names spelt as this command's options."""
        text = message.args[0] if isinstance(message, BaseException) and len(message.args) == 1 else message
        return text.spelt(self.as_option) if isinstance(text, Message) else str(message)

    def as_option(self, setting: Setting) -> str:
        name = OPTION_NAMES.get(setting.name, setting.name)
        if name not in self.options:
            return str(setting)
        if isinstance(setting.value, list):
            return " ".join(self.as_option(Setting(setting.name, one)) for one in setting.value)
        option = f"--{'no-' * (setting.value is False)}{name.replace('_', '-')}"
        has_value = setting != Setting(setting.name) and not isinstance(setting.value, bool)
        value = "none" if setting.value is None else shlex.quote(str(setting.value))
        return f"{option} {value}" if has_value else option

    def note(self, *messages: str) -> None:
        for message in () if self.quiet else messages:
            print(self.spelt(message), file=sys.stderr, flush=True)

    def error(self, message: str | BaseException) -> None:
        print(f"qiskit-autoqml: error: {self.spelt(message)}", file=sys.stderr)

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
