"""The options of IBM's samplers that change what is measured or what it costs.

They are read alike from a dict and from a sampler's own options, so no import of IBM's client is needed.
"""

import math
from collections.abc import Mapping
from typing import Any

# IBM's defaults for the settings that refine twirling and dynamical decoupling.
_TWIRLING = {
    "enable_gates": False,
    "enable_measure": False,
    "group": "pauli",
    "strategy": "active-accum",
    "num_randomizations": "auto",
    "shots_per_randomization": "auto",
}
_DECOUPLING = {
    "sequence_type": "XX",
    "extra_slack_distribution": "middle",
    "scheduling_method": "alap",
    "skip_reset_qubits": False,
}


def option(options: Any, path: str, default: Any = None) -> Any:
    """The value at a dotted ``path``, or ``default`` if it is missing, ``None`` or IBM's ``Unset``."""
    for name in path.split("."):
        options = options.get(name) if isinstance(options, Mapping) else getattr(options, name, None)
    return default if options is None or type(options).__name__ == "UnsetType" else options


def is_twirled(options: Any) -> bool:
    return bool(option(options, "twirling.enable_gates") or option(options, "twirling.enable_measure"))


def shots_taken(options: Any, shots: int) -> int:
    """The shots that a circuit really gets: with twirling, randomisations times the shots of each."""
    if not is_twirled(options):
        return shots
    randomisations = option(options, "twirling.num_randomizations", "auto")
    each = option(options, "twirling.shots_per_randomization", "auto")
    if each == "auto":
        each = (
            max(64, math.ceil(shots / 32)) if randomisations == "auto" else math.ceil(shots / randomisations)
        )
    return int(each) * (math.ceil(shots / each) if randomisations == "auto" else int(randomisations))


def physical_options(options: Any, default_rep_delay: float) -> list[tuple[str, Any]]:
    """The options that change the results, where they differ from IBM's defaults.

    Tags, time limits and the like are left out, so changing those does not pay for anything again.
    """
    found: list[tuple[str, Any]] = []
    if is_twirled(options):
        found.append(("twirling", [option(options, f"twirling.{k}", v) for k, v in _TWIRLING.items()]))
    if option(options, "dynamical_decoupling.enable"):
        settings = [option(options, f"dynamical_decoupling.{k}", v) for k, v in _DECOUPLING.items()]
        found.append(("dynamical decoupling", settings))
    defaults = {
        "execution.rep_delay": default_rep_delay,
        "execution.init_qubits": True,
        "experimental": {},
        "run_options": {},
    }
    for path, default in defaults.items():
        if (value := option(options, path, default)) != default:
            found.append((path, sorted(value.items()) if isinstance(value, Mapping) else value))
    return found
