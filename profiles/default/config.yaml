cores: 2
# Runs start in the order of their priorities, which only the greedy scheduler keeps.
scheduler: greedy
# The workflow decides by content what is stale, and tells Snakemake through one file's date.
rerun-triggers: mtime
# After a kill, a half-done job adopts what it had paid for.
rerun-incomplete: true
# No keep-going: after any failure nothing more should be paid for.
# The workflow has its own progress line and its own one-line errors.
quiet: [rules, host]
