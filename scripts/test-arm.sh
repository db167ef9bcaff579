#!/usr/bin/env bash
# Cross-compiles the kernels for 64-bit ARM, and runs their tests on NEON under QEMU.
#
# It needs rustup, and Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user.
set -euo pipefail
cd "$(dirname "$0")/.."

target=aarch64-unknown-linux-gnu
rustup target add $target
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu"

# Only the kernels are optimised in full. `promises::` starts the tests' own binary, which would not go through QEMU.
cargo test --release --locked --package factorflow-kernels --lib --test kernels --target $target \
    --config 'profile.release.package."*".opt-level=1' \
    --config profile.release.package.factorflow-kernels.debug-assertions=true -- --skip promises::
