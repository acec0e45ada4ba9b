# Trials run in rounds, and each waits for the round before its own.
rule trial:
    input:
        study.inputs("trials"),
        study.round_before,
    output:
        study.trial.trial,
    log:
        study.log("trial/{arm}/{run}"),
    conda:
        "../envs/compute.yaml"
    threads: study.threads("train")
    resources:
        **study.resources("train"),
    params:
        job=study.job,
    shell:
        "{params.job} trial trials/{wildcards.arm:q}/{wildcards.run:q}"
        " {threads} {resources.gpu} > {log:q}"


rule winner:
    input:
        study.trials,
    output:
        study.paths.best_trial("{arm}", "{run}"),
    log:
        study.log("winner/{arm}/{run}"),
    localrule: True
    conda:
        "../envs/compute.yaml"
    params:
        job=study.job,
    shell:
        "{params.job} winner {wildcards.arm:q} > {log:q}"
