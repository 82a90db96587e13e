#!/usr/bin/env bash
# Installs the servers and runtimes that the integration tests start, each into .tools/NAME.
set -euo pipefail
cd "$(dirname "$0")/.."

install() {
  local folder=$1 program=$2 spec=$3 prefix=$PWD/.tools/$1
  [ -x ".tools/$folder/bin/$program" ] && return
  command -v micromamba >/dev/null || { echo "micromamba is needed to install $spec: put it on PATH." >&2; exit 1; }
  # Root runs PostgreSQL as `nobody`, who needs a way to it, and its build cannot be moved once it is installed.
  if [ "$folder" = postgres ] && [ "$EUID" = 0 ] && ! runuser -u nobody -- test -x "$PWD"; then
    prefix=$(mktemp -d -t pawl-postgres-build.XXXXXX)/postgres
    chmod 755 "$(dirname "$prefix")"
    mkdir -p .tools && ln -sfn "$prefix" .tools/postgres
  fi
  micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$spec"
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
