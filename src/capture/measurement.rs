//! What a benchmark printed. GPUs are numbered as the benchmark numbered them.

use crate::units::Rate;
use std::collections::BTreeMap;

#[derive(Debug)]
pub struct Measurements {
    pub tool: &'static str,
    pub gpus: BTreeMap<usize, MeasuredGpu>,
    pub tests: Vec<Test>,
}

#[derive(Debug, Default)]
pub struct MeasuredGpu {
    pub name: String,
    pub domain: Option<u32>,
    pub bus: Option<u8>,
}

#[derive(Debug)]
pub struct Test {
    pub name: String,
    pub traffic: Traffic,
    pub directions: Directions,
    pub values: Values,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Traffic {
    /// From the row's GPU to the column's.
    Peer,
    /// The same with P2P turned off.
    PeerThroughHost,
    /// Between host memory and the column's GPU.
    Host,
    /// The same for all GPUs at once, which share the memory unevenly even on a healthy host.
    HostContended,
    /// Between the column's GPU and all the others at once.
    OneWithAll,
    AllReduce,
    OtherCollective,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Directions {
    One,
    Sum,
    /// Both directions were busy, and the tool's versions differ in whether they add them.
    ProbablyOne,
}

#[derive(Debug)]
pub enum Values {
    /// Row, column and figure.
    Cells(Vec<(usize, usize, Rate)>),
    /// The cells added up, where the file has only that.
    Total(Rate),
    /// The best bus bandwidth of a collective.
    Peak(Rate),
}
