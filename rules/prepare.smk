# Local, because compute nodes are often offline and this is where models are downloaded.
rule prepare:
    output:
        study.folder / "inputs/{input}/prepared.json",
    log:
        study.folder / "logs/prepare/{input}.log",
    localrule: True
    conda:
        "../envs/compute.yaml"
    shell:
        "python -m rltrials.jobs prepare {wildcards.input:q} > {log:q}"
