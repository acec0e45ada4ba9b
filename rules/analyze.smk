rule scores:
    input:
        study.scored_evaluations,
    output:
        study.protocol,
        study.summaries.scores,
        study.summaries.episodes,
    log:
        study.summaries.log("scores"),
    localrule: True
    conda:
        study.software.conda("analysis")
    container:
        study.software.container
    params:
        job=study.job,
    shell:
        "{params.job} scores > {log:q}"


rule stats:
    input:
        rules.scores.output,
    output:
        study.summaries.stats,
    log:
        study.summaries.log("stats"),
    localrule: True
    conda:
        study.software.conda("analysis")
    container:
        study.software.container
    params:
        job=study.job,
    shell:
        "{params.job} stats > {log:q}"
