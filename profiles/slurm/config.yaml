executor: slurm
jobs: 100
local-cores: 2
latency-wait: 60
# Each retry doubles the memory and the time, and continues from the checkpoint.
retries: 2
# With its default, sacct, the plugin waits forever on a cluster without an accounting database, and
# for a job that a user has cancelled.
slurm-status-command: squeue

# default-resources:
#   slurm_account: my-account
#   slurm_partition: cpu

# To train on GPUs, of which each training job then asks for one. Baselines ask for none, and keep
# the default partition. `gpu_model: a100` or `gres: "'gpu:a100:1'"` selects a type.
# config:
#   - device=cuda
# set-resources:
#   train: {slurm_partition: gpu}
#   assess: {slurm_partition: gpu}
