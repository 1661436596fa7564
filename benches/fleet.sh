#!/bin/bash
# Times `topo diff` and `topo check --expect` on fleets of eight-GPU hosts, against `jq empty` merely parsing the same files.
#
#   benches/fleet.sh [HOSTS...]
#
# The default is 1920 and 19200 hosts; the larger takes 1.6 GB under TMPDIR. Needs hyperfine, jq,
# python3 and GNU time. TOPO names a binary already built, and RUNS how often to time each command.
source "$(dirname "$0")/common.sh"

# Prints a command's mean wall and CPU time. Exit status 1 is a finding, not a failure.
measure() {
    hyperfine -i --style none --runs "${RUNS:-5}" --export-csv times.csv "$1" 2>/dev/null
    awk -F, -v name="$1" \
        'NR == 2 { printf "%8.3f s +- %.3f  (CPU %7.3f s)  %s\n", $2, $3, $5 + $6, name }' times.csv
}

(($#)) || set -- 1920 19200
topo capture example:dgx-h100 -o host.json
for hosts; do
    planted=$(python3 "$root/benches/make_fleet.py" host.json fleet "$hosts")
    env time -q -f %M -o peak topo diff fleet --json >report.json || (($? == 1))
    found=$(jq '.groups | length' report.json)
    if ((found != planted)); then
        echo "topo found $found groups, and the fleet has $planted" >&2
        exit 1
    fi
    echo "$hosts hosts, $(du -sm fleet | cut -f1) MiB, $found groups; peak memory $(($(cat peak) * 1024 / 1000000)) MB"
    measure 'topo diff fleet'
    env time -q -f %M -o peak topo check fleet --expect host.json --format csv >ticket.csv || (($? == 1))
    echo "$(grep -c ,error, ticket.csv) errors; peak memory $(($(cat peak) * 1024 / 1000000)) MB"
    measure 'topo check fleet --expect host.json'
    measure 'jq empty fleet/*'
    python3 "$root/benches/in_turns.py" "${RUNS:-5}" 'topo check fleet --expect host.json' "sh -c 'jq empty fleet/*'"
    rm -r fleet
done
