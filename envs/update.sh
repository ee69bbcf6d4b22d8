#!/usr/bin/env bash
# Pin the environments again. A changed agent.txt makes every run a new one, to be paid for again.
set -euo pipefail
cd "$(dirname "$0")/.."
pin() { .venv/bin/uv pip compile --quiet --universal --python-version "$(cat .python-version)" --no-header --no-annotate "$@"; }
pin envs/agent.in -o envs/agent.txt "$@"
pin envs/agent-pymc5.in -o envs/agent-pymc5.txt "$@"
pin envs/agent-basic.in -o envs/agent-basic.txt "$@"
pin pyproject.toml --extra dev -o envs/dev.txt "$@"
pin pyproject.toml -c envs/dev.txt -o envs/harness.txt "$@"
