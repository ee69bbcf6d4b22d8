#!/usr/bin/env bash
# Set up .venv, then run the workflow. Arguments go to Snakemake.
set -euo pipefail
cd "$(dirname "$0")"
source scripts/setup.sh harness
[ $# -gt 0 ] || set -- --cores 2 all
exec skillbench run "$@"
