"""Running tiled circuits on this machine, one tile at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from qiskit.circuit import ClassicalRegister, QuantumCircuit
from qiskit.primitives import BitArray, DataBin, PrimitiveResult, SamplerPubResult
from qiskit_aer import AerError, AerSimulator
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

from qiskit_autoqml.hardware import noisy_tile
from qiskit_autoqml.hardware.backend_kinds import is_aer
from qiskit_autoqml.hardware.counts import packed
from qiskit_autoqml.support.memory import require_memory

# Up to this width, noiseless tiles too are quicker in NumPy than on Aer.
_MAX_IDEAL_QUBITS = 3
_MAX_DENSE_BITS = 12
# Wider tiles run as matrix product states if few gates cross any cut: each may double the bond dimension.
_MAX_STATEVECTOR_QUBITS, _MAX_CROSSING_GATES = 20, 16
# These methods have no exact probabilities to give.
_SAMPLING_METHODS = ("extended_stabilizer", "stabilizer", "unitary", "superop")
# A tile's circuit, the device's number for each of its qubits, and its rows of parameter values.
Piece = tuple[QuantumCircuit, list[int], np.ndarray]


def _cutter(whole: QuantumCircuit, values: np.ndarray) -> Callable[..., tuple[QuantumCircuit, np.ndarray]]:
    """A function that makes a circuit of some of ``whole``'s steps, and picks its columns of ``values``."""
    column = {parameter: i for i, parameter in enumerate(whole.parameters)}

    def cut(qubits: list[int], register: ClassicalRegister, steps: list) -> tuple[QuantumCircuit, np.ndarray]:
        part = QuantumCircuit([whole.qubits[qubit] for qubit in qubits], register)
        for step in steps:
            part.append(step, copy=False)
        return part, values[:, [column[parameter] for parameter in part.parameters]]

    return cut


def split_tiles(circuit: QuantumCircuit, values: np.ndarray, *, renumber: bool) -> Iterator[Piece]:
    """One piece for each tile of a circuit from ``Tiler.join``, which lists the tiles one after another."""
    index = {qubit: i for i, qubit in enumerate(circuit.qubits)}
    steps, cut = iter(circuit.data), _cutter(circuit, values)
    for register in circuit.cregs:
        own, unread = [], len(register)
        while unread:
            own.append(next(steps))
            unread -= own[-1].name == "measure"
        physical = sorted({index[qubit] for step in own for qubit in step.qubits})
        if not renumber:
            physical = list(range(physical[-1] + 1))
        piece, own_values = cut(physical, register, own)
        yield piece, physical, own_values


def _couplings(circuit: QuantumCircuit) -> np.ndarray:
    """The qubits of each two-qubit gate, of shape (2, gates)."""
    pairs = [qubits for qubits in noisy_tile.wiring_of(circuit)[0] if len(qubits) == 2]
    return np.array(pairs, int).reshape(-1, 2).T


def _coupling_graph(circuit: QuantumCircuit) -> csr_array:
    ends = _couplings(circuit)
    return csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(circuit.num_qubits,) * 2)


def _along_a_line(circuit: QuantumCircuit) -> QuantumCircuit:
    """The circuit with coupled qubits close together, as a matrix product state needs."""
    order = reverse_cuthill_mckee(_coupling_graph(circuit))
    line = QuantumCircuit([circuit.qubits[qubit] for qubit in order], *circuit.cregs)
    return line.compose(circuit, circuit.qubits)


def _unjoined_parts(piece: Piece) -> Iterator[tuple[Piece, list[int]]]:
    """The measured parts of a piece that no gate joins, each with the piece's bits that it gives.

    Coupled qubits come close together in a part, as a matrix product state needs.
    """
    circuit, physical, values = piece
    index = {qubit: i for i, qubit in enumerate(circuit.qubits)}
    couplings, cut = _coupling_graph(circuit), _cutter(circuit, values)
    order, (count, part_of) = reverse_cuthill_mckee(couplings), connected_components(couplings, False)
    for number in range(count):
        qubits = [i for i in order if part_of[i] == number]
        own = [step for step in circuit.data if part_of[index[step.qubits[0]]] == number]
        if bits := sorted(circuit.find_bit(clbit).index for step in own for clbit in step.clbits):
            part, own_values = cut(qubits, ClassicalRegister(bits=[circuit.clbits[i] for i in bits]), own)
            yield (part, [physical[qubit] for qubit in qubits], own_values), bits


class TileSimulator:
    """Samples the circuits that a device would get, whose full width no simulator could hold.

    An Aer backend runs the tiles itself, with its own options. A fake backend's tiles get the noise of
    their physical qubits. With no backend there is no noise.
    """

    def __init__(self, backend: Any, seed: int | None) -> None:
        self.backend = backend
        self._random = np.random.default_rng(seed)
        self._noise = noisy_tile.DeviceNoise(None if backend is None or is_aer(backend) else backend.target)

    def sample(
        self, pubs: list[tuple[QuantumCircuit, np.ndarray]], shots: int, *, marginals_only: bool = False
    ) -> PrimitiveResult:
        """With ``marginals_only``, the bits of a wide tile are each right, but not correlated."""
        aer = is_aer(self.backend)
        pieces = [piece for pub in pubs for piece in split_tiles(*pub, renumber=not aer)]
        if aer:
            arrays = iter(self._on_aer(self.backend, pieces, shots))
        else:
            arrays = (self._on_own(piece, shots, marginals_only) for piece in pieces)
        bins = [
            DataBin(**{register.name: next(arrays) for register in circuit.cregs}, shape=(len(values),))
            for circuit, values in pubs
        ]
        return PrimitiveResult([SamplerPubResult(data) for data in bins])

    def _on_own(self, piece: Piece, shots: int, marginals_only: bool) -> BitArray:
        circuit, physical, values = piece
        if len(physical) <= _MAX_IDEAL_QUBITS:
            return self._connected(piece, shots)
        is_wide = len(physical) > noisy_tile.MAX_QUBITS and noisy_tile.is_supported(circuit)
        if marginals_only and is_wide and (ones := self._noise.marginals(*piece)) is not None:
            draws = (self._random.random((shots, len(row))) < row for row in ones)
            as_bytes = [np.packbits(bits, axis=1, bitorder="little")[:, ::-1] for bits in draws]
            return BitArray(np.array(as_bytes), circuit.num_clbits)
        parts = list(_unjoined_parts(piece))
        if len(parts) == 1:
            return self._connected(parts[0][0], shots)
        found = np.empty((len(values), shots, circuit.num_clbits), bool)
        for part, bits in parts:
            # Each part's shots come sorted, which would correlate the parts.
            own = self._connected(part, shots).to_bool_array("little")
            found[..., bits] = own[:, self._random.permutation(shots)]
        return BitArray.from_bool_array(found, "little")

    def _connected(self, piece: Piece, shots: int) -> BitArray:
        circuit, physical, _ = piece
        limit = _MAX_IDEAL_QUBITS if self.backend is None else noisy_tile.MAX_QUBITS
        if noisy_tile.is_supported(circuit):
            if len(physical) <= limit:
                return self._draw(self._noise.probabilities(*piece), shots)
            if (
                self.backend is not None
                and (bits := self._noise.shots(*piece, shots, self._random)) is not None
            ):
                return BitArray.from_bool_array(bits, "little")
        ends = np.sort(_couplings(circuit), axis=0)
        crossing = max(np.sum((ends[0] <= cut) & (cut < ends[1])) for cut in range(len(physical)))
        is_mps = len(physical) > _MAX_STATEVECTOR_QUBITS and crossing <= _MAX_CROSSING_GATES
        simulator = AerSimulator(noise_model=self._noise.aer_model(circuit, physical, as_mixture=is_mps))
        if is_mps:
            simulator.set_options(method="matrix_product_state")
        else:
            require_memory(
                16 * 2.0 ** len(physical),
                f"Simulating {len(physical)} deeply entangled qubits",
                "Use fewer layers or smaller clusters, or AerSimulator(method='matrix_product_state').",
            )
        return self._on_aer(simulator, [piece], shots)[0]

    def _draw(self, probabilities: np.ndarray, shots: int) -> BitArray:
        rows, outcomes = probabilities.shape
        probabilities = np.maximum(probabilities, 0)
        counts = self._random.multinomial(shots, probabilities / probabilities.sum(axis=1, keepdims=True))
        bits = outcomes.bit_length() - 1
        table = np.tile(packed(list(range(outcomes)), bits), (rows, 1))
        return BitArray(np.repeat(table, counts.ravel(), axis=0).reshape(rows, shots, -1), bits)

    def _on_aer(self, backend: Any, pieces: list[Piece], shots: int) -> list[BitArray]:
        noise = backend.options.get("noise_model")
        # Noise that names qubits ties each to its number.
        if backend.options.get("method") == "matrix_product_state" and not (noise and noise.noise_qubits):
            pieces = [(_along_a_line(circuit), physical, values) for circuit, physical, values in pieces]
        # Without noise, drawing from Aer's probabilities is several times as fast as its own sampling.
        exact = (
            (noise is None or noise.is_ideal())
            and backend.options.get("method") not in _SAMPLING_METHODS
            and all(circuit.num_clbits <= _MAX_DENSE_BITS for circuit, _, _ in pieces)
        )
        result = backend.run(
            [_saving_probabilities(circuit) if exact else circuit for circuit, _, _ in pieces],
            parameter_binds=[dict(zip(c.parameters, values.T, strict=True)) for c, _, values in pieces],
            shots=1 if exact else shots,
            seed_simulator=int(self._random.integers(2**31)),
            # With this on, Aer rounds every row's angles to Clifford ones if the first row's are so.
            runtime_parameter_bind_enable=False,
        ).result()
        if not result.success:
            raise AerError(f"The simulation failed: {result.status}")
        runs, arrays = iter(result.results), []
        for circuit, _, values in pieces:
            data = [next(runs).data for _ in values]
            if exact:
                arrays.append(self._draw(np.array([row.probabilities for row in data]), shots))
                continue
            bits = circuit.num_clbits
            outcomes = packed([int(code, 16) for row in data for code in row.counts], bits)
            repeated = np.repeat(outcomes, [count for row in data for count in row.counts.values()], axis=0)
            arrays.append(BitArray(repeated.reshape(len(values), shots, -1), bits))
        return arrays


def _saving_probabilities(circuit: QuantumCircuit) -> QuantumCircuit:
    result, read = circuit.copy_empty_like(), {}
    for step in circuit.data:
        if step.name == "measure":
            read[step.clbits[0]] = step.qubits[0]
        else:
            result.append(step, copy=False)
    result.save_probabilities([read[bit] for bit in circuit.clbits])
    return result
