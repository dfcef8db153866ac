"""Transpiling a template onto disjoint sets of qubits, and joining the copies into one circuit."""

import math
from functools import cached_property, lru_cache
from itertools import permutations
from typing import NamedTuple

from qiskit.circuit import ClassicalRegister, Gate, ParameterVector, QuantumCircuit
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.transpiler import Target, TranspilerError, generate_preset_pass_manager

from qiskit_autoqml.hardware.placement import Graph, Noise, Site, disjoint_sites
from qiskit_autoqml.hardware.program import LONE_QUBIT, Template
from qiskit_autoqml.hardware.target import (
    Durations,
    check_instructions,
    noise_by_part,
    qubits_by_quality,
    ranked_errors,
    usable_graphs,
    working_pairs,
)

_STANDARD = get_standard_gate_name_mapping()
_ROUTING_TRIES = 4
# Each instruction's name with the qubits that it works on, or with None for all.
Instructions = tuple[tuple[str, tuple[tuple[int, ...], ...] | None], ...]


class Timing(NamedTuple):
    """The seconds that a tile's gates take from first to last, and what twirling them would depend on."""

    gates: float
    two_qubit_depth: int
    slowest_two_qubit_gate: float


class Tile(NamedTuple):
    """A transpiled template. Qubit ``i`` is the device's ``qubits[i]``, and bit ``i`` reads ``read[i]``."""

    circuit: QuantumCircuit
    qubits: tuple[int, ...]
    read: tuple[int, ...]
    error: float
    timing: Timing

    @property
    def layout(self) -> list[int]:
        """The device's qubit on which each qubit of the template starts."""
        layout = self.circuit.layout
        return [self.qubits[i] for i in layout.initial_index_layout()] if layout else list(self.qubits)


def register_name(tile: int) -> str:
    return f"tile{tile}"


class _Transpiled(NamedTuple):
    """A circuit with each gate's name and qubits, and the qubit that each bit reads, as plain values."""

    circuit: QuantumCircuit
    gates: list[tuple[str, list[int]]]
    read: list[int]


@lru_cache(maxsize=512)
def _transpiled(template: Template, instructions: Instructions | None) -> _Transpiled:
    """Most sites of a device have the same shape, and so share one transpilation."""
    circuit = template.to_qiskit()
    if instructions is not None and not _is_native(template, dict(instructions)):
        circuit = _routed(circuit, instructions)
    index = {qubit: i for i, qubit in enumerate(circuit.qubits)}
    gates = [(step.name, [index[qubit] for qubit in step.qubits]) for step in circuit.data]
    read = {step.clbits[0]: index[step.qubits[0]] for step in circuit.data if step.name == "measure"}
    return _Transpiled(circuit, gates, [read[bit] for bit in circuit.clbits])


def _is_native(template: Template, offered: dict[str, tuple[tuple[int, ...], ...] | None]) -> bool:
    """Whether the template runs as it is, as it does on Heron and Nighthawk where its shape fits."""
    pairs = offered.get("cz", ())
    return {"rz", "sx", "measure"} <= offered.keys() and (pairs is None or set(template.cnots) <= set(pairs))


def _routed(circuit: QuantumCircuit, instructions: Instructions) -> QuantumCircuit:
    target = Target(num_qubits=circuit.num_qubits)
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
        if results[-1].num_nonlocal_gates() == circuit.num_nonlocal_gates():
            break
    best = min(results, key=QuantumCircuit.num_nonlocal_gates)
    best.global_phase = 0
    return best


class Tiler:
    """Places templates on ``target``, up to ``max_tiles`` copies side by side.

    With no target, circuits stay in RZ, SX and CZ. With ``any_width``, the target's size is no limit.
    """

    def __init__(self, target: Target | None, max_tiles: int | None, *, any_width: bool = False) -> None:
        self.target, self.max_tiles = target, max_tiles
        self._tiles: dict[Template, list[Tile]] = {}
        self._lone: dict[int, Tile] = {}
        self._coupled = target is not None and target.build_coupling_map() is not None
        self._any_width = target is None or (not self._coupled and (any_width or not target.num_qubits))
        self._errors: dict[str, dict[tuple[int, ...], float]] = {}

    @cached_property
    def durations(self) -> Durations:
        return Durations(self.target)

    @cached_property
    def _graphs(self) -> tuple[Graph, ...]:
        return usable_graphs(self.target) if self._coupled else ()

    @cached_property
    def _noise(self) -> Noise:
        return noise_by_part(self.target)

    def capacity(self, template: Template) -> int:
        """How many copies of ``template`` run at once."""
        return len((self._tiles.get(template) or self._sites(template))[: self.max_tiles])

    def tiles(self, template: Template) -> list[Tile]:
        """The template on every site, the most accurate first."""
        if template not in self._tiles:
            tiles = [self._place(template, site) for site in self._sites(template)]
            self._tiles[template] = sorted(tiles, key=lambda tile: tile.error)
        return self._tiles[template]

    def lone_tiles(self, qubits: list[int]) -> list[Tile]:
        self._lone |= {qubit: self._place(LONE_QUBIT, (qubit,)) for qubit in set(qubits) - set(self._lone)}
        return [self._lone[qubit] for qubit in qubits]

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
            check_instructions(circuit, self.target, any_width=self._any_width)
        return circuit

    def _sites(self, template: Template) -> tuple[Site, ...]:
        size = template.num_qubits
        if self._graphs:
            pairs = frozenset((min(cnot), max(cnot)) for cnot in template.cnots)
            sites = disjoint_sites(self._graphs, Graph(frozenset(range(size)), pairs), self._noise)
        else:
            qubits = range(size * (self.max_tiles or 1)) if self._any_width else self._ranked_qubits
            starts = range(0, len(qubits) - size + 1, size)[: self.max_tiles]
            sites = tuple(tuple(qubits[start : start + size]) for start in starts)
        if not sites:
            raise ValueError(
                f"The circuit entangles {size} qubits, and the backend has no {size} working qubits"
                f"{' that are connected' * self._coupled}. Use a larger backend, a circuit with smaller "
                "clusters, or AerSimulator(method='matrix_product_state')."
            )
        return sites

    @cached_property
    def _ranked_qubits(self) -> list[int]:
        return qubits_by_quality(self.target)

    def _place(self, template: Template, site: Site) -> Tile:
        circuit, gates, read = _transpiled(template, self._instructions(site))
        errors, busy_until, depth, slowest = [], [0.0] * len(site), [0] * len(site), 0.0
        for name, wires in gates:
            error, duration = self._error_and_duration(name, *map(site.__getitem__, wires))
            errors.append(error)
            if len(wires) == 2:
                a, b = wires
                busy_until[a] = busy_until[b] = max(busy_until[a], busy_until[b]) + duration
                depth[a] = depth[b] = max(depth[a], depth[b]) + 1
                slowest = max(slowest, duration)
            elif name != "measure":
                busy_until[wires[0]] += duration
        timing = Timing(max(busy_until), max(depth), slowest)
        return Tile(circuit, site, tuple(site[wire] for wire in read), math.fsum(errors), timing)

    def _error_and_duration(self, name: str, *qubits: int) -> tuple[float, float]:
        if name not in self._errors:
            is_listed = self.target is not None and name in self.target
            self._errors[name] = ranked_errors(self.target, name) if is_listed else {}
        return self._errors[name].get(qubits, 0.0), self.durations.of(name, qubits)

    @cached_property
    def _offered(self) -> tuple[Instructions, dict[str, set[tuple[int, ...]]]]:
        """The standard gates that the target offers on any qubits, and those that only some pairs have."""
        assert self.target is not None
        names = sorted(name for name in self.target.operation_names if name in _STANDARD)
        names = [name for name in names if isinstance(_STANDARD[name], Gate) or name == "measure"]
        pairs = working_pairs(self.target) if self._coupled else {}
        anywhere = [name for name in names if not self._coupled or _STANDARD[name].num_qubits == 1]
        # IBM's fractional RZZ takes only some angles.
        coupling = [name for name in names if name in pairs and (name != "rzz" or len(pairs) == 1)]
        return tuple((name, None) for name in anywhere), {name: pairs[name] for name in coupling}

    def _instructions(self, site: Site) -> Instructions | None:
        """What the target offers on ``site``, renumbered from 0."""
        if self.target is None:
            return None
        anywhere, pairs = self._offered
        within = {
            name: tuple((a, b) for a, b in permutations(range(len(site)), 2) if (site[a], site[b]) in working)
            for name, working in pairs.items()
        }
        return anywhere + tuple((name, places) for name, places in within.items() if places)
