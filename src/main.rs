//! The `factorflow` binary.

/// A training step frees and asks for the same large buffers again, which this allocator keeps at hand.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    factorflow::main()
}
