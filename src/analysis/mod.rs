//! Pure functions from the model to reports.

pub mod arrangement;
pub mod bandwidth;
pub mod classify;
pub mod collective;
pub mod contention;
pub mod cuda;
pub mod diff;
pub mod export;
pub mod fabric;
pub mod flow;
pub mod hops;
pub mod machine;
pub mod measured;
pub mod nics;
pub mod path;
pub mod place;
pub mod route;
pub mod rules;
pub mod show;
pub mod tree;

#[cfg(test)]
mod bandwidth_tests;
