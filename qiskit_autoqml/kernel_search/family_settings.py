"""From a kernel estimator's settings to the families of circuits that its search may use."""

from typing import Any

import numpy as np
from qiskit.transpiler import TranspilerError

from qiskit_autoqml.circuits.circuit import KIND, PARTNER, QUBIT, Circuit
from qiskit_autoqml.circuits.gate_sets import GateSet
from qiskit_autoqml.circuits.gates import NONE
from qiskit_autoqml.circuits.simplify import PROJECTED, kernel_index
from qiskit_autoqml.engine.wide.choice import NARROW
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.kernel_search.family import Families, Family
from qiskit_autoqml.kernel_search.layouts.family import LayoutFamily
from qiskit_autoqml.kernel_search.layouts.genome import LayoutGenome
from qiskit_autoqml.kernel_search.maps import given, library
from qiskit_autoqml.kernel_search.maps.family import CouplerFamily, GivenFamily, LibraryFamily
from qiskit_autoqml.kernel_search.maps.genome import Base, MapGenome, quickest
from qiskit_autoqml.kernel_search.terms import TermFamily
from qiskit_autoqml.support.messages import Message, Setting
from qiskit_autoqml.term_maps.space import TermSpace

FAMILIES = ("layouts", "terms", "library", "couplers")
# Aer's statevector method runs this width comfortably.
DEFAULT_MAX_QUBITS = 20
DEFAULT_CLUSTER, _DEFAULT_LAYERS = 4, 6
# With too many columns for an entangled library map, it takes this many principal components.
_LIBRARY_COMPONENTS = 4


class NoCircuitError(ValueError):
    """The limits leave no circuit in any of the families asked for."""


def check_families(families: Any, has_given: bool) -> None:
    if families is not None and (isinstance(families, str) or not set(families) <= set(FAMILIES)):
        raise ValueError(Message(Setting("families"), f" must list some of {FAMILIES}; got {families!r}."))
    if families is not None and not len(families) and not has_given:
        raise ValueError(
            Message(Setting("families"), " may be empty only with ", Setting("initial_circuits"), ".")
        )


def narrow_cluster(settings: Any) -> int:
    """The most qubits that layouts and term maps entangle. A limit for wide maps is not meant for them."""
    has_wide_maps = settings.design_for is not None or bool(given.listed(settings.initial_circuits))
    most = settings.max_cluster or DEFAULT_CLUSTER
    return DEFAULT_CLUSTER if has_wide_maps and most > NARROW else most


def families_for(settings: Any, features: FeatureExtractor, pool: np.ndarray, gate_set: GateSet) -> Families:
    wanted = FAMILIES if settings.families is None else settings.families
    qubits = settings.num_qubits or DEFAULT_MAX_QUBITS
    members: list[Family] = []
    if "layouts" in wanted:
        members.append(LayoutFamily(_layout_genome(settings, features, gate_set)))
    if "terms" in wanted:
        width = min(qubits, narrow_cluster(settings))
        members.append(TermFamily(TermSpace.over(features, pool, gate_set.kinds, width, settings.num_layers)))
    if "library" in wanted:
        members += _library(settings, features, gate_set, qubits)
    if "couplers" in wanted and (settings.design_for is not None or settings.families is not None):
        members += _couplers(settings, features, gate_set, qubits)
    if originals := given.listed(settings.initial_circuits):
        members.append(_given(settings, features, gate_set, originals))
    if not members:
        raise NoCircuitError(
            Message(
                "No map of these families fits these limits. Add another of the ", Setting("families"), "."
            )
        )
    return Families(members)


def _layout_genome(settings: Any, features: FeatureExtractor, gate_set: GateSet) -> LayoutGenome:
    dimensions = features.num_columns or len(features.spreads)
    return LayoutGenome(
        settings.num_qubits or min(DEFAULT_MAX_QUBITS, 6 * dimensions),
        settings.num_layers or _DEFAULT_LAYERS,
        narrow_cluster(settings),
        features.num_columns,
        features.spreads,
        kernel_index(settings.kernel),
        tuple(gate_set.substitutes),
        features.learned,
    )


def _library(settings: Any, features: FeatureExtractor, gate_set: GateSet, qubits: int) -> list[Family]:
    # On a backend, wider clusters go by pairs of rows, at many times the cost.
    usual = library.MAX_ENTANGLED if settings.backend is None else DEFAULT_CLUSTER
    widest = min(qubits, settings.max_cluster or usual, library.MAX_ENTANGLED)
    columns, components = np.split(np.arange(len(features.spreads)), [features.num_columns])

    def fitting(maps: list[Circuit]) -> list[Circuit]:
        return [circuit for circuit in maps if _fits(circuit, gate_set, settings.num_layers)]

    def whole(indices: np.ndarray, most: int, otherwise: np.ndarray) -> list[int]:
        return (indices if 0 < len(indices) <= most else otherwise[:most]).tolist()

    raw, none = features.raw_features, components[:0]
    stock = fitting(library.library_maps(whole(raw, qubits, none), whole(raw, widest, none)))
    entangled = whole(columns, widest, components[:_LIBRARY_COMPONENTS])
    scaled = fitting(library.library_maps(whole(columns, qubits, components), entangled))
    genome = MapGenome(list(map(Base, stock + scaled)), gate_set.kinds, kernel_index(settings.kernel))
    return [LibraryFamily(genome, len(stock))] if genome.bases else []


def _couplers(settings: Any, features: FeatureExtractor, gate_set: GateSet, qubits: int) -> list[Family]:
    from qiskit_autoqml.kernel_search.maps.couplers import coupler_maps

    if settings.design_for is None:
        raise ValueError(Message("The family 'couplers' needs a device. Pass ", Setting("design_for"), "."))
    kernel_kind, qubits = kernel_index(settings.kernel), min(qubits, settings.design_for.target.num_qubits)
    columns, components = np.split(np.arange(len(features.spreads)), [features.num_columns])
    inputs = columns if 0 < len(columns) <= qubits or not len(components) else components
    # A device measures the projected kernel row by row at any width, and others only on small clusters.
    most_entangled = settings.max_cluster or (qubits if kernel_kind == PROJECTED else DEFAULT_CLUSTER)
    maps = coupler_maps(settings.design_for, inputs[:qubits].tolist(), most_entangled)
    bases: list[Base] = []
    for circuit in maps:
        options = Base.with_spare_layer(circuit), Base(circuit)
        bases += [base for base in options if _fits(base.circuit, gate_set, settings.num_layers)][:1]
    genome = MapGenome(quickest(bases, kernel_kind), gate_set.kinds, kernel_kind, _tunes_gamma(settings))
    return [CouplerFamily(genome)] if genome.bases else []


def _tunes_gamma(settings: Any) -> bool:
    """On a backend, each gamma would be measured as another circuit."""
    return settings.kernel == "projected" and settings.backend is None


def _fits(circuit: Circuit, gate_set: GateSet, layers: int | None) -> bool:
    wires = circuit.gates[:, QUBIT : PARTNER + 1]
    is_shallow = layers is None or np.bincount(wires[wires != NONE]).max() <= layers
    return is_shallow and set(circuit.gates[:, KIND].tolist()) <= gate_set.kinds


def _given(settings: Any, features: FeatureExtractor, gate_set: GateSet, originals: list[Any]) -> Family:
    kernel_kind, bases = kernel_index(settings.kernel), []
    for index, original in enumerate(originals):
        which = Message(f"Circuit {index} of ", Setting("initial_circuits"))
        circuit = given.over_features(original, features.raw_features, kernel_kind)
        if circuit.num_qubits > (settings.num_qubits or circuit.num_qubits):
            phase = " and one for the phase that the overlap sees" * (
                circuit.num_qubits > original.num_qubits
            )
            limit = Setting("num_qubits", settings.num_qubits)
            raise ValueError(
                Message(which, f" has {original.num_qubits} qubits{phase}, more than ", limit, ".")
            )
        try:
            gate_set.written(circuit.to_qiskit())
        except TranspilerError as error:
            gates = Setting("gates", settings.gates)
            raise ValueError(Message(which, " cannot be written with ", gates, ".")) from error
        bases.append(Base(circuit))
    genome = MapGenome(bases, gate_set.kinds, kernel_kind, _tunes_gamma(settings))
    return GivenFamily(genome, [c.copy() for c in originals])
