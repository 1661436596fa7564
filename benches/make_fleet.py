#!/usr/bin/env python3
"""Writes a made-up fleet: make_fleet.py CAPTURE FOLDER HOSTS. Prints how many groups it holds.

No two files are the same. Each host has its own name, UUIDs, load, idle link speeds and error
counts. One in ten has other bus numbers, and one in fifty an older driver. None of that is a
difference. One in a hundred has one of 24 faults.
"""

import json
import pathlib
import random
import re
import sys


def plant(capture, fault):
    """A narrow link, an NVLink down or a slow NIC, at one of eight places."""
    kind, place = divmod(fault, 8)
    gpu = capture["gpus"][place]
    functions = {function["address"]: function for function in capture["pci"]}
    if kind == 0:
        card = functions[gpu["address"]]
        card["link"]["lanes"] = functions[card["parent"]]["link"]["lanes"] = 8
    elif kind == 1:
        gpu["nvlinks"][0]["state"] = 0
    else:
        nics = [function for function in capture["pci"] if "rdma" in function]
        nics[place]["rdma"][0]["ports"][0]["mbits_per_s"] //= 2


def template(source, fault):
    """The capture as `topo capture` lays it out, with a %(name)s for all that varies."""
    capture = json.loads(source)
    if fault is not None:
        plant(capture, fault)
    capture["host"]["name"] = "%(host)s"
    capture["driver"]["version"] = "%(driver)s"
    functions = {function["address"]: function for function in capture["pci"]}
    for number, gpu in enumerate(capture["gpus"]):
        card = functions[gpu["address"]]
        for end in (card, functions[card["parent"]]):
            end["link"]["generation"] = f"<generation{number}>"
        gpu["uuid"] = f"GPU-%(serial)08x-0000-0000-0000-{number:012x}"
        gpu["utilization_percent"] = f"<load{number}>"
        gpu["nvlinks"][1]["errors"]["replay"] = "<replays>"
    text = re.sub(r'"<(\w+)>"', r"%(\1)d", json.dumps(capture, indent=2))
    return text + "\n"


def renumber(text, step):
    return re.sub(r'(?<="0000:)[0-9a-f]{2}', lambda bus: f"{int(bus[0], 16) + step:02x}", text)


def main(capture, folder, hosts):
    source, folder = pathlib.Path(capture).read_text(), pathlib.Path(folder)
    folder.mkdir(parents=True)
    rng = random.Random(1)
    templates = {}
    for number in range(1, int(hosts) + 1):
        fault = rng.randrange(24) if rng.random() < 0.01 else None
        if fault not in templates:
            templates[fault] = template(source, fault)
        values = {
            "host": f"gpu{number:05}",
            "driver": "565.57.01" if rng.random() < 0.02 else "570.124.06",
            "serial": rng.getrandbits(32),
            "replays": rng.randrange(100),
        }
        for gpu in range(8):
            busy = rng.random() < 0.5
            values[f"load{gpu}"] = rng.randrange(50, 101) if busy else 0
            values[f"generation{gpu}"] = 5 if busy else rng.choice([1, 2, 5])
        text = templates[fault] % values
        if rng.random() < 0.1:
            text = renumber(text, rng.randrange(1, 16))
        (folder / f"{values['host']}.json").write_text(text)
    print(len(templates))


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
