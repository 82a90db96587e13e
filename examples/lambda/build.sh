#!/usr/bin/env bash
# Bundles the function into one file: build.sh [FOLDER]. An empty tsconfig makes `pawl` mean the built package.
set -euo pipefail
here=$(dirname "$0")
"$here/../node_modules/.bin/esbuild" "$here/handler.ts" --bundle --platform=node --target=node22 --tsconfig-raw='{}' \
  --log-level=warning --outfile="${1:-$here/dist}/handler.cjs"
