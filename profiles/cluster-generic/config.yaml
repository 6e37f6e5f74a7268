# Written for PBS and Torque. For another scheduler, change the two commands here and the one in
# status.sh. The submit command must print the job's id and nothing else.
executor: cluster-generic
cluster-generic-submit-cmd: >-
  qsub -V -N {rule} -o /dev/null -e /dev/null
  -l mem={resources.mem_mb}mb,walltime=00:{resources.runtime}:00
cluster-generic-cancel-cmd: qdel
cluster-generic-status-cmd: status.sh
jobs: 100
local-cores: 2
latency-wait: 60
# Each retry doubles the memory and the time, and continues from the checkpoint.
retries: 2

# To train on GPUs, add ",ngpus={resources.gpu}" to the list after -l, and:
# config:
#   - device=cuda
