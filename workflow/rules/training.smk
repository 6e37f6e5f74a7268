rule train:
    """All learning rates, weight decays and selection seeds of one or all architectures."""
    input:
        rerun_if_stale("train"),
        data=RESULTS / "prepare/{dataset}/description.json",
    output:
        RESULTS / "train/{dataset}/{model}/{architecture}.json",
    log:
        RESULTS / "logs/train/{dataset}/{model}/{architecture}.log",
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources("train"),
    params:
        plan=LAYOUT.plan,
        key=get_job_key("train"),
    shell:
        "dygbench train {params.plan:q} {wildcards.dataset}/{wildcards.model}/{wildcards.architecture} 2> {log:q}"


rule select:
    """The configuration with the best mean validation score."""
    input:
        rerun_if_stale("select"),
        trials=expand_planned("select", RESULTS / "train/{dataset}/{model}/*.json"),
    output:
        RESULTS / "select/{dataset}/{model}.json",
    log:
        RESULTS / "logs/select/{dataset}/{model}.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources("select"),
    params:
        plan=LAYOUT.plan,
        key=get_job_key("select"),
    shell:
        "dygbench select {params.plan:q} {wildcards.dataset}/{wildcards.model} 2> {log:q}"


rule assess:
    """The best configuration with fresh seeds: the only step that scores test data."""
    input:
        rerun_if_stale("assess"),
        data=RESULTS / "prepare/{dataset}/description.json",
        selection=expand_planned("assess", RESULTS / "select/{dataset}/{model}.json"),
    output:
        RESULTS / "assess/{dataset}/{model}.json",
    log:
        RESULTS / "logs/assess/{dataset}/{model}.log",
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources("assess"),
    params:
        plan=LAYOUT.plan,
        key=get_job_key("assess"),
    shell:
        "dygbench assess {params.plan:q} {wildcards.dataset}/{wildcards.model} 2> {log:q}"
