"""The raw counts of a PUB: how often each tile gave each outcome in each circuit."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from qiskit.primitives import BitArray

from qiskit_autoqml.hardware.tiling import register_name

# Up to this many bits, outcomes are counted in a table; wider ones are sorted.
_TABLE_BITS = 8


def packed(outcomes: Sequence[int], bits: int) -> np.ndarray:
    """A row of bytes for each outcome, the most significant first, as in Qiskit's ``BitArray``."""
    size = (bits + 7) // 8
    joined = b"".join(outcome.to_bytes(size, "big") for outcome in outcomes)
    return np.frombuffer(joined, np.uint8).reshape(-1, size)


class Counts(NamedTuple):
    """Outcome ``outcomes[i]`` was seen ``counts[i]`` times in run ``runs[i]``.

    ``shape`` is (tiles, circuits, bits a tile), and a run is ``tile * circuits + circuit``.
    """

    shape: tuple[int, int, int]
    runs: np.ndarray
    outcomes: np.ndarray
    counts: np.ndarray

    @classmethod
    def from_sampler(cls, data: Any) -> "Counts":
        """From the ``DataBin`` of a sampler's result."""
        registers = [data[register_name(tile)] for tile in range(len(data))]
        tiles, circuits, _ = shape = len(registers), registers[0].shape[0], registers[0].num_bits
        if not isinstance(registers[0], BitArray):
            # Qiskit Machine Learning's default sampler returns exact probabilities instead of shots.
            exact = [one.get_probabilities(circuit) for one in registers for circuit in range(circuits)]
            return cls._from_mappings(shape, [{int(k, 2): p for k, p in one.items()} for one in exact])
        runs, outcomes, counts = zip(*map(_tally, registers), strict=True)
        numbered = np.concatenate([runs[tile] + tile * circuits for tile in range(tiles)]).astype(np.int32)
        return cls(shape, numbered, np.concatenate(outcomes), np.concatenate(counts).astype(np.int32))

    @classmethod
    def from_backend(cls, by_circuit: list[Mapping[str, int]], tiles: int, bits: int) -> "Counts":
        """From ``Result.get_counts`` of each circuit, whose keys hold every tile's bits, the first last."""
        by_run: list[dict[int, float]] = [{} for _ in range(tiles * len(by_circuit))]
        for circuit, counts in enumerate(by_circuit):
            for key, count in counts.items():
                whole = int(key.replace(" ", ""), 2)
                for tile in range(tiles):
                    own = by_run[tile * len(by_circuit) + circuit]
                    outcome = whole >> tile * bits & 2**bits - 1
                    own[outcome] = own.get(outcome, 0) + count
        return cls._from_mappings((tiles, len(by_circuit), bits), by_run)

    @classmethod
    def _from_mappings(cls, shape: tuple[int, int, int], by_run: list[dict[int, float]]) -> "Counts":
        runs = np.repeat(np.arange(len(by_run), dtype=np.int32), [len(one) for one in by_run])
        outcomes = packed([outcome for one in by_run for outcome in one], shape[2])
        return cls(shape, runs, outcomes, np.array([count for one in by_run for count in one.values()]))

    def get_counts(self, circuit: int, tile: int = 0) -> dict[str, float]:
        """One tile's counts in one circuit, by bit string, as Qiskit gives them."""
        own = self.runs == range(self.shape[0])[tile] * self.shape[1] + range(self.shape[1])[circuit]
        keys = (f"{int.from_bytes(outcome.tobytes()):0{self.shape[2]}b}" for outcome in self.outcomes[own])
        return dict(zip(keys, self.counts[own].tolist(), strict=True))

    def bit(self, index: int) -> np.ndarray:
        return self.outcomes[:, -1 - index // 8] >> index % 8 & 1

    def totals(self, weights: np.ndarray) -> np.ndarray:
        """The sum of ``weights`` over each run's outcomes, of shape (tiles, circuits)."""
        return np.bincount(self.runs, weights, self.shape[0] * self.shape[1]).reshape(self.shape[:2])

    def frequencies(self) -> np.ndarray:
        return self.counts / self.totals(self.counts).ravel()[self.runs]

    def histogram(self) -> np.ndarray:
        """Every outcome's frequency, of shape (tiles, circuits, outcomes)."""
        tiles, circuits, bits = self.shape
        table = np.zeros((tiles * circuits, 2**bits))
        table[self.runs, self.outcomes @ 256 ** np.arange(self.outcomes.shape[1])[::-1]] = self.frequencies()
        return table.reshape(tiles, circuits, -1)


def _tally(shots: BitArray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The circuit, the outcome and the count of each outcome that a register saw."""
    circuits, bits = len(shots.array), shots.num_bits
    if bits <= _TABLE_BITS:
        table = np.bincount((np.arange(circuits)[:, None] << bits | shots.array[..., 0]).ravel())
        seen = np.flatnonzero(table)
        return seen >> bits, (seen & 2**bits - 1).astype(np.uint8)[:, None], table[seen]
    size = shots.array.shape[-1]
    as_words = np.ascontiguousarray(shots.array).view(f"V{size}")[..., 0]
    outcomes, counts = zip(*(np.unique(row, return_counts=True) for row in as_words), strict=True)
    circuit = np.repeat(np.arange(circuits), [len(row) for row in counts])
    return circuit, np.concatenate(outcomes).view(np.uint8).reshape(-1, size), np.concatenate(counts)
