//! How far below its ceiling a figure may be. fixtures/measured.md has the measurements behind this.

use super::report::Medium;
use crate::capture::measurement::{Directions, Test, Traffic, Values};
use crate::hardware::HEALTHY_COPY_PERCENT;
use crate::units::Ceiling;
use crate::words::names;

/// Below this a collective measures latency.
const SMALL_BYTES: u64 = 32 << 20;
/// Likewise for one RDMA message. This is perftest's default.
const SMALL_MESSAGE_BYTES: u64 = 64 << 10;
/// From here on it comes near its best.
const LARGE_BYTES: u64 = 128 << 20;

/// Shares of a ceiling, in percent.
#[derive(Debug, Clone, Copy)]
pub struct Shares {
    /// What healthy machines reach.
    pub healthy: u32,
    /// The least that is still no fault.
    pub least: u32,
}

/// Why a test says nothing of bandwidth.
pub fn unjudged(test: &Test) -> Option<String> {
    let Values::Peak {
        largest_bytes,
        finished,
        ..
    } = test.values
    else {
        return None;
    };
    let size = names::size(largest_bytes);
    if !finished {
        Some(format!(
            "the benchmark stops at {size}, before its last size, so it is not judged"
        ))
    } else if test.traffic == Traffic::Rdma {
        let words = format!("messages of {size} say nothing of bandwidth; run it with -s 1048576");
        (largest_bytes < SMALL_MESSAGE_BYTES).then_some(words)
    } else {
        let words = format!(
            "the benchmark goes up to {size}, which says nothing of bandwidth; run it with -e 1G"
        );
        (largest_bytes < SMALL_BYTES).then_some(words)
    }
}

/// None for a test whose figures cannot be held to a ceiling.
pub fn shares(test: &Test, medium: Medium, ceiling: Ceiling) -> Option<Shares> {
    let is_large =
        !matches!(test.values, Values::Peak { largest_bytes, .. } if largest_bytes < LARGE_BYTES);
    let (healthy, least) = match (test.traffic, medium) {
        _ if test.directions != Directions::One || unjudged(test).is_some() => return None,
        (Traffic::HostContended | Traffic::OneWithAll | Traffic::PeerThroughHost, _) => {
            return None;
        }
        // One queue pair does not fill the fastest ports.
        (Traffic::Rdma, _) => (90, 40),
        (Traffic::AllReduce, Medium::Nvlink) if is_large => (80, 40),
        (Traffic::AllReduce | Traffic::OtherCollective, Medium::Nvlink) => (80, 10),
        (Traffic::AllReduce, Medium::Network) if is_large => (90, 30),
        (Traffic::AllReduce | Traffic::OtherCollective, _) => (50, 4),
        // Over PCIe a kernel, and its loads above all, can be far slower than the copy engines.
        (Traffic::PeerByKernel, _) => (80, 10),
        _ if !ceiling.complete => (80, 10),
        (Traffic::Peer, Medium::Pcie) => (HEALTHY_COPY_PERCENT, 25),
        _ => (HEALTHY_COPY_PERCENT, 50),
    };
    Some(Shares { healthy, least })
}
