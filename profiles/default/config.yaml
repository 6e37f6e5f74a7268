# Snakemake loads this by itself, and lays it over any --profile.
scheduler: greedy
rerun-incomplete: true
keep-going: true
# Jobs on this machine share its memory, in thousandths.
resources:
  memory_share: 1000
