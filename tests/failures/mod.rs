//! Errors and logs, from a line to a cause and a fix. Every text is written afresh, and none is
//! recorded.

mod jobs;
mod kernel;
mod lines;
mod long_logs;

use crate::common::{checked, items};
use serde_json::Value;

/// GPU3 of `example:dgx-h100`, as an Xid names it.
const GPU3: &str = "PCI:0000:53:00";

fn xid(address: &str, number: u32) -> String {
    format!("NVRM: Xid ({address}): {number}, pid=4100, name=python3, details\n")
}

/// PyTorch's watchdog on one rank.
fn timeout(rank: u32) -> String {
    format!(
        "[rank{rank}]:[E ProcessGroupNCCL.cpp:563] [Rank {rank}] Watchdog caught collective \
         operation timeout: WorkNCCL(SeqNum=9, OpType=ALLREDUCE, Timeout(ms)=600000) ran for \
         600044 milliseconds before timing out.\n"
    )
}

/// An RDMA request of host `n{rank}` that got no answer.
fn unanswered(rank: u32, peer: &str) -> String {
    format!(
        "n{rank}:100:130 [0] net_ib.cc:1 NCCL WARN NET/IB : Got completion from peer {peer}<4000> \
         with status=12 opcode=0 len=0 vendor err 129 (Recv) hca mlx5_1\n"
    )
}

fn evidence<'a>(finding: &'a Value, what: &str) -> &'a Value {
    let found = items(&finding["evidence"])
        .iter()
        .find(|value| value["what"] == what);
    found.map_or(&Value::Null, |value| &value["observed"])
}

/// Each finding that has a cause, as `severity rule cause`.
fn causes(report: &Value) -> Vec<String> {
    let line = |finding: &Value| {
        let words = [
            &finding["severity"],
            &finding["rule"],
            evidence(finding, "cause"),
        ];
        Some(
            words
                .map(Value::as_str)
                .into_iter()
                .collect::<Option<Vec<_>>>()?
                .join(" "),
        )
    };
    items(&report["findings"]).iter().filter_map(line).collect()
}

/// The report on a capture with a text pasted under it.
fn beside(host: &Value, text: &str) -> Value {
    checked(&format!("{host:#}\n{text}"))
}
