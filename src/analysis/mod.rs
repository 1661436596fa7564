//! Pure functions from the model to reports.

pub mod fabric;
pub mod flow;
