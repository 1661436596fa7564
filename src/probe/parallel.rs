//! Reads many devices on several threads, since the probe's time goes to opening small files.

use crate::capture::{Capture, Cause, Topic};
use std::sync::Mutex;
use std::thread;

/// What could not be read of one device.
#[derive(Default)]
pub struct Gaps(Vec<Unread>);

/// The arguments of one call to [`Capture::add_gap`], kept until the threads have ended.
struct Unread {
    topic: Topic,
    cause: Cause,
    device: Option<String>,
    reason: String,
}

impl Gaps {
    /// Notes a gap, as [`Capture::add_gap`] does.
    pub fn add(
        &mut self,
        topic: Topic,
        cause: Cause,
        device: Option<String>,
        reason: impl Into<String>,
    ) {
        let reason = reason.into();
        self.0.push(Unread {
            topic,
            cause,
            device,
            reason,
        });
    }
}

/// Calls `read` on every item, and adds the gaps that it notes to the capture. Results and gaps
/// keep the order of the items.
pub fn each<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    capture: &mut Capture,
    read: impl Fn(T, &mut Gaps) -> R + Sync,
) -> Vec<R> {
    let mut slots = Vec::from_iter(
        items
            .into_iter()
            .map(|item| (Some(item), None, Gaps::default())),
    );
    let queue = Mutex::new(slots.iter_mut());
    let next = || queue.lock().ok()?.next();
    let work = || {
        while let Some((item, result, gaps)) = next() {
            *result = item.take().map(|item| read(item, gaps));
        }
    };
    thread::scope(|scope| {
        // Where no thread can start, this one empties the queue.
        let _ = thread::Builder::new().spawn_scoped(scope, work);
        work();
    });
    let keep = |(_, result, Gaps(gaps)): (_, Option<R>, _)| {
        for gap in gaps {
            capture.add_gap(gap.topic, gap.cause, gap.device, gap.reason);
        }
        result
    };
    slots.into_iter().filter_map(keep).collect()
}

/// Runs `aside` on a thread of its own, and `here` on this one.
pub fn both<A: Send, B>(aside: impl Fn() -> A + Sync, here: impl FnOnce() -> B) -> (A, B) {
    thread::scope(|scope| {
        let helper = thread::Builder::new().spawn_scoped(scope, &aside);
        let own = here();
        // Where no thread can start, this one does both.
        let other = helper.ok().and_then(|helper| helper.join().ok());
        (other.unwrap_or_else(&aside), own)
    })
}
