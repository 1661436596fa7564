//! The `topo` program.

/// A fleet's check spends a tenth less time with this allocator than with glibc's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    gpu_topo::run()
}
