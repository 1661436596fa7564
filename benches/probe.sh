#!/usr/bin/env bash
# Times `topo show --root` beside lstopo and lspci on one tree, and the searches over 16 GPUs.
# Needs hyperfine, hwloc, pciutils and python3.
source "$(dirname "$0")/common.sh"
tree=$work/tree
python3 "$root/benches/sysfs_tree.py" "$tree"
echo "topo has $(stat -c %s "$topo") bytes"
echo "$(find "$tree/sys/bus/pci/devices" -type l | wc -l) PCI functions"

HWLOC_FSROOT=$tree HWLOC_COMPONENTS=linux,stop hyperfine -N --warmup 20 --runs 300 \
  -n 'topo show --root --no-nvml' "$topo show --root $tree --no-nvml" \
  -n 'topo show --root' "$topo show --root $tree" \
  -n 'lstopo-no-graphics' 'lstopo-no-graphics' \
  -n 'lspci -tv' "lspci -A linux-sysfs -O sysfs.path=$tree/sys/bus/pci -tv"
hyperfine -N --warmup 2 "$topo bandwidth example:dgx2" "$topo place --count 8 example:dgx2"
