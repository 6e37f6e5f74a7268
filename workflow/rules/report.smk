rule statistics:
    """Which differences on a data set are real, pooled over its folds."""
    input:
        rerun_if_stale("statistics"),
        data=expand_planned("statistics", RESULTS / "prepare/*/description.json"),
        runs=expand_planned("statistics", RESULTS / "assess/*/*.json"),
    output:
        RESULTS / "statistics/{dataset}.json",
    log:
        RESULTS / "logs/statistics/{dataset}.log",
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources("statistics"),
    params:
        plan=LAYOUT.plan,
        key=get_job_key("statistics"),
    shell:
        "dygbench statistics {params.plan:q} {wildcards.dataset} 2> {log:q}"


rule tables:
    """The tables, the figures and the page."""
    input:
        rerun_if_stale("tables"),
        data=expand_planned("tables", RESULTS / "prepare/*/description.json"),
        trials=expand_planned("tables", RESULTS / "train/*/*/*.json"),
        runs=expand_planned("tables", RESULTS / "assess/*/*.json"),
        statistics=expand_planned("tables", RESULTS / "statistics/*.json"),
    output:
        # `update` keeps Snakemake from deleting the finished report before this job runs.
        report(update(REPORT / "results.csv"), category="Results"),
        report(update(REPORT / "index.html"), category="Results"),
        report(update(directory(REPORT / "tables")), patterns=["{name}.csv"], category="Tables"),
        report(
            update(directory(REPORT / "figures")),
            patterns=["{name}.svg"],
            category="Figures",
        ),
    log:
        RESULTS / "logs/tables/all.log",
    conda:
        ENVIRONMENT
    resources:
        **estimate_resources("tables"),
    params:
        plan=LAYOUT.plan,
        key=get_job_key("tables"),
    shell:
        "dygbench tables {params.plan:q} all 2> {log:q}"
