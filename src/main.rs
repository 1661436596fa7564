//! The `topo` program.

fn main() -> std::process::ExitCode {
    gpu_topo::run()
}
