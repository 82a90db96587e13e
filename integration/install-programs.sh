#!/usr/bin/env bash
# Installs the servers and runtimes that the integration tests start, each into .tools/NAME.
set -euo pipefail
cd "$(dirname "$0")/.."

install() {
  local folder=$1 program=$2 spec=$3
  [ -x ".tools/$folder/bin/$program" ] && return
  command -v micromamba >/dev/null || { echo "micromamba is needed to install $spec: put it on PATH." >&2; exit 1; }
  micromamba create --quiet --yes --prefix "$PWD/.tools/$folder" --override-channels --channel conda-forge "$spec"
}

install llama llama-server 'llama.cpp=9222=cpu*'
install postgres postgres 'postgresql=18'
install temporal temporal 'temporalio-cli=1.7'
install deno deno 'deno=2.8'
install bun bun 'bun=1.3'
install node22 node 'nodejs=22'
install node24 node 'nodejs=24'

if ! command -v chromium >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends chromium
fi
