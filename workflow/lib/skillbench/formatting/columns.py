"""Names of columns that the analysis writes to `runs.csv` and that `compare` recognizes."""

# The table has this column only if its `cost_usd` is each run's standalone cost.
CHARGE_COLUMN = "charged_usd"
# The table has this column only if `adaptive_reps` chose which tasks to repeat.
ADAPTIVE_COLUMN = "adaptive_reps"
