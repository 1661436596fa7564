#!/bin/bash
# Times the commands once each on inputs at topo's limits: a host, a fabric, and a text of empty lines.
# Needs GNU time and python3. TOPO names a binary already built.
source "$(dirname "$0")/common.sh"

# Exit status 1 is a finding, not a failure.
measure() {
    env time -q -f "%e s\t%M KiB  topo $*" "$topo" "$@" >/dev/null || (($? == 1))
}

for depth in 3 63; do
    host=depth-$depth.json
    "$topo" capture example:dgx-h100 | python3 "$root/benches/make_largest_host.py" $depth >$host
    for command in check nccl 'show --json' 'place --count 64 --tp 8' "diff $host" 'export html'; do
        measure $command $host
    done
done

{ cat "$root/fixtures/fabric/designs/hpn-15k.toml"; printf 'pods = 13\nspine_uplinks = 8\ncores = 40\n'; } >13x.toml
"$topo" fabric export ibnetdiscover 13x.toml -o 13x.txt
for command in check 'show --ecmp' 'diff 13x.txt' 'diff 13x.toml'; do
    measure fabric $command 13x.txt
done
measure fabric diff 13x.toml 13x.toml

{ cat "$root"/tests/inputs/{topo-m,lspci-vv,ibstat,smi-q,nccl-tests}.txt; head -c 33000000 /dev/zero | tr '\0' '\n'; } >empty.txt
measure check empty.txt
