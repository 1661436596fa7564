#!/usr/bin/env bash
# Times `topo show --root` beside lstopo and lspci on one tree, and the searches over 16 GPUs.
# Needs hyperfine, hwloc, pciutils and python3.
source "$(dirname "$0")/common.sh"
tree=$work/tree
python3 "$root/benches/sysfs_tree.py" "$tree"
echo "topo has $(stat -c %s "$topo") bytes"
echo "$(find "$tree/sys/bus/pci/devices" -type l | wc -l) PCI functions"

HWLOC_FSROOT=$tree HWLOC_COMPONENTS=linux,stop python3 "$root/benches/in_turns.py" 400 \
  'topo show --root tree' 'topo show --root tree --no-nvml' \
  "lspci -A linux-sysfs -O sysfs.path=$tree/sys/bus/pci -tv" lstopo-no-graphics
hyperfine -N --warmup 2 "$topo bandwidth example:dgx2" "$topo place --count 8 example:dgx2"
