#!/bin/bash
# Times the sign-off of 1,920 hosts with their runs, fabric and plan, against `jq empty` merely parsing
# the captures, and again with ten times the runs.
#
# Needs hyperfine, jq, python3 and GNU time. TOPO names a binary already built, and RUNS how often to
# time each command.
source "$(dirname "$0")/common.sh"

cat >design.toml <<END
schema = "topo.fabric.design/1"
gpus_per_host = 8
port_gbits_per_s = 400
hosts_per_group = 32
groups_per_pod = 60
leaf_uplinks = 32
spines = 256
END
topo fabric export ibnetdiscover design.toml -o fabric.txt
topo fabric export plan fabric.txt -o cables.csv
topo capture example:dgx-h100 -o host.json
python3 "$root/benches/make_cluster.py" host.json fabric.txt captures

slow=node0777
for rounds in 3 30; do
    for round in $(seq $rounds); do
        topo pairs 'node[0001-1920]' --round "$round"
    done | python3 "$root/benches/make_runs.py" runs-$rounds $slow
    command="topo check captures runs-$rounds --expect captures/node0001.json --fabric fabric.txt --plan cables.csv"
    env time -q -f %M -o peak $command --json >report.json || (($? == 1))
    blamed=$(jq -r '[.findings[] | select(.rule == "measured-low") | .hosts[]] | join(",")' report.json)
    [[ $blamed == "$slow" ]] || { echo "topo blamed '$blamed', and $slow is slow" >&2; exit 1; }
    echo "$((rounds * 960)) runs; peak memory $(($(cat peak) * 1024 / 1000000)) MB"
    commands+=("$command")
done
hyperfine -i --style basic --runs "${RUNS:-5}" "${commands[@]}" 'jq empty captures/*' 2>/dev/null
