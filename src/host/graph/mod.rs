//! One host as a typed graph.
//!
//! `build` makes it in steps: `inventory` finds the devices, `nvlink` and `xgmi` work out where
//! their links go, `tree` lays out the PCI tree, and `gpu_links` adds the links that bypass it.
//! `topology` has the result, and the questions that can be asked of it.

mod bonds;
mod build;
pub mod counters;
mod data_direct;
mod device;
mod driver;
mod endpoint;
mod gpu_links;
mod inventory;
mod link;
mod link_ends;
mod nics;
mod nvlink;
mod topology;
mod tree;
mod xgmi;

pub use device::{Device, DeviceId, DeviceKind, Gpu, Kind, LinkId, Nic, NodeId, NvPeer, NvPort};
pub use endpoint::Endpoint;
pub use link::{Link, PcieLink, Reading};
pub use topology::{Node, Topology};
