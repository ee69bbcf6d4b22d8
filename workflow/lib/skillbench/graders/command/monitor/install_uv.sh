# Stands in for uv's installer, which Harbor's template for tests downloads from a site that is not
# a package index. It installs the uv that skillbench depends on.
mkdir -p "$HOME/.local/bin"
ln -sf "$TEST_MONITOR_UV/uv" "$TEST_MONITOR_UV/uvx" "$HOME/.local/bin/"
echo 'export PATH="$HOME/.local/bin:$PATH"' >"$HOME/.local/bin/env"
