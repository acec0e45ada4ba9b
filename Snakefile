# A study is a plan, and everything else is a file derived from it.

from rltrials.workflow.controller import Controller
from rltrials.workflow.dag import StudyDag
from rltrials.workflow.snakemake_adapter import kept

# A --configfile that names a study replaces config.yaml; any other overlays it.
study = StudyDag(workflow, config, rules, checkpoints)
controller = Controller(study)
shell.prefix(study.software.shell_prefix())


wildcard_constraints:
    arm="[^/]+",
    run="[^/]+",


rule all:
    input:
        study.everything,


include: "rules/prepare.smk"
include: "rules/tune.smk"
include: "rules/train.smk"
include: "rules/evaluate.smk"
include: "rules/stages.smk"
include: "rules/analyze.smk"
include: "rules/report.smk"
include: "rules/paper.smk"


onstart:
    controller.start()


onsuccess:
    controller.succeed()


onerror:
    controller.fail()
