#!/usr/bin/env bash
# Times `topo show --root` beside lstopo and lspci on one tree, and the searches over 16 GPUs.
# Needs hyperfine, hwloc, pciutils and python3.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo build --release --locked
topo=${CARGO_TARGET_DIR:-target}/release/topo
tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT
python3 benches/sysfs_tree.py "$tree"
echo "$(find "$tree/sys/bus/pci/devices" -type l | wc -l) PCI functions"

HWLOC_FSROOT=$tree HWLOC_COMPONENTS=linux,stop hyperfine -N --warmup 20 --runs 300 \
  -n 'topo show --root --no-nvml' "$topo show --root $tree --no-nvml" \
  -n 'topo show --root' "$topo show --root $tree" \
  -n 'lstopo-no-graphics' 'lstopo-no-graphics' \
  -n 'lspci -tv' "lspci -A linux-sysfs -O sysfs.path=$tree/sys/bus/pci -tv"
hyperfine -N --warmup 2 "$topo bandwidth example:dgx2" "$topo place --count 8 example:dgx2"
