//! `topo measure`, through stand-ins for CUDA and NVML that are built here.

mod captures;
mod faults;
mod headers;
mod healthy;
mod host;
mod safety;
