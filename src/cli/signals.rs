//! Keeps topo alive for as long as it takes to put a file in place.

use libc::c_int;
use std::sync::atomic::{AtomicI32, Ordering};

/// Puts off the signals that end a program until it is dropped. A mask would cover only one thread.
pub struct HeldSignals([(c_int, libc::sighandler_t); 5]);

/// A bit for each signal that has come while it was held.
static ARRIVED: AtomicI32 = AtomicI32::new(0);

#[allow(unsafe_code)]
impl HeldSignals {
    pub fn new() -> Self {
        extern "C" fn note(signal: c_int) {
            ARRIVED.fetch_or(1 << signal, Ordering::SeqCst);
        }
        let handler = note as extern "C" fn(c_int) as libc::sighandler_t;
        let signals = [
            libc::SIGHUP,
            libc::SIGINT,
            libc::SIGQUIT,
            libc::SIGTERM,
            libc::SIGXFSZ,
        ];
        // SAFETY: the handler only changes an atomic.
        Self(signals.map(|signal| (signal, unsafe { libc::signal(signal, handler) })))
    }
}

#[allow(unsafe_code)]
impl Drop for HeldSignals {
    fn drop(&mut self) {
        for (signal, before) in self.0 {
            // SAFETY: this puts back what was there, so a signal that was ignored still is.
            unsafe {
                libc::signal(signal, before);
                if ARRIVED.fetch_and(!(1 << signal), Ordering::SeqCst) & 1 << signal != 0 {
                    libc::raise(signal);
                }
            }
        }
    }
}
