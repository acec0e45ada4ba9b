from rltrials.errors import exit_on_user_error
from rltrials.report.paper.destination import destination

with exit_on_user_error():
    destination(study.study)


# These declare no output, so they run whenever they are asked for, and Snakemake deletes nothing
# that a user has put in their folders.
rule paper:
    input:
        report_inputs.whole_study,
        study.figures(),
    log:
        study.summaries.log("paper"),
    localrule: True
    conda:
        study.software.conda("analysis")
    container:
        study.software.container
    params:
        job=study.job,
    shell:
        "{params.job} paper > {log:q}"


rule cards:
    input:
        report_inputs.whole_study,
    log:
        study.summaries.log("cards"),
    localrule: True
    conda:
        study.software.conda("analysis")
    container:
        study.software.container
    params:
        job=study.job,
    shell:
        "{params.job} cards > {log:q}"
