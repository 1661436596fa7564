#!/bin/bash
# Times `topo fabric` on HPN's pod and on ten such pods, and against ibnetdiscover on a simulation.
#
#   benches/fabric.sh [DUMP]
#
# DUMP is real ibnetdiscover output to simulate; the default is a generated 10,240-link fabric.
# Needs hyperfine, GNU time, python3, ibsim-utils and infiniband-diags. TOPO names a binary already built.
dump=${1:+$(realpath "$1")}
source "$(dirname "$0")/common.sh"
simulator=
trap '[[ -z $simulator ]] || kill "$simulator"; rm -rf "$work"' EXIT

# Prints a command's mean time and peak memory. Exit status 1 is a finding, not a failure.
measure() {
    local status=0
    env time -q -f %M -o peak "$@" >/dev/null 2>errors || status=$?
    ((status < 2)) || { cat errors >&2; exit 1; }
    hyperfine -N -i --style none --runs 5 --export-csv times.csv "$*" 2>/dev/null
    awk -F, -v peak="$(cat peak)" -v name="$*" \
        'NR == 2 { printf "%7.3f s +- %.3f %5d MB  %s\n", $2, $3, peak * 1.024 / 1000, name }' times.csv
}

links() {
    topo fabric show "$1" --json | grep -m1 '"links"' | tr -dc 0-9
}

designs=$root/fixtures/fabric/designs
cp "$designs/hpn-15k.toml" 1x.toml
{ cat 1x.toml; printf 'pods = 10\nspine_uplinks = 8\ncores = 40\n'; } >10x.toml
for size in 1x 10x; do
    topo fabric export ibnetdiscover $size.toml -o $size.txt
    echo "$size: $(links $size.toml) links"
    measure topo fabric show $size.toml
    measure topo fabric check $size.toml
    measure topo fabric check $size.txt
    measure topo fabric path node0001:GPU0 node2000:GPU3 $size.toml
    measure topo fabric show $size.toml --ecmp
    measure topo fabric diff $size.toml $size.txt
    measure topo fabric place $size.toml --count 1024
    measure topo fabric check $size.txt --nodes 'node[0001-1024]'
done

topo capture example:dgx-h100 -o host.json
python3 "$root/benches/make_cluster.py" host.json 1x.txt hosts
echo "1x with $(find hosts -type f | wc -l) captures"
measure topo fabric place 1x.txt --hosts hosts --count 1024
measure topo fabric check 1x.txt --hosts hosts --nodes 'node[0001-1024]'

if [[ -z $dump ]]; then
    # This ibsim knows no rate above HDR.
    sed 's/= 400/= 200/; s/^hosts_per_group.*/hosts_per_group = 32/; s/= 64$/= 32/' \
        "$designs/fat-tree.toml" >plan.toml
    topo fabric export ibnetdiscover plan.toml -o subnet.txt
else
    cp "$dump" subnet.txt
fi
unset IBSIM_SERVER_NAME
export IBSIM_SOCKNAME=topo-bench-$$
ibsim -s -n -N 50000 -S 4000 -P 400000 subnet.txt >ibsim.log 2>&1 </dev/null &
simulator=$!
until grep -q "$IBSIM_SOCKNAME" /proc/net/unix; do
    kill -0 $simulator
    sleep 0.1
done
echo "simulated subnet: $(links subnet.txt) links"
measure ibsim-run ibnetdiscover
measure topo fabric check subnet.txt
