"""The variational engine, compiled and through torch, against Qiskit and finite differences."""

import numpy as np
import pytest
from qiskit.quantum_info import Operator, Statevector
from scipy.optimize import minimize

from qiskit_autoqml.circuits.circuit import Circuit, Gate
from qiskit_autoqml.circuits.gates import CX, GATES, NONE, RY
from qiskit_autoqml.engine.states import from_panels
from qiskit_autoqml.engine.variational.rotations import Objective
from qiskit_autoqml.engine.variational.simulators import simulator_for


@pytest.fixture(params=["compiled", "torch"])
def simulator(request):
    return simulator_for("cpu" if request.param == "compiled" else pytest.importorskip("torch").device("cpu"))


def random_wiring(rng, width, count):
    kinds = rng.choice([kind for kind, gate in enumerate(GATES) if 0 < len(gate.axes) <= width], count)
    wires = [np.append(rng.permutation(width), NONE) for _ in kinds]
    return np.array(
        [[k, w[0], w[1] if GATES[k].num_qubits > 1 else NONE] for k, w in zip(kinds, wires, strict=True)]
    )


def unitary(width, gates):
    circuit = Circuit.from_gates(width, [Gate(*gate[:3], offset=gate[3]) for gate in gates])
    return Operator(circuit.to_qiskit()).data


def random_objective(simulator, rng, width, classes, rows=13):
    wiring, columns = random_wiring(rng, width, 12), np.c_[np.ones(rows), rng.normal(size=(rows, 3))]
    term_rotations, term_columns = np.divmod(np.flatnonzero(rng.random(48) < 0.6), 4)
    targets = np.eye(classes)[rng.integers(classes, size=rows)] * rng.uniform(0.5, 2, (rows, 1))
    tables, outputs = map(simulator.table, (columns, targets)), (np.empty((4, n, 4)) for n in (classes, 12))
    objective = Objective(
        width,
        wiring,
        term_rotations,
        term_columns,
        rng.random(len(term_rotations)),
        *tables,
        3,
        0.1,
        *outputs,
    )
    return objective, rng.normal(size=len(term_rotations) + classes * 2**width), columns, targets


@pytest.mark.parametrize(("width", "classes"), [(1, 2), (2, 3), (3, 4), (4, 7)])
def test_loss_matches_qiskit_and_gradient_matches_differences(simulator, width, classes):
    objective, point, columns, targets = random_objective(
        simulator, np.random.default_rng(width), width, classes
    )
    gradient, terms = np.empty(len(point)), len(objective.term_rotations)
    loss = simulator.loss_and_gradient(objective, point, gradient)

    weights = np.zeros((12, 4))
    weights[objective.term_rotations, objective.term_columns] = point[:terms]
    states = np.array([unitary(width, np.c_[objective.wiring, weights @ row])[:, 0] for row in columns])
    shares = point[terms:].reshape(-1, classes) ** 2
    probabilities = np.abs(states) ** 2 @ (shares / shares.sum(axis=1, keepdims=True))
    raised = (probabilities + 0.1) ** 3
    expected = -(targets * np.log(raised / raised.sum(axis=1, keepdims=True))).sum()
    assert loss == pytest.approx(expected + objective.precision @ point[:terms] ** 2 / 2, abs=1e-10)
    np.testing.assert_allclose(from_panels(objective.probabilities)[:13], probabilities, atol=1e-12)

    by_weight = (from_panels(objective.angle_gradients)[:13].T @ columns)[
        objective.term_rotations, objective.term_columns
    ]
    np.testing.assert_allclose(by_weight + objective.precision * point[:terms], gradient[:terms], atol=1e-10)
    for direction in np.random.default_rng(0).normal(size=(5, len(point))):
        up, down = (
            simulator.loss_and_gradient(objective, point + h * direction, 0 * point) for h in (1e-6, -1e-6)
        )
        assert gradient @ direction == pytest.approx((up - down) / 2e-6, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("width", [1, 2, 4, 6])
def test_reused_states_before_and_after_give_qiskits_cross_entropy(simulator, width):
    rng = np.random.default_rng(width)
    encoding = Circuit.from_gates(width, [Gate(RY, q, feature=q, scale=1.0) for q in range(width)])
    X, targets = rng.normal(size=(150, width)), np.eye(2)[rng.integers(2, size=150)] * rng.random((150, 1))
    gates = np.c_[random_wiring(rng, width, 20), rng.normal(size=20)]
    readout = rng.dirichlet([1, 1], 2**width)
    starts = np.array([Statevector(encoding.to_qiskit().assign_parameters(row)).data for row in X])
    probabilities = np.abs(starts @ unitary(width, gates).T) ** 2 @ readout
    expected = -(targets * np.log(probabilities)).sum(), targets[range(150), probabilities.argmax(1)].sum()

    before, basis = simulator.evolved(simulator.prepare(encoding, X), gates[:7]), simulator.basis(2**width)
    after = simulator.evolved(basis, gates[:8:-1] * [1, 1, 1, -1])
    for middle, bras in ((gates[7:], basis[:0]), (gates[7:9], after)):
        found = simulator.cross_entropy(before, middle, bras, readout, simulator.table(targets), 1e-300)
        assert found == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("kind", [CX, NONE, len(GATES)])
def test_a_kind_that_is_no_rotation_is_refused(simulator, kind):
    with pytest.raises(ValueError, match="only the gate table's rotations"):
        simulator.evolved(simulator.basis(4), np.array([[kind, 0, 1, 0.5]]))


def test_descent_ends_where_scipy_can_gain_nothing():
    simulator = simulator_for("cpu")
    objective, point, *_ = random_objective(simulator, np.random.default_rng(0), 2, 2)

    def evaluate(at):
        return simulator.loss_and_gradient(objective, at, gradient := np.empty(len(at))), gradient

    start, end = evaluate(point)[0], simulator.descend(objective, point, 1000, 1e-10)
    assert end == evaluate(point)[0] < start - 1
    assert minimize(evaluate, point, jac=True, method="L-BFGS-B").fun == pytest.approx(end, abs=1e-5)
