"""Bit strings as unsigned integer fields, most significant bit first. A field has at most 15 bits."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np


@dataclass(frozen=True)
class BitLayout:
    """A header, then ``num_genes`` genes. ``header_bits`` and ``gene_bits`` are their fields' widths."""

    header_bits: tuple[int, ...]
    gene_bits: tuple[int, ...]
    num_genes: int

    @cached_property
    def boundaries(self) -> np.ndarray:
        """The bit positions at which a header field or a gene ends."""
        return np.cumsum([*self.header_bits, *[sum(self.gene_bits)] * self.num_genes], dtype=np.int32)

    def unpack(self, bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The headers (genomes, fields) and the genes (genomes, genes, fields)."""
        head, rest = bits[:, : sum(self.header_bits)], bits[:, sum(self.header_bits) :]
        genes = _to_integers(rest.reshape(-1, sum(self.gene_bits)), self.gene_bits)
        return _to_integers(head, self.header_bits), genes.reshape(-1, self.num_genes, len(self.gene_bits))

    def pack(self, headers: np.ndarray, genes: np.ndarray) -> np.ndarray:
        """The inverse of :meth:`unpack`. A value outside its field's range becomes the nearest within."""
        rest = _to_bits(genes, self.gene_bits).reshape(-1, self.num_genes * sum(self.gene_bits))
        return np.hstack([_to_bits(headers, self.header_bits), rest])


@cache
def _places(widths: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """For each bit, its field and its place in it."""
    return np.repeat(range(len(widths)), widths), np.concatenate([np.arange(width)[::-1] for width in widths])


def _to_integers(bits: np.ndarray, widths: tuple[int, ...]) -> np.ndarray:
    fields, places = _places(widths)
    values = (fields[:, None] == np.arange(len(widths))) << places[:, None]
    return (bits.astype(np.float32) @ values.astype(np.float32)).astype(np.int16)


def _to_bits(integers: np.ndarray, widths: tuple[int, ...]) -> np.ndarray:
    fields, places = _places(widths)
    held = integers.clip(0, (1 << np.array(widths)) - 1).astype(np.int16)
    return held.take(fields, axis=-1) & (1 << places).astype(np.int16) != 0
