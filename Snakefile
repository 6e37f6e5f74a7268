# Runs a study: config.yaml, or the file given with --configfile.

from snakemake.utils import min_version

min_version("9.0")


include: "workflow/rules/common.smk"


rule all:
    default_target: True
    input:
        REPORT / "results.csv",


include: "workflow/rules/data.smk"
include: "workflow/rules/training.smk"
include: "workflow/rules/report.smk"


onstart:
    SESSION.start()


onsuccess:
    SESSION.succeed()


onerror:
    SESSION.fail()
