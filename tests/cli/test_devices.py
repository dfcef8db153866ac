"""The command line on IBM's service, which runs in process."""

import re
from pathlib import Path

import numpy as np
import pytest
from qiskit_ibm_runtime.api.exceptions import RequestsApiError

from qiskit_autoqml import DeviceRecord

FIT = "fit few.csv --generations 1 --qubits 2 --jobs 1"
PREDICT = "predict m.aqml few.csv --backend ibm_fez"


@pytest.fixture
def saved(cli, iris, ibm):
    ibm.backend("fez")
    iris[::5].to_csv("few.csv", index=False)
    cli(f"{FIT} --out m.aqml")


def test_a_run_prints_its_job_ids_says_what_it_measured_and_saves_a_record(cli, ibm, saved):
    done = cli(f"{FIT} --backend ibm_fez --report r.html --record run.zip")
    assert "Submitted job job1 to ibm_fez" in done.err
    sentence = DeviceRecord.load("run.zip").provenance
    assert re.match(
        r"Measured on ibm_fez: .*\(job1\).*simulated exactly: the states of \d+ support", sentence
    )
    assert sentence in done.out
    assert sentence in Path("r.html").read_text()
    assert "--force" in cli(f"{PREDICT} --record run.zip", 1).err
    assert len(ibm.jobs) == 1


def test_the_textbook_experiment_simulates_and_corrects_nothing(cli, ibm, saved):
    quote = cli(f"{PREDICT} --textbook --estimate --json").json["backend"]
    done = cli(f"{PREDICT} --textbook --record run.zip --proba --json").json["backend"]
    assert done["job_ids"] == list(ibm.jobs) == ["job1", "job2"]
    assert ibm.bill <= done["qpu_seconds"] <= quote["qpu_seconds"]
    assert done["provenance"].count("simulated exactly: nothing; corrected: nothing") == 2
    training = DeviceRecord.load("run-training.zip")
    assert "compute-uncompute" in training.provenance
    np.testing.assert_array_equal(training.raw, training.corrected)


def test_a_limit_in_executions_is_kept(cli, ibm, saved):
    needed = cli(f"{PREDICT} --estimate --json").json["backend"]["executions"]
    assert f"--executions {needed} or more" in cli(f"{PREDICT} --executions {needed - 1}", 3).err
    assert not ibm.jobs
    assert "Measured on ibm_fez" in cli(f"{PREDICT} --executions {needed}").err
    assert ibm.executions == needed


def test_ctrl_c_says_what_becomes_of_each_job_and_a_lost_one_can_be_abandoned(cli, ibm, saved):
    ibm.fates = ["Queued", "Running"]
    ibm.fail("before", "GET", "/jobs/job1", KeyboardInterrupt())
    assert "Cancelled in the queue, at no cost: job1." in cli(f"{PREDICT} --quiet", 130).err
    assert ibm.bill == 0
    ibm.fail("before", "GET", "/jobs/job2", KeyboardInterrupt())
    assert re.search("still billed.*job2", cli(PREDICT, 130).err)
    ibm.fail("before", "GET", "/jobs/job2", RequestsApiError("Not found", 404), times=99)
    assert "pass --abandon-jobs job2." in cli(PREDICT, 1).err
    assert len(cli(f"{PREDICT} --abandon-jobs job2").out.splitlines()) == 31
    assert len(ibm.jobs) == 3


def test_a_search_on_a_device_stays_within_its_quote_and_keeps_its_model_at_the_budget(cli, ibm, saved):
    line = "fit few.csv --generations 9 --qubits 1 --shots 64 --jobs 1 --backend ibm_fez --search-on-backend"
    quote = cli(f"{line} --estimate --json").json["backend"]
    assert not ibm.jobs
    done = cli(f"{line} --budget 100 --out found.aqml")
    assert "at its device budget" in done.out
    assert done.out.count("The training kernel: Measured on ibm_fez") == 1
    assert ibm.bill <= min(100, quote["qpu_seconds"])
    assert Path("found.aqml").exists()
