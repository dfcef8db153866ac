"""What takes a real process: imports, signals and pipes."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import qiskit_autoqml as aq

COMMAND = [sys.executable, "-m", "qiskit_autoqml"]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and pipes")


def run_and_list_imports(*arguments):
    script = (
        "import json, sys; from qiskit_autoqml.cli.main import main; code = main();"
        "print(json.dumps(list(sys.modules)), file=sys.stderr); sys.exit(code)"
    )
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, check=True)
    return done.stdout.decode(), set(json.loads(done.stderr.splitlines()[-1]))


def searching(line):
    """A process that has written its first checkpoint."""
    process = subprocess.Popen([*COMMAND, *line.split()], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    while not Path("progress").exists():
        assert process.poll() is None, process.communicate()
        time.sleep(0.005)
    return process


def test_help_imports_nothing_heavy():
    out, modules = run_and_list_imports("fit", "--help")
    assert "--holdout" in out
    assert not modules & {"numpy", "qiskit", "pandas", "sklearn"}


def test_demo_needs_no_torch_and_writes_nothing(cli):
    out, modules = run_and_list_imports("demo", "--paper", "--generations", "30", "--json")
    result = json.loads(out)
    assert result["held_out"]["score"] > result["held_out"]["models"]["majority class"]["score"] + 0.15
    assert not modules & {"torch", "matplotlib"}
    assert not list(Path().iterdir())


def test_demo_fits_one_screen_and_finds_the_hidden_map(cli):
    run = cli("demo --generations 4")
    assert len((run.out + run.err).splitlines()) <= 45
    assert max(map(len, run.out.splitlines())) <= 110
    ordinary, hidden = run.out.split("2. Qiskit's ad hoc data")
    assert "tuned RBF SVC" in ordinary
    assert "evolution found" in hidden
    assert "significantly better" in hidden
    assert "built for circuits" in hidden
    assert "»" not in hidden, "the circuit is folded"


@pytest.mark.parametrize("model", ["qsvc", "eqc"])
def test_predict_imports_only_what_it_needs(cli, iris, model):
    cli(f"fit iris.csv --model {model} --generations 1 --qubits 3 --out m.aqml")
    out, modules = run_and_list_imports("predict", "m.aqml", "iris.csv")
    assert out == cli("predict m.aqml iris.csv").out
    unneeded = {"torch", "matplotlib", "qiskit_aer", "qiskit_ibm_runtime", "jinja2", "skops", "openpyxl"}
    unneeded |= {"sklearn.datasets", "sklearn.ensemble", "sklearn.neural_network", "pyarrow.parquet", "sympy"}
    # numba imports the last with its compiler, which cached code does not need.
    assert not modules & {*unneeded, "numba.np.arraymath"}


@posix_only
def test_the_same_command_resumes_after_a_kill(cli, iris):
    line = "fit iris.csv --paper --generations 300 --json"
    with searching(f"{line} --checkpoint progress") as process:
        process.kill()
    assert process.returncode == -signal.SIGKILL
    resumed = cli(f"{line} --checkpoint progress")
    assert "Resuming" in resumed.err
    assert resumed.json == cli(line).json
    assert "comes from a search with different" in cli(f"{line} --checkpoint progress --seed 1", 1).err


@posix_only
def test_ctrl_c_saves_the_best_so_far(cli, iris):
    with searching("fit iris.csv --paper --generations 100000 --checkpoint progress --out m.aqml") as process:
        process.send_signal(signal.SIGINT)
        out, err = process.communicate()
    assert (process.returncode, b"Held-out accuracy" in out, b"Traceback" in err) == (130, True, False)
    assert aq.load_model("m.aqml").stop_reason_ == "interrupted"


@posix_only
def test_a_closed_pipe_is_quiet(cli, iris):
    cli("fit iris.csv --generations 1 --families library --out m.aqml")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "predict", "m.aqml", "iris.csv"], **pipes) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
