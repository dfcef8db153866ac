"""``initial_circuits``, ``gates``, ``cost`` and Qiskit's library maps."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pymoo.algorithms.moo.sms import SMSEMOA
from qiskit import transpile
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.circuit.library import pauli_feature_map, z_feature_map, zz_feature_map
from qiskit.quantum_info import random_clifford
from qiskit.transpiler import CouplingMap
from qiskit_aer import AerSimulator
from qiskit_machine_learning.algorithms import QSVC
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.preprocessing import MinMaxScaler

from qiskit_autoqml import AutoQSVC, load_model, plot_pareto_front, save_model
from qiskit_autoqml.circuits.gate_sets import GateSet
from qiskit_autoqml.kernel_search.maps.library import pauli_map

IRIS = load_iris(return_X_y=True)


def whole_front(model):
    return [model.select(row).feature_map_ for row in model.pareto_front_.index]


@pytest.mark.parametrize("paulis", [["Z"], ["Z", "ZZ"], ["Z", "YY"], ["X", "Y", "ZZ"]])
@pytest.mark.parametrize("entanglement", ["full", "linear"])
def test_library_maps_are_qiskits(paulis, entanglement, qiskit_kernel):
    X = np.random.default_rng(0).uniform(0, 6, (4, 3))
    ours = pauli_map(range(3), paulis, entanglement == "linear").to_qiskit()
    theirs = pauli_feature_map(3, paulis=paulis, entanglement=entanglement)
    np.testing.assert_allclose(qiskit_kernel(ours, X, X), qiskit_kernel(theirs, X, X), atol=1e-10)


def test_the_first_population_has_the_zz_map(labelled_by):
    X, y = labelled_by(zz_feature_map(3), [0, 1, 2], 3, 300)
    model = AutoQSVC(generations=1, random_state=0).fit(X[:200], y[:200])
    assert model.pareto_front_["origin"][model.chosen_] == "library"
    assert model.score(X[200:], y[200:]) > 0.95


def test_a_given_map_stands_on_the_front_and_is_pruned(labelled_by, tmp_path):
    X, y = labelled_by(zz_feature_map(2), [1, 3], 5, 250)
    own = zz_feature_map(5)
    model = AutoQSVC(initial_circuits=[own], families=[], generations=5, random_state=0).fit(X[:150], y[:150])
    assert model.score(X[150:], y[150:]) > 0.95
    assert model.pareto_front_["cx"][model.chosen_] <= 4

    save_model(model, tmp_path / "model.aqml")
    (row,) = model.pareto_front_.query("origin == 'given'").itertuples()
    given = load_model(tmp_path / "model.aqml").select(row.Index)
    assert given.feature_map_ == own
    assert (row.gates, row.depth, row.cx) == (own.size(), own.depth(), own.num_nonlocal_gates())
    far = 3 * X[150:170]
    np.testing.assert_array_equal(given.encode(far), far)
    stock = QSVC(quantum_kernel=FidelityStatevectorKernel(feature_map=own), C=row.C).fit(X[:150], y[:150])
    np.testing.assert_allclose(given.decision_function(far), stock.decision_function(far), atol=1e-3)


def test_a_given_map_reads_a_reducers_outputs():
    model = AutoQSVC(
        initial_circuits=zz_feature_map(2), reducer=PCA(2), families=[], generations=3, random_state=0
    )
    front = model.fit(pd.DataFrame(IRIS[0]), IRIS[1]).pareto_front_
    assert front["search_loss"][model.chosen_] < front.query("origin == 'given'")["search_loss"].item()


@pytest.mark.parametrize(
    "gates", [["ry", "cz"], ["rz", "sx", "x", "cz", "measure"], ["rx"], ["h", "p", "cx"]]
)
def test_every_circuit_keeps_to_the_gates(gates):
    model = AutoQSVC(gates=gates, generations=4, random_state=0).fit(*IRIS)
    assert {name for circuit in whole_front(model) for name in circuit.count_ops()} <= set(gates)
    assert model.score(*IRIS) > 0.93


def test_gates_take_a_backends_operations():
    assert GateSet.of(["cz", "if_else", "measure", "measure_2", "rz", "sx"]).names == ("cz", "rz", "sx")
    assert GateSet.of(AerSimulator().operation_names).kinds == GateSet().kinds


def test_random_search_edits_a_given_map():
    settings = {"initial_circuits": zz_feature_map(4), "families": [], "generations": 4, "random_state": 0}
    assert "random" in set(AutoQSVC(algorithm="random", **settings).fit(*IRIS).pareto_front_["origin"])


def test_a_given_map_is_rewritten_in_the_gates(qiskit_kernel):
    gates, own = ["rz", "sx", "cz"], zz_feature_map(4)
    model = AutoQSVC(initial_circuits=[own], gates=gates, families=[], generations=2, random_state=0).fit(
        *IRIS
    )
    assert {name for circuit in whole_front(model) for name in circuit.count_ops()} <= set(gates)
    given, rows = model.select(model.pareto_front_.query("origin == 'given'").index[0]), IRIS[0][:3]
    np.testing.assert_allclose(qiskit_kernel(given.feature_map_, rows, rows), qiskit_kernel(own, rows, rows))


def routed_depth(circuit):
    line = CouplingMap.from_line(max(2, circuit.num_qubits))
    return transpile(circuit, coupling_map=line, basis_gates=["rz", "sx", "cz"], seed_transpiler=0).depth()


@pytest.mark.parametrize(
    ("cost", "measure"),
    [
        ("depth", QuantumCircuit.depth),
        ("two_qubit_gates", QuantumCircuit.num_nonlocal_gates),
        (routed_depth,) * 2,
    ],
)
def test_the_cost_is_that_of_the_circuit(cost, measure):
    settings = {"initial_circuits": [zz_feature_map(4)], "generations": 2, "population": 8, "children": 8}
    model = AutoQSVC(cost=cost, random_state=0, **settings).fit(*IRIS)
    assert model.pareto_front_["cost"].tolist() == list(map(measure, whole_front(model)))


def test_settings_that_are_code_survive_pickling_and_saving(tmp_path):
    code = {"algorithm": SMSEMOA(pop_size=6), "cost": lambda circuit: 3 * circuit.depth()}
    model = AutoQSVC(families=["library"], generations=2, random_state=0, **code).fit(*IRIS)
    twin = pickle.loads(pickle.dumps(model))
    pd.testing.assert_frame_equal(twin.fit(*IRIS).pareto_front_, model.pareto_front_)
    save_model(model, tmp_path / "model.aqml")
    assert (
        plot_pareto_front(load_model(tmp_path / "model.aqml"), ax=Figure().subplots()).get_xlabel() == "Cost"
    )


def test_a_given_map_may_hold_a_clifford(qiskit_kernel):
    own = z_feature_map(4, reps=1)
    own.append(random_clifford(4, seed=0), range(4))
    own.compose(z_feature_map(4, reps=1).assign_parameters(list(own.parameters)), inplace=True)
    model = AutoQSVC(initial_circuits=own, families=[], generations=1, random_state=0).fit(*IRIS)
    given, rows = model.select(model.pareto_front_.query("origin == 'given'").index[0]), IRIS[0][:3]
    np.testing.assert_allclose(given.kernel_.evaluate(rows), qiskit_kernel(own, rows, rows), atol=1e-8)


def only_a_phase():
    circuit = z_feature_map(3)
    circuit.global_phase = Parameter("phase")
    return circuit


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"initial_circuits": [zz_feature_map(3)]}, "3 parameters, and the rows give 4"),
        ({"initial_circuits": [raw_feature_vector(4)]}, "no gates until its amplitudes are known"),
        ({"initial_circuits": ["zz"]}, "must hold QuantumCircuits"),
        ({"initial_circuits": [only_a_phase()]}, "global phase"),
        ({"initial_circuits": [zz_feature_map(4)], "num_qubits": 3}, "4 qubits, more than num_qubits=3"),
        (
            {"initial_circuits": [zz_feature_map(4)], "num_qubits": 4, "kernel": "overlap"},
            "one for the phase",
        ),
        ({"initial_circuits": [zz_feature_map(4)], "gates": ["ry"]}, "cannot be written"),
        ({"design_for": AerSimulator}, "design_for is the class AerSimulator"),
        ({"design_for": CouplingMap.from_line(4)}, "design_for must be a BackendV2"),
        ({"gates": ["rz", "cx"]}, "away from"),
        ({"gates": ["ry", "cnot"]}, "'cnot'"),
        ({"gates": "ry"}, "must list names"),
        ({"cost": "size"}, "cost must be"),
        ({"cost": lambda circuit: None}, "finite number"),
        ({"families": []}, "only with initial_circuits"),
        ({"families": ["zz"]}, "families must list"),
        ({"algorithm": "nsga2"}, "algorithm must be"),
        ({"protocol": "paper", "gates": ["ry"]}, "no place for this gates"),
    ],
)
def test_bad_settings_name_their_cause(settings, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        AutoQSVC(generations=1, **settings).fit(*IRIS)


def test_entanglers_that_do_not_help_are_cut():
    X = MinMaxScaler((0, np.pi)).fit_transform(IRIS[0])
    model = AutoQSVC(initial_circuits=[zz_feature_map(4)], families=[], generations=5, random_state=0)
    assert model.fit(X[::2], IRIS[1][::2]).score(X[1::2], IRIS[1][1::2]) > 0.9
    assert model.pareto_front_["cx"][model.chosen_] <= zz_feature_map(4).num_nonlocal_gates() / 3
