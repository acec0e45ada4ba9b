import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

SNAKEMAKE = [Path(sys.executable).with_name("snakemake"), "--cores", "1"]
MODULE = """
from rltrials import snakefile

{before}

module study:
    snakefile: snakefile()
    config: {config}

use rule * from study as rl_*

rule count:
    input: "results/tiny/scores.csv"
    output: "count.txt"
    shell: "wc -l < {{input}} > {{output}}"

{after}
"""


def write(lab, config='{"plan": "plan.yaml"}', before="", after=""):
    lab.write_one_run(budget=32, snapshots=1)
    (lab.folder / "Snakefile").write_text(MODULE.format(config=config, before=before, after=after))


def test_another_workflow_builds_on_a_study_that_it_loads_as_a_module(lab):
    write(lab, before='onstart:\n    print("the importer starts")')
    assert "the importer starts" in lab.call([*SNAKEMAKE, "count.txt"])
    assert (lab.folder / "count.txt").read_text().strip() == "2"
    assert [row["status"] for row in lab.ledger()] == ["done"]


@pytest.mark.parametrize(
    ("config", "before"), [('{"plan": "plan.yaml"}', ""), ("config", 'configfile: "plan.yaml"')]
)
def test_a_module_is_held_to_the_registration(lab, config, before):
    write(lab, config, before)
    lab.cli("register", "plan.yaml")
    lab.edit(budget=64)
    assert "budget: 32 -> 64" in lab.call([*SNAKEMAKE, "count.txt"], succeeds=False)


def test_an_importer_that_replaces_the_start_is_told_to_call_it(lab):
    write(lab, after="onstart:\n    pass")
    assert "must call that of the rltrials module" in lab.call([*SNAKEMAKE, "count.txt"], False)


def test_a_module_takes_the_looks_of_its_stages(lab):
    write(lab)
    lab.write_two_stages()
    lab.call([*SNAKEMAKE, "count.txt"])
    assert [look.decisions[0].status for look in lab.study().looks.taken()] == ["open", "decided"]
    assert (lab.folder / "count.txt").read_text().strip() == str(1 + 2 * 4 * 2)
