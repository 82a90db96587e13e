#!/usr/bin/env bash
# Prepares what the integration tests need beyond `npm ci`. Does nothing for what is already in place.
set -euo pipefail
cd "$(dirname "$0")/.."

install_packages() {
  [ "$1/node_modules/.package-lock.json" -nt "$1/package-lock.json" ] || npm ci --prefix "$1" --no-audit --no-fund
}

{ install_packages examples && install_packages examples/next; } &
examples=$!
install_packages integration
bash integration/install-programs.sh
wait "$examples"
