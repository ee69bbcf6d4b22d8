# skillbench run all --workflow-profile slurm
# Each rule states its own threads, memory and time. To name a partition or an account, add
#   --default-resources slurm_partition=NAME slurm_account=NAME
executor: slurm
# Runs at once. The API's rate limit and budget_usd bind before the cluster does.
jobs: 8
local-cores: 2
latency-wait: 60
default-resources:
  mem_mb: 2000
  runtime: 30

# As in profiles/default, which this replaces.
scheduler: greedy
rerun-triggers: mtime
rerun-incomplete: true
quiet: [rules, host]
