from qiskit import qpy
from qiskit.circuit.library import zz_feature_map

from qiskit_autoqml import load_model


def test_ablate_prints_one_table(cli, iris):
    result = cli("ablate iris.csv --generations 2 --splits 2 --families layouts --json").json
    assert {"full search", "no evolution", "random search", "tuned RBF SVC"} <= set(result["table"])
    assert result["table"]["full search"]["score"] > 0.9
    assert len(result["run_scores"]["no evolution"]) == 2


def test_fit_improves_a_map_from_a_file(cli, iris):
    with open("own.qpy", "wb") as file:
        qpy.dump(zz_feature_map(4), file)
    options = "--initial-circuits own.qpy --families , --gates rz,sx,cz --cost depth --generations 2"
    result = cli(f"fit iris.csv {options} --out model.aqml --json").json
    assert "given" in [row["origin"] for row in result["pareto_front"]]
    assert any("on the first population" in note for note in result["notes"])
    circuit = load_model("model.aqml").feature_map_
    assert set(circuit.count_ops()) <= {"rz", "sx", "cz"}
    assert result["pareto_front"][result["chosen"]]["cost"] == circuit.depth()
    assert "not a QPY file" in cli("fit iris.csv --initial-circuits iris.csv", code=1).err
