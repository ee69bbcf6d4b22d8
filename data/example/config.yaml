# A study that is not about PyMC: does a skill get the house's CSV conventions followed?
# The house and its data are made up. The reference is docs/configuration.md.
agent: rehearsal
skill: house-csv
tasks: tasks
reps: 4
timeout_seconds: 180
run_budget_usd: 0.5
budget_usd: 15
