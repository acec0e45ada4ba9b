import re

import pytest


@pytest.mark.slow
def test_an_estimate_scales_with_the_plan_and_trains_none_of_it(lab):
    lab.write_one_run(seeds=list(range(1, 11)), budget="100M")
    output = lab.cli("estimate", "plan.yaml", "--seconds", "0.5", "--jobs", "5")
    rate = float(re.search(r"slow +10 +([\d,.]+)", output)[1].replace(",", ""))
    work, unit = re.search(r"The whole plan: ([\d.]+) (days|h) of jobs", output).groups()
    hours = float(work) * (24 if unit == "days" else 1)
    assert abs(hours / (10 * 1e8 / rate / 3600) - 1) < 0.05
    assert "GB of disk" in output

    assert not (lab.results / "runs").exists()
    (probe,) = lab.table("ledger.csv")
    assert (probe["job"], probe["status"], probe["seed"]) == ("probe", "done", "11")


def test_an_estimate_probes_the_batches_that_the_plan_will_train(lab):
    tuning = {"trials": 4, "parallel": 2, "budget": 6, "space": {"drift": [0, 1]}}
    lab.write_walkers({"a": {}}, seeds=list(range(1, 13)), budget="10000M", tuning=tuning)
    output = lab.cli("estimate", "plan.yaml", "--seconds", "0.1", "--jobs", "2")
    rate, batch = re.search(r" a +12 +([\d,.]+) +(\d+)", f" {output}".replace("\n", "\n ")).groups()
    assert (batch, re.search(r"trials\) +4 +[\d,.]+ +(\d+)", output)[1]) == ("6", "1")
    work, unit = re.search(r"The whole plan: ([\d.]+) (days|h) of jobs", output).groups()
    hours = float(work) * (24 if unit == "days" else 1)
    assert abs(hours / (12 * 1e10 / float(rate.replace(",", "")) / 3600) - 1) < 0.05
    assert int(lab.table("ledger.csv")[0]["steps"]) > 0


def test_an_estimate_counts_the_core_that_a_last_batch_leaves_idle(lab):
    resources = {"train": {"seeds_per_job": 2, "mem_mb": 100}}
    lab.write_walkers({"a": {}}, seeds=list(range(1, 7)), budget="100000M", resources=resources)
    output = lab.cli("estimate", "plan.yaml", "--seconds", "0.1", "--jobs", "2")
    work, wait = re.search(r"([\d.]+) days of jobs, about ([\d.]+) days", output).groups()
    assert float(wait) / float(work) == pytest.approx(2 / 3, rel=0.02)


def test_an_estimate_with_one_job_at_a_time_is_the_sum_though_arms_share_a_batch(lab):
    lab.write_walkers({"a": {}, "b": {"drift": 1}}, seeds=[1, 2], budget="100000M")
    lab.edit(arms={"b": {"budget": "1M"}})
    output = lab.cli("estimate", "plan.yaml", "--seconds", "0.1", "--jobs", "1")
    work, wait = re.search(r"([\d.]+) days of jobs, about ([\d.]+) days", output).groups()
    assert work == wait


def test_an_estimate_waits_for_runs_that_one_job_takes_in_turn(lab):
    resources = {"train": {"seeds_per_job": 4, "mem_mb": 100}}
    lab.write_walkers({"a": {}}, seeds=[1, 2, 3, 4], budget="100000M", resources=resources)
    code = lab.folder / "walkers.py"
    code.write_text(code.read_text().replace("def batched_as", "def unused"))
    output = lab.cli("estimate", "plan.yaml", "--seconds", "0.1", "--jobs", "2")
    work, wait = re.search(r"([\d.]+) days of jobs, about ([\d.]+) days", output).groups()
    assert float(wait) == pytest.approx(float(work), rel=0.02)
