#!/usr/bin/env bash
# Times `topo place` on made-up hosts of 72 GPUs, and at 16, the largest exact search.
# Needs hyperfine, jq and python3. TOPO names a binary already built, and RUNS how often to time each.
source "$(dirname "$0")/common.sh"

# Prints the mean wall time of one placement, and whether its search was exact.
measure() {
    local name=$1 exact
    shift
    exact=$("$topo" place --json "$@" | jq -r 'if .exact then "exact" else "best found" end')
    hyperfine -N --style none --runs "${RUNS:-5}" --export-json "$work/times.json" \
        "$(printf '%q ' "$topo" place "$@")" 2>/dev/null
    printf '%7.3f s  %-10s  %s\n' "$(jq '.results[0].mean' "$work/times.json")" "$exact" "$name"
}

# Pastes, then whole PCIe trees with NVSwitches and with no NVLink.
for shape in switch bridged islands pcie; do
    { printf 'GPU %d: NVIDIA H100 80GB HBM3\n' {0..71}; python3 "$root/benches/make_gpus.py" $shape 72; } >"$work/$shape"
done
for example in dgx-h100 rtx-pro-5000; do
    "$topo" capture example:$example | python3 "$root/benches/widen_host.py" 9 >"$work/$example"
done
for host in switch bridged islands pcie dgx-h100 rtx-pro-5000; do
    for request in '--tp 2' '--tp 4' '--tp 8' '--tp 18' '--tp 36' '--count 32 --tp 4' '--count 16'; do
        read -ra flags <<<"$request"
        measure "72 GPUs, $host, $request" "${flags[@]}" "$work/$host"
    done
done
for request in '--tp 2' '--tp 4' '--tp 8' '--count 8 --tp 2' '--count 8'; do
    read -ra flags <<<"$request"
    measure "16 GPUs, dgx2, $request" "${flags[@]}" example:dgx2
done
