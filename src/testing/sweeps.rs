//! How much of a long sweep is tried. A plain `cargo test` tries a fixed sample, to be quick, and
//! `TOPO_TEST_ALL=1` tries it whole, as CI does.

/// A sample has one case in so many. It is prime, so that it does not keep step with a product.
const SAMPLE: usize = 5;

fn step() -> usize {
    std::env::var_os("TOPO_TEST_ALL").map_or(SAMPLE, |_| 1)
}

/// The cases to try, of all that there are.
pub fn sample<T>(all: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
    all.into_iter().step_by(step())
}

/// How many random cases to try, where a whole sweep has `all`.
pub fn cases(all: usize) -> usize {
    all.div_ceil(step())
}
