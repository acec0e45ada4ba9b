rule evaluate:
    input:
        study.folder / "runs/{arm}/{run}/trained.json",
        study.inputs("runs"),
    output:
        study.folder / "runs/{arm}/{run}" / study.evaluation,
    log:
        study.folder / "logs/evaluate/{arm}/{run}.log",
    # Finishing runs before starting others shows scores, and faults, early.
    priority: 1
    conda:
        "../envs/compute.yaml"
    threads: study.threads("evaluate")
    resources:
        **study.resources("evaluate"),
    shell:
        "python -m rltrials.jobs evaluate runs/{wildcards.arm:q}/{wildcards.run:q}"
        " {threads} {resources.gpu} > {log:q}"


rule baseline:
    input:
        study.inputs("baselines"),
    output:
        study.folder / "baselines/{arm}/{run}" / study.evaluation,
    log:
        study.folder / "logs/baseline/{arm}/{run}.log",
    priority: 1
    conda:
        "../envs/compute.yaml"
    threads: study.threads("evaluate")
    resources:
        **study.resources("evaluate"),
    shell:
        "python -m rltrials.jobs evaluate baselines/{wildcards.arm:q}/{wildcards.run:q}"
        " {threads} {resources.gpu} > {log:q}"
