# Local, because compute nodes are often offline and this is where models are downloaded.
rule prepare:
    output:
        study.prepared(),
    log:
        study.log("prepare/{input}"),
    localrule: True
    conda:
        study.software.conda("compute")
    container:
        study.software.container
    params:
        job=study.job,
    shell:
        "{params.job} prepare {wildcards.input:q} > {log:q}"
