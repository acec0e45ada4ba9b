# Which runs come next is known only once a look has been taken.
checkpoint look:
    input:
        study.stage,
    output:
        kept(study.look),
    log:
        study.summaries.log("look-{look}"),
    wildcard_constraints:
        look=r"[1-9]\d*",
    localrule: True
    conda:
        study.software.conda("analysis")
    container:
        study.software.container
    params:
        job=study.job,
    shell:
        "{params.job} look {wildcards.look} > {log:q}"
