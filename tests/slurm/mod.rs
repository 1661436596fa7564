//! topo under Debian's real Slurm. The tests need slurm-wlm, munge and root, so they are ignored.

mod cluster;
mod files;
mod recipes;
