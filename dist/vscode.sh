#!/bin/bash
# Builds the VS Code extension, and prints the path of its .vsix. Needs Node.js 22 and npm.
# Usage: dist/vscode.sh
set -euo pipefail
cd "$(dirname "$0")/.."
mkdir -p "${CARGO_TARGET_DIR:-target}"
vsix=$(realpath "${CARGO_TARGET_DIR:-target}")/offsight.vsix

cd plugins/vscode
# npm writes this file after it has installed the rest.
[ node_modules/.package-lock.json -nt package-lock.json ] || npm ci >&2
rm -rf out
npm run -s compile >&2
cat ../../LICENSE-MIT ../../LICENSE-APACHE >LICENSE.md
node_modules/.bin/vsce package --no-dependencies --allow-missing-repository --out "$vsix" >&2
echo "$vsix"
