//! The tests that run the real binary. `cargo test --test cli NAME::` runs those of one file.

#[path = "../src/testing/fabric_net.rs"]
mod cabling;
mod common;
#[path = "../src/testing/sweeps.rs"]
mod sweeps;

mod amd;
mod bandwidth;
mod big_machines;
mod capture;
mod check;
mod cleaner;
mod diff;
mod docs;
mod export_files;
mod export_pictures;
mod fabric;
mod failures;
mod fleet;
mod fleet_check;
mod gate;
mod import;
mod interrupted;
mod join;
mod join_laws;
mod layout;
mod lspci;
mod measure;
mod misreads;
mod models;
mod nccl;
mod next_step;
mod nothing_lost;
mod nvml;
mod paste;
mod place;
mod place_nics;
mod probe;
mod readers;
mod recipes;
mod reference;
mod released;
mod show;
mod signoff;
mod slurm;
mod transports;
mod verdicts;
