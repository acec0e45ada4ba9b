rule scores:
    input:
        study.scored_evaluations,
    output:
        study.protocol,
        study.summaries / "scores.csv",
        study.summaries / "episodes.csv",
    log:
        study.summaries / "logs/scores.log",
    localrule: True
    conda:
        "../envs/analysis.yaml"
    shell:
        "python -m rltrials.jobs scores > {log:q}"


rule stats:
    input:
        rules.scores.output,
    output:
        study.summaries / "stats.json",
    log:
        study.summaries / "logs/stats.log",
    localrule: True
    conda:
        "../envs/analysis.yaml"
    shell:
        "python -m rltrials.jobs stats > {log:q}"
