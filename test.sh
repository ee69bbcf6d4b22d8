#!/usr/bin/env bash
# Set up .venv, then run the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")"
source scripts/setup.sh dev
exec pytest --numprocesses 2 --dist loadgroup "$@"
