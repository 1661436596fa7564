#!/bin/bash
# Times `topo nccl` on the log of 2,048 ranks, against grep merely counting its lines.
#
#   benches/nccl_log.sh [MEGABYTES...]
#
# The default is 200 and 2000, under TMPDIR. Needs hyperfine, jq, python3 and GNU time. TOPO names a
# binary already built, and RUNS how often to time each command.
source "$(dirname "$0")/common.sh"

(($#)) || set -- 200 2000
for size; do
    python3 "$root/benches/make_nccl_log.py" "$size" >job.log
    env time -q -f %M -o peak "$topo" nccl job.log --json >report.json
    jq -e '(.hosts | length) == 256 and .verdict == "passed"' report.json >/dev/null
    echo "$size MB; peak memory $(($(cat peak) * 1024 / 1000000)) MB"
    # grep stops at the first match when its output is /dev/null.
    hyperfine --output pipe --style basic --runs "${RUNS:-5}" "$topo nccl job.log" "grep -c 'NCCL INFO' job.log"
done
