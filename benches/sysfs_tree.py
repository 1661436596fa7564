#!/usr/bin/env python3
"""Writes a made-up sysfs tree of a two-socket, 8-GPU server with about 300 PCI functions.

It has every file that topo, lstopo (HWLOC_FSROOT) and lspci (sysfs.path) read.
"""
import struct
import sys
from pathlib import Path

ROOT = Path(sys.argv[1])
CORES, THREADS = 112, 224
ENDPOINT, ROOT_PORT, UPSTREAM, DOWNSTREAM = 0, 4, 5, 6


def write(path, content):
    path = ROOT / path
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else f"{content}\n".encode())


def link(path, target):
    (ROOT / path).parent.mkdir(parents=True, exist_ok=True)
    (ROOT / path).symlink_to("../" * path.count("/") + target)


def mask(cpus):
    bits = f"{sum(1 << cpu for cpu in cpus):056x}"
    return ",".join(bits[start : start + 8] for start in range(0, len(bits), 8))


def node_cpus(node):
    return [cpu for cpu in range(THREADS) if cpu % CORES // (CORES // 2) == node]


def cpu_files(folder, listing, masked, cpus):
    write(f"{folder}/{listing}", ",".join(map(str, cpus)))
    write(f"{folder}/{masked}", mask(cpus))


def function(above, bus, slot, node, kind, ids, port=ENDPOINT, buses=None):
    address = f"0000:{bus:02x}:{slot // 8:02x}.{slot % 8}"
    path = f"{above}/{address}"
    config = bytearray(4096)
    struct.pack_into("<HHHH", config, 0, *ids, 0, 0x10)
    struct.pack_into("<H", config, 0x0A, kind)
    config[0x0E], config[0x34], config[0x40], config[0x42] = 0x80 | bool(buses), 0x40, 0x10, port << 4 | 2
    if buses:
        config[0x18:0x1B] = bytes([bus, *buses])
    write(f"{path}/config", bytes(config))
    attributes = {
        "class": f"0x{kind:04x}00", "vendor": f"0x{ids[0]:04x}", "device": f"0x{ids[1]:04x}",
        "subsystem_vendor": "0x0000", "subsystem_device": "0x0000", "revision": "0x00", "irq": 0,
        "numa_node": node, "power/runtime_status": "active", "resource": "0x0 0x0 0x0",
        "current_link_speed": "32.0 GT/s PCIe", "max_link_speed": "32.0 GT/s PCIe",
        "current_link_width": 16, "max_link_width": 16,
    }
    for name, value in attributes.items():
        write(f"{path}/{name}", value)
    cpu_files(path, "local_cpulist", "local_cpus", node_cpus(node))
    link(f"sys/bus/pci/devices/{address}", path)
    return path


write("proc/cpuinfo", "processor\t: 0\nmodel name\t: Made-up CPU")
for name in ("online", "possible", "present"):
    write(f"sys/devices/system/cpu/{name}", f"0-{THREADS - 1}")
for cpu in range(THREADS):
    core, folder = cpu % CORES, f"sys/devices/system/cpu/cpu{cpu}/topology"
    write(f"{folder}/physical_package_id", core // (CORES // 2))
    write(f"{folder}/core_id", core)
    for name in ("thread_siblings", "core_cpus"):
        cpu_files(folder, f"{name}_list", name, [core, core + CORES])
    for name in ("core_siblings", "package_cpus"):
        cpu_files(folder, f"{name}_list", name, node_cpus(core // (CORES // 2)))
write("sys/devices/system/node/online", "0-1")
for node in (0, 1):
    folder = f"sys/devices/system/node/node{node}"
    cpu_files(folder, "cpulist", "cpumap", node_cpus(node))
    write(f"{folder}/meminfo", f"Node {node} MemTotal: 1073741824 kB")
    write(f"{folder}/distance", "21 10" if node else "10 21")
    for slot in range(114):  # the CPU's own functions, which are most of a real server's
        function(f"sys/devices/pci0000:{0x7E + node * 0x80:02x}", 0x7E + node * 0x80, slot, node, 0x0880, (0x8086, 0x324D))
for gpu in range(8):
    bus, node, switch = 0x10 + gpu * 0x10 + gpu // 4 * 0x40, gpu // 4, (0x1000, 0xC030)
    path = function(f"sys/devices/pci0000:{bus:02x}", bus, 8, node, 0x0604, (0x8086, 0x352A), ROOT_PORT, (bus + 1, bus + 5))
    function(f"sys/devices/pci0000:{bus:02x}", bus, 0, node, 0x0880, (0x8086, 0x09A2))
    path = function(path, bus + 1, 0, node, 0x0604, switch, UPSTREAM, (bus + 2, bus + 5))
    for port, card in enumerate([(0x0302, (0x10DE, 0x2330)), (0x0207, (0x15B3, 0x1021)), (0x0108, (0x144D, 0xA824))]):
        own = bus + 3 + port
        device = function(function(path, bus + 2, port * 8, node, 0x0604, switch, DOWNSTREAM, (own, own)), own, 0, node, *card)
        if card[0] == 0x0207:
            nic = f"{device}/infiniband/mlx5_{gpu}"
            for name, value in {"state": "4: ACTIVE", "rate": "400 Gb/sec (4X NDR)", "link_layer": "InfiniBand"}.items():
                write(f"{nic}/ports/1/{name}", value)
            link(f"sys/class/infiniband/mlx5_{gpu}", nic)
