//! Every hardware figure that topo uses, with its public source. Rates are GB/s in one direction.

mod amd;
mod bridges;
mod cpu;
mod lookup;
mod model;
mod name;
mod nic;
mod nvidia;
mod pcie;
pub mod products;

pub use amd::{family_of_gfx, is_discrete_amd};
pub use bridges::{
    is_chipset, is_emulated_bridge, is_gpu_bridge, is_layered_switch, is_one_chip, nccl_folds,
};
pub use cpu::{cpu_family_for_nccl, cpu_family_from_nccl};
pub use model::{Form, GpuModel, Vendor};
pub use nic::{is_efa, port_rate};
pub use nvidia::architecture::{architecture_lacks_nvlink, generation_of_family};
pub use nvidia::geforce::{is_geforce, lacks_pcie_p2p};
pub use nvidia::nvlink::{MOST_NVLINKS, NVLINK_PAYLOAD_SHARE, c2c_rate, nvlink_rate};
pub use pcie::{pcie_payload_share, pcie_rate};

/// The share of its ceiling that one large copy reaches on a healthy machine, from pinned memory.
/// fixtures/measured.md has the measurements.
pub const HEALTHY_COPY_PERCENT: u32 = 85;
