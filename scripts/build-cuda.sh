#!/usr/bin/env bash
# Builds the CUDA binary. It needs no GPU and no CUDA toolkit: the driver and NVRTC are loaded when it runs.
# Arguments go to `cargo build`, in place of --release.
#
#   CUDARC_CUDA_VERSION  the CUDA of the machine that will run it, as 13000 for 13.0 (the default) or 12080 for 12.8
#   LLVM_FROM_CONDA=1    where GitHub cannot be reached: link conda-forge's LLVM (through micromamba) in place of the
#                        bundle that CubeCL's build downloads. Kernels are compiled by NVRTC, so it is never called.
set -euo pipefail
cd "$(dirname "$0")/.."

export CUDARC_CUDA_VERSION=${CUDARC_CUDA_VERSION:-13000}
if [ -n "${LLVM_FROM_CONDA:-}" ]; then
    # The build takes a bundle under XDG_DATA_HOME as installed when it finds this marker.
    export XDG_DATA_HOME=${XDG_CACHE_HOME:-$HOME/.cache}/factorflow-build
    marker=$XDG_DATA_HOME/tracel/tracel-llvm-23.1.0-4/.tracel-llvm-installed
    if [ ! -e "$marker" ]; then
        micromamba create --yes --prefix "${marker%/*}" --channel conda-forge llvmdev libxml2-devel zlib zstd
        touch "$marker"
    fi
fi
cargo build --locked --features cuda "${@:---release}"
