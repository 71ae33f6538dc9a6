#!/usr/bin/env bash
# Installs the real CLIs here. Two need their install scripts, which start the agent, so those run
# like any test: with a scratch home and no network.
set -euo pipefail
cd "$(dirname "$0")"
npm install --ignore-scripts --no-package-lock --no-audit --no-fund
home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT
flags=(--net)
((EUID == 0)) || flags+=(--map-root-user)
for package in @anthropic-ai/claude-code opencode-ai; do
  (
    cd "node_modules/$package"
    script=$(node -p 'require("./package.json").scripts.postinstall')
    env -i PATH="$PATH" HOME="$home" TMPDIR="$home" unshare "${flags[@]}" sh -c "$script"
  )
done
touch node_modules/installed
