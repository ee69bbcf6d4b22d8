# A key that you leave out has its default. Each works on the command line too: --config reps=4
# The reference is docs/configuration.md.

# rehearsal: free. The real Claude Code talks to a scripted model, and nothing is learnt about a skill.
# claude: spends money. Needs ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN.
agent: rehearsal

# A SKILL.md, a skill's directory, a repository of skills, a plugin, or a list of those.
# null is each Harbor task's own skills, or else the pymc-modeling skill that ships.
skill: null

# Ids (see `skillbench tasks`), task directories (Harbor's too), directories of them, or evals:
# an evals.json (evals.json#3 is one eval), trigger evals, or the cases of `claude plugin eval`.
tasks:
  - T1_hierarchical
  - T2_ordinal
  - T3_stochastic_volatility
  - T4_mixture
  - T5_horseshoe
# A number runs only that many of the tasks, chosen at random by the seed.
task_sample_size: null
reps: 3

# The arms. The first is the baseline. Without this key they are no_skill and with_skill.
# conditions:
#   old: {revision: main}
#   new: {skill: true}

model: claude-sonnet-5-6
effort: medium
# Reviews and marks expectations, marks rubrics, and plays the user.
judge_model: claude-haiku-5-5

# Packages that the agent needs beyond the tasks' own, such as [pandas, openpyxl]. It has no network.
agent_env: null

# The most that this directory may ever spend, the judge included.
budget_usd: 40
# Each run's allowance. Changing one makes every run a new one, to be paid for again.
run_budget_usd: 2
timeout_seconds: 600
cpus: 1
memory_gb: 8
# The most runs under way at a time. null leaves it to the cores and the memory.
runs_at_once: null

# Fix these before you pay: choosing them after seeing the result voids its error rate.
# The outcome is quality, sound, cost, time, tries, or one of the grader's metrics.
outcome: quality
alpha: 0.05
# With a margin, a loss shown to be smaller than it gives the verdict no_worse.
margin: null
# true treats reps as a cap, and stops once the answer is in.
stop_early: false
# true runs every task once in each arm, and repeats only those whose scores differed.
adaptive_reps: false
# true compares only the tasks on which `skillbench run screen` found room.
screen: false
# Any new name here confirms a final version, on fresh runs of every arm.
confirm: null
seed: 0

# A directory that holds gss_2022.csv. With null, a paid run downloads it and a rehearsal simulates it.
data_dir: null

# none is only for a container of your own: the agent runs arbitrary code.
sandbox: bubblewrap

rehearsal:
  # The planted difference between the arms in the share of sound answers, from -1 to 1.
  effect: 0.6
