#!/bin/bash
# Times `topo check` on a journal and on an NCCL log, each with one failure at its end, against grep
# counting the lines that an operator would look for, and those that topo looks at. Then times
# a paste of one line.
#
#   benches/failures.sh [MEGABYTES]
#
# The default is 200, under TMPDIR. Needs hyperfine, jq, python3 and GNU time. TOPO names a binary
# already built, and RUNS how often to time each command.
source "$(dirname "$0")/common.sh"

python3 "$root/benches/make_journal.py" "${1:-200}" >journal.log
python3 "$root/benches/make_nccl_log.py" "${1:-200}" >job.log
echo "gpu017:4000:5000 [0] NCCL WARN NET/IB : mlx5_1:1 Got async event : port error" >>job.log
tail -n 1 journal.log >paste.txt

for each in journal.log:xid-79 job.log:rdma-port-error; do
    log=${each%:*}
    env time -q -f %M -o peak "$topo" check "$log" --json >report.json || true
    jq -e --arg cause "${each#*:}" 'any(.findings[].evidence[]; .observed == $cause)' report.json >/dev/null
    echo "$log: peak memory $(($(cat peak) * 1024 / 1000000)) MB"
    # grep stops at the first match when its output is /dev/null.
    hyperfine -N --ignore-failure --output pipe --style basic --runs "${RUNS:-5}" "$topo check $log" \
        "grep -cE 'Xid|AER:|DMAR|NCCL WARN|error' $log" \
        "grep -cFf $root/src/import/failures/table/words.txt $log"
done
hyperfine -N --ignore-failure --style basic "$topo check paste.txt"
