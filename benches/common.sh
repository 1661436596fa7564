# shellcheck shell=bash
# Sourced by each benchmark. It gives $root and $topo, puts topo on the path, and enters a folder that
# is removed at the end. TOPO names a binary already built; without it, the release is built.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
[[ -n ${TOPO:-} ]] || cargo build --release --locked --manifest-path "$root/Cargo.toml"
topo=$(realpath "${TOPO:-${CARGO_TARGET_DIR:-$root/target}/release/topo}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir bin
ln -s "$topo" bin/topo
PATH=$work/bin:$PATH:/usr/sbin
