//! The rules of `topo check`, one file each. They read only the capture, so a file gives the same
//! findings wherever it is read.

mod basis;
mod failures;
pub mod fleet;
mod inventory;
pub mod job;
mod nccl;
mod needs;
mod network;
mod nvlink;
pub mod pcie;
mod runner;
mod shared;
mod table;
#[cfg(test)]
mod tests;

pub use failures::copies::coverage::left_open as left_open_by_copies;
pub use needs::lacks_its_run;
pub use runner::{check, check_copies, check_job, check_with};
pub use table::pages;
