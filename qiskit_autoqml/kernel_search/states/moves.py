"""The first bases of a search, and how one basis becomes another."""

from itertools import product

import numpy as np

from qiskit_autoqml.circuits.gates import GATES, NONE, RY, RZ
from qiskit_autoqml.kernel_search.states.genome import (
    CS,
    FULL_TURN,
    QUARTER_TURN,
    RATES,
    Basis,
    BasisGate,
    BasisGenome,
)
from qiskit_autoqml.kernel_search.states.observables import tilted_basis, with_string
from qiskit_autoqml.kernel_search.states.screening import Observables

_LONE_STRINGS, _MOST_NESTED = 6, 6


def standard_bases(genome: BasisGenome) -> list[Basis]:
    """The kernels that use no label: the fidelity, and the projected kernel of the states as they are."""
    everything = frozenset(range(genome.num_qubits))
    fidelity = [Basis(C=C) for C in range(0, len(CS), 2)]
    projected = [Basis((), everything, C, rate) for C, rate in product((2, 6, 10), (2, 5, 7))]
    return fidelity * (genome.kernel != "projected") + projected * (genome.kernel != "fidelity")


def screened_bases(genome: BasisGenome, observables: Observables) -> list[Basis]:
    """Bases that show one telling observable, or the first few together."""
    bases = [with_string(Basis(), string, genome.kinds) for string in observables.strings[:_LONE_STRINGS]]
    if {RY, RZ} <= set(genome.kinds):
        bases += [tilted_basis(axes, genome.num_qubits, genome.kinds) for axes in observables.tilted]
    local = [string for string in observables.strings if string.count(0) == len(string) - 1]
    for strings in (observables.strings, local):
        nested = Basis()
        for string in strings:
            if len(nested.measured) < _MOST_NESTED:
                bases.append(nested := with_string(nested, string, genome.kinds))
    return [basis for basis in dict.fromkeys(bases) if basis.measured]


def crossed(first: Basis, second: Basis, rng: np.random.Generator) -> Basis:
    """Both parents' measured qubits, after a start of the first's gates and an end of the second's."""
    if not first.measured or not second.measured:
        return first._replace(C=second.C)
    keeps_all = rng.random() < 0.5
    end = len(first.steps) if keeps_all else rng.integers(len(first.steps) + 1)
    start = 0 if keeps_all else rng.integers(len(second.steps) + 1)
    steps = first.steps[:end] + tuple(step for step in second.steps[start:] if step not in first.steps[:end])
    return first._replace(steps=steps, measured=first.measured | second.measured)


def mutated(basis: Basis, genome: BasisGenome, observables: Observables, rng: np.random.Generator) -> Basis:
    """``basis`` after one random edit, and sometimes more."""
    edit = list(_EDITS)[rng.choice(len(_EDITS), p=list(_EDITS.values()))]
    if genome.kernel == "fidelity" or (not basis.measured and edit is not _add_string):
        edit = _change_C
    basis = edit(basis, genome, observables, rng)
    return mutated(basis, genome, observables, rng) if rng.random() < 0.3 else basis


def _nudged(place: int, count: int, rng: np.random.Generator) -> int:
    return int(np.clip(place + rng.choice([-2, -1, 1, 2]), 0, count - 1))


def _change_C(basis: Basis, _: BasisGenome, __: Observables, rng: np.random.Generator) -> Basis:
    return basis._replace(C=_nudged(basis.C, len(CS), rng))


def _change_rate(basis: Basis, _: BasisGenome, __: Observables, rng: np.random.Generator) -> Basis:
    return basis._replace(rate=_nudged(basis.rate, len(RATES), rng))


def _toggle_qubit(basis: Basis, genome: BasisGenome, _: Observables, rng: np.random.Generator) -> Basis:
    qubit = rng.choice(sorted(basis.measured)) if rng.random() < 0.4 else rng.integers(genome.num_qubits)
    return basis._replace(measured=basis.measured ^ {int(qubit)} or basis.measured)


def _add_string(basis: Basis, genome: BasisGenome, seen: Observables, rng: np.random.Generator) -> Basis:
    rank = min(int(rng.geometric(0.15)), len(seen.strings)) - 1
    return with_string(basis, seen.strings[rank], genome.kinds)


def _add_gate(basis: Basis, genome: BasisGenome, _: Observables, rng: np.random.Generator) -> Basis:
    """A gate on a qubit that is in use, since any other could not change the kernel."""
    width, gate = genome.num_qubits, GATES[kind := int(rng.choice(genome.kinds))]
    qubit = int(rng.choice(sorted(basis.measured.union(*(step.qubits for step in basis.steps)))))
    # A small turn refines the basis, and a quarter turn swaps two axes.
    angle = QUARTER_TURN if rng.random() < 0.4 else round(rng.normal(0, QUARTER_TURN / 4)) % FULL_TURN
    wires = qubit, NONE
    if gate.num_qubits == 2:
        partner = int(qubit + rng.choice([-1, 1]) if rng.random() < 0.6 else rng.integers(width)) % width
        wires = (qubit, partner) if rng.random() < 0.5 else (partner, qubit)
    place = rng.integers(len(basis.steps) + 1)
    added = BasisGate(kind, *wires, angle * bool(gate.axes))
    return basis._replace(steps=(*basis.steps[:place], added, *basis.steps[place:]))


def _remove_gate(basis: Basis, _: BasisGenome, __: Observables, rng: np.random.Generator) -> Basis:
    place = rng.integers(max(1, len(basis.steps)))
    return basis._replace(steps=basis.steps[:place] + basis.steps[place + 1 :])


def _turn_gate(basis: Basis, genome: BasisGenome, seen: Observables, rng: np.random.Generator) -> Basis:
    steps = list(basis.steps)
    if not (turns := [place for place, step in enumerate(steps) if GATES[step.kind].axes]):
        return _add_gate(basis, genome, seen, rng)
    step = steps[place := rng.choice(turns)]
    steps[place] = step._replace(angle=(step.angle + round(rng.normal(0, QUARTER_TURN / 6))) % FULL_TURN)
    return basis._replace(steps=tuple(steps))


_EDITS = {
    _change_C: 0.12,
    _change_rate: 0.12,
    _toggle_qubit: 0.16,
    _add_string: 0.12,
    _add_gate: 0.23,
    _remove_gate: 0.1,
    _turn_gate: 0.15,
}
