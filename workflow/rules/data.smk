rule download:
    """Runs on the submitting host, since compute nodes often have no network."""
    input:
        rerun_if_stale("download"),
    output:
        RESULTS / "download/{dataset}.json",
    log:
        RESULTS / "logs/download/{dataset}.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources("download"),
    params:
        plan=LAYOUT.plan,
        key=get_job_key("download"),
    shell:
        "dygbench download {params.plan:q} {wildcards.dataset} 2> {log:q}"


rule prepare:
    """Read, split and scale a data set."""
    input:
        rerun_if_stale("prepare"),
        raw_files=list_user_files,
        download=expand_planned("prepare", RESULTS / "download/{dataset}.json"),
    output:
        RESULTS / "prepare/{dataset}/description.json",
    log:
        RESULTS / "logs/prepare/{dataset}.log",
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources("prepare"),
    params:
        plan=LAYOUT.plan,
        key=get_job_key("prepare"),
    shell:
        "dygbench prepare {params.plan:q} {wildcards.dataset} 2> {log:q}"
