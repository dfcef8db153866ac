"""Transpiling a template onto disjoint sets of qubits, and joining the copies into one circuit."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

from qiskit.circuit import ClassicalRegister, Gate, ParameterVector, QuantumCircuit
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.transpiler import Target, TranspilerError, generate_preset_pass_manager

from qiskit_autoqml.hardware.program import LONE_QUBIT, Template
from qiskit_autoqml.hardware.target import (
    Pair,
    check_instructions,
    disjoint_sites,
    pairs_within,
    stated_error,
)

_STANDARD = get_standard_gate_name_mapping()
_ROUTING_TRIES = 4
# Each instruction's name with the qubits that it works on, or with None for all.
Instructions = tuple[tuple[str, tuple[tuple[int, ...], ...] | None], ...]


class Tile(NamedTuple):
    """A transpiled template. Qubit ``i`` is the device's ``qubits[i]``, and bit ``i`` reads ``read[i]``."""

    circuit: QuantumCircuit
    qubits: tuple[int, ...]
    read: tuple[int, ...]

    @classmethod
    def at(cls, circuit: QuantumCircuit, qubits: tuple[int, ...]) -> "Tile":
        read = {
            circuit.find_bit(step.clbits[0]).index: qubits[circuit.find_bit(step.qubits[0]).index]
            for step in circuit.data
            if step.name == "measure"
        }
        return cls(circuit, qubits, tuple(read[bit] for bit in range(circuit.num_clbits)))


def register_name(tile: int) -> str:
    return f"tile{tile}"


@lru_cache(maxsize=512)
def _transpiled(template: Template, instructions: Instructions | None) -> QuantumCircuit:
    """Most sites of a device have the same shape, and so share one transpilation."""
    circuit = template.to_qiskit()
    if instructions is None:
        return circuit
    target = Target(num_qubits=template.num_qubits)
    for name, places in instructions:
        target.add_instruction(_STANDARD[name], None if places is None else dict.fromkeys(places))
    results = []
    for seed in range(_ROUTING_TRIES):
        try:
            # Higher levels would only merge parameters into expressions, which are slower to bind.
            results.append(generate_preset_pass_manager(1, target=target, seed_transpiler=seed).run(circuit))
        except TranspilerError as error:
            raise ValueError(
                f"The backend's gates ({', '.join(name for name, _ in instructions)}) cannot express "
                "arbitrary rotations. Choose a backend with a universal gate set and measurement."
            ) from error
        if results[-1].num_nonlocal_gates() == len(template.cnots):
            break
    best = min(results, key=QuantumCircuit.num_nonlocal_gates)
    best.global_phase = 0
    return best


class Tiler:
    """Places templates on ``target``, up to ``max_tiles`` copies side by side.

    With no target, circuits stay in RZ, SX and CZ.
    """

    def __init__(self, target: Target | None, max_tiles: int | None) -> None:
        self.target, self.max_tiles = target, max_tiles
        self._sites: dict[int, tuple[tuple[int, ...], ...]] = {}
        self._tiles: dict[Template, list[Tile]] = {}
        self._coupled = target is not None and target.build_coupling_map() is not None

    def capacity(self, size: int) -> int:
        """How many circuits of ``size`` qubits run at once."""
        return len(self._sites_of(size)[: self.max_tiles])

    def tiles(self, template: Template) -> list[Tile]:
        """The template on every site, the most accurate first."""
        if template not in self._tiles:
            tiles = [self._place(template, site) for site in self._sites_of(template.num_qubits)]
            self._tiles[template] = sorted(tiles, key=self._expected_error) if self._coupled else tiles
        return self._tiles[template]

    def lone_tiles(self, qubits: list[int]) -> list[Tile]:
        return [self._place(LONE_QUBIT, (qubit,)) for qubit in qubits]

    def join(self, tiles: list[Tile]) -> QuantumCircuit:
        """One checked circuit with a register for each tile, and the tiles' parameters one after another."""
        width = 1 + max(max(tile.qubits) for tile in tiles)
        circuit = QuantumCircuit(self.target.num_qubits if self.target and self._coupled else width)
        each = tiles[0].circuit.num_parameters
        angles = ParameterVector("angle", each * len(tiles))
        for i, tile in enumerate(tiles):
            register = ClassicalRegister(len(tile.read), register_name(i))
            circuit.add_register(register)
            own = tile.circuit.assign_parameters(angles[i * each : (i + 1) * each])
            circuit.compose(own, tile.qubits, register, inplace=True, copy=False)
        if self.target is not None:
            check_instructions(circuit, self.target)
        return circuit

    def _sites_of(self, size: int) -> tuple[tuple[int, ...], ...]:
        if size not in self._sites:
            sites = disjoint_sites(self.target, size) if self._coupled else None
            if sites is None:
                width = getattr(self.target, "num_qubits", None) or size * (self.max_tiles or 1)
                sites = tuple(tuple(range(i * size, (i + 1) * size)) for i in range(width // size))
                sites = sites[: self.max_tiles]
            if not sites:
                raise ValueError(
                    f"The circuit entangles {size} qubits, and the backend has no {size} working qubits "
                    "that are connected. Use a larger backend or a circuit with smaller clusters."
                )
            self._sites[size] = sites
        return self._sites[size]

    def _place(self, template: Template, site: tuple[int, ...]) -> Tile:
        return Tile.at(_transpiled(template, self._instructions(site)), site)

    def _instructions(self, site: tuple[int, ...]) -> Instructions | None:
        """What the target offers on ``site``, renumbered from 0."""
        target = self.target
        if target is None:
            return None
        names = sorted(name for name in target.operation_names if name in _STANDARD)
        names = [name for name in names if isinstance(_STANDARD[name], Gate) or name == "measure"]
        if not self._coupled:
            return tuple((name, None) for name in names)
        pairs: dict[str, list[Pair]] = pairs_within(target, site) if len(site) > 1 else {}
        # IBM's fractional RZZ takes only some angles.
        pairs = {name: places for name, places in pairs.items() if name != "rzz"} or pairs
        offered: list[Any] = [(name, None) for name in names if _STANDARD[name].num_qubits == 1]
        for name in names:
            if pairs.get(name):
                offered.append((name, tuple(sorted((site.index(a), site.index(b)) for a, b in pairs[name]))))
        return tuple(offered)

    def _expected_error(self, tile: Tile) -> float:
        physical = dict(zip(tile.circuit.qubits, tile.qubits, strict=True))
        return math.fsum(
            stated_error(self.target, step.name, tuple(physical[qubit] for qubit in step.qubits))
            for step in tile.circuit.data
        )
