//! The typed graphs, and the table of hardware figures.

mod build;
mod device;
pub mod fabric;
pub mod hardware;
mod inventory;
mod link;
mod nvlink;
mod topology;

pub use device::{Device, DeviceId, Gpu, Kind, Nic, NvPeer, NvPort};
pub use link::{Link, PcieLink, Reading};
pub use topology::{Endpoint, LinkId, Node, NodeId, Topology};
