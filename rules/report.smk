from rltrials.workflow.report_inputs import ReportInputs

report_inputs = ReportInputs(study)


report: "captions/workflow.rst"


rule replay:
    input:
        study.inputs("replay", "{group}/{arm}/{run}"),
    output:
        kept(study.either.replay(study.evaluation_key)),
    log:
        study.log("replay/{group}/{arm}/{run}"),
    wildcard_constraints:
        group="runs|baselines",
    conda:
        study.software.conda("compute")
    container:
        study.software.container
    threads: study.threads("evaluate")
    resources:
        **study.resources("evaluate", "{group}"),
    params:
        job=study.job,
        gpus=study.gpus("evaluate", "{group}"),
    shell:
        "{params.job} replay {wildcards.group}/{wildcards.arm:q}/{wildcards.run:q}"
        " {threads} {params.gpus} > {log:q}"


rule figure:
    input:
        report_inputs.figure_inputs,
    output:
        study.summaries.figure("{name}", "pdf"),
        study.summaries.figure("{name}", "png"),
        report(
            study.summaries.figure("{name}", "svg"),
            caption="captions/figure.rst",
            category=report_inputs.category,
            labels={"figure": "{name}"},
        ),
    log:
        study.summaries.log("figure/{name}"),
    wildcard_constraints:
        name="|".join(study.figure_names),
    localrule: True
    conda:
        study.software.conda("analysis")
    container:
        study.software.container
    params:
        caption=report_inputs.caption,
        job=study.job,
    shell:
        "{params.job} figure {wildcards.name:q} > {log:q}"


rule ledger:
    input:
        study.ledger_inputs,
        report_inputs.replays_in_ledger,
    output:
        report(study.summaries.ledger_csv, caption="captions/ledger.rst", category="Data"),
        study.summaries.ledger_md,
    log:
        study.summaries.log("ledger"),
    localrule: True
    conda:
        study.software.conda("analysis")
    container:
        study.software.container
    params:
        attempts=study.ledger_state,
        job=study.job,
    shell:
        "{params.job} ledger > {log:q}"


# It also writes the clips, which are no outputs since a replay may have failed.
rule report:
    input:
        report(study.summaries.scores, caption="captions/scores.rst", category="Data"),
        report(study.summaries.stats, caption="captions/stats.rst", category="Data"),
        rules.ledger.output,
        study.figures(),
        report_inputs.replays,
    output:
        report(study.summaries.report, caption="captions/report.rst", category="Report"),
    log:
        study.summaries.log("report"),
    localrule: True
    conda:
        study.software.conda("analysis")
    container:
        study.software.container
    params:
        job=study.job,
    shell:
        "{params.job} report > {log:q}"
