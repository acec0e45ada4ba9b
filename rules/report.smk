rule figure:
    input:
        rules.scores.output,
        rules.stats.output,
    output:
        multiext(str(study.summaries / "figures/{name}"), *FIGURE_FORMATS),
    log:
        study.summaries / "logs/figure/{name}.log",
    wildcard_constraints:
        name="|".join(study.figure_names),
    localrule: True
    conda:
        "../envs/analysis.yaml"
    shell:
        "python -m rltrials.jobs figure {wildcards.name:q} > {log:q}"


rule ledger:
    input:
        study.ledger_inputs,
    output:
        multiext(str(study.summaries / "ledger"), ".csv", ".md"),
    log:
        study.summaries / "logs/ledger.log",
    localrule: True
    conda:
        "../envs/analysis.yaml"
    params:
        attempts=study.ledger_state,
    shell:
        "python -m rltrials.jobs ledger > {log:q}"


rule report:
    input:
        rules.stats.output,
        rules.ledger.output,
        study.figures(),
    output:
        study.summaries / "report.html",
    log:
        study.summaries / "logs/report.log",
    localrule: True
    conda:
        "../envs/analysis.yaml"
    shell:
        "python -m rltrials.jobs report > {log:q}"
