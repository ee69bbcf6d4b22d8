# Sourced by run.sh and test.sh: install the pins of envs/$1.txt into .venv, and put it on PATH.
pins="envs/$1.txt"
python_version="$(cat .python-version)"
# The directory is part of the stamp, because a virtual environment does not survive a move.
stamp="$(cat "$pins" pyproject.toml | cksum) $python_version $PWD"

exit_with_error() {
    echo "skillbench: $1" >&2
    exit 1
}

# Install the pinned uv into .bootstrap, with whichever installer this machine has.
install_uv() (
    arguments=(--quiet --target "$PWD/.bootstrap" "$(grep '^uv==' "$pins")")
    # Inside the clone, pyenv and uv would insist on the Python that uv has yet to fetch.
    cd /
    if python3 -m pip --version >/dev/null 2>&1; then
        python3 -m pip install --no-user "${arguments[@]}"
    elif command -v uv >/dev/null; then
        uv pip install "${arguments[@]}"
    else
        installer="$(mktemp -d)"
        trap 'rm -rf "$installer"' EXIT
        python3 -m venv "$installer" >/dev/null 2>&1 ||
            exit_with_error "set-up needs uv, or a python3 that has pip or venv. Install one of them."
        "$installer/bin/python" -m pip install "${arguments[@]}"
    fi
)

if [ "$(cat ".venv/$1.stamp" 2>/dev/null)" != "$stamp" ] || [ ! -x .venv/bin/python ]; then
    packages=".venv/lib/python$python_version/site-packages"
    compiler="${CC:-cc}"
    # Snakemake needs immutables, which has no wheel for this Python.
    [ -d "$packages/immutables" ] || command -v "${compiler%% *}" >/dev/null ||
        exit_with_error "set-up needs a C compiler: run \`sudo apt install gcc\`, or \`xcode-select --install\` on macOS."
    echo "Setting up .venv from $pins" >&2
    [ -x .bootstrap/bin/uv ] || install_uv
    if [ ! -x .venv/bin/python ] || [ ! -d "$packages" ]; then
        .bootstrap/bin/uv venv --quiet --clear --relocatable --python "$python_version" .venv
    fi
    .bootstrap/bin/uv pip install --quiet --python .venv --compile-bytecode --requirement "$pins" --editable .
    echo "$stamp" >".venv/$1.stamp"
fi
export PATH="$PWD/.venv/bin:$PATH"
