//! Machines for unit tests: the examples, with faults planted in their observations.
//! The tests that span many folders are here too: the laws of ceilings, the schemas, the fuzzers.

mod ceiling_laws;
mod cut_texts;
mod fabric_fuzz;
pub mod fabric_net;
mod fabric_schemas;
mod host_fuzz;
pub mod sweeps;

use crate::capture::{Capture, PciFunction};
use crate::host::join::Parts;
use crate::host::{Device, Endpoint, Facts, Topology};
use crate::import::ImportError;
use crate::units::{Generation, Lanes, LinkMode, PciAddress};

/// The capture of a built-in machine.
pub fn example(name: &str) -> Capture {
    crate::examples::capture(name).unwrap()
}

/// The names of all the built-in machines.
pub fn examples() -> Vec<&'static str> {
    crate::examples::names().collect()
}

/// The host that a capture shows. A planted fault must leave the capture valid.
pub fn topology(capture: &Capture) -> Topology {
    capture.validate().unwrap();
    Topology::new(capture.clone())
}

/// The device of this name, such as `GPU3` or `mlx5_0`.
pub fn device<'a>(topology: &'a Topology, name: &str) -> &'a Device {
    match topology.find(name).unwrap() {
        Endpoint::Device(id) => &topology[id],
        other => panic!("{other:?} is no device"),
    }
}

/// A PCIe link's mode: `mode(5, 16)` is Gen5 x16.
pub fn mode(generation: u32, lanes: u32) -> LinkMode {
    LinkMode {
        generation: Generation::new(generation),
        lanes: Lanes::new(lanes),
    }
}

/// The PCI function at an address, to be changed.
pub fn function_at(capture: &mut Capture, address: PciAddress) -> &mut PciFunction {
    capture
        .pci
        .iter_mut()
        .find(|function| function.address == address)
        .unwrap()
}

/// The function of `GPU3` or `mlx5_0`, or the bridge that many `levels` above it.
pub fn function<'a>(capture: &'a mut Capture, name: &str, levels: usize) -> &'a mut PciFunction {
    let mut address = device(&topology(capture), name).address.unwrap();
    for _ in 0..levels {
        address = function_at(capture, address).parent.unwrap();
    }
    function_at(capture, address)
}

/// Sets both ends of a link: the device's own at level 0, its switch's uplink at level 2.
pub fn train(capture: &mut Capture, name: &str, level: usize, mode: LinkMode) {
    function(capture, name, level).link = mode;
    function(capture, name, level + 1).link = mode;
}

/// Gives every bus another number, in another order, as a different firmware might.
pub fn renumber(capture: &mut Capture, seed: u64) {
    let mut buses: Vec<u8> = (0..=255).collect();
    fastrand::Rng::with_seed(seed).shuffle(&mut buses);
    let moved = |address: &mut PciAddress| address.bus = buses[usize::from(address.bus)];
    for function in &mut capture.pci {
        moved(&mut function.address);
        function
            .parent
            .iter_mut()
            .chain(&mut function.physical_function)
            .chain(&mut function.dma_function)
            .for_each(moved);
        function
            .root_bus
            .iter_mut()
            .for_each(|root| root.bus = buses[usize::from(root.bus)]);
    }
    for gpu in &mut capture.gpus {
        gpu.address.iter_mut().for_each(moved);
        gpu.nvlinks
            .iter_mut()
            .flatten()
            .filter_map(|link| link.peer.as_mut())
            .for_each(moved);
    }
}

/// A fixed seed and few cases, so that property tests are repeatable and quick.
pub fn property_config(cases: usize) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(2026);
    proptest::test_runner::Config {
        cases: sweeps::cases(cases) as u32,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}

/// The joined facts of a text about one host.
pub fn read(text: &str) -> Result<Facts, ImportError> {
    let parts = crate::import::read(text.as_bytes())?;
    Ok(Parts::new(parts).unwrap().join())
}
