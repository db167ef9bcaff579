#!/usr/bin/env bash
# Runs a CUDA build of factorflow on a machine with no GPU, on a stand-in for NVIDIA's driver. For x86-64 Linux.
#
#   scripts/gpu/stand-in.sh compile BINARY [CONFIG] [FLAGS...]
#       Has the real NVRTC and ptxas compile every kernel of both stages' steps, for sm_80 and sm_90, and prints the
#       launches and memory of a step. No kernel runs, so values and times mean nothing. CONFIG is flow-cars3d.
#   scripts/gpu/stand-in.sh emulate COMMAND...
#       Runs the command, with each kernel's CUDA source compiled by g++ and run on the CPU. That is slow. It tests the
#       kernels' logic, padded rows, graphs and the rounding of tensor cores, and cannot show a race.
#
# It needs g++, and pip for NVIDIA's packages, which are kept in TOOLKIT (default: target/cuda-13.0).
# ARCHITECTURES lists those to compile for. STAND_IN_MEMORY sets the card's bytes, and STAND_IN_DRIVER its CUDA version,
# as 13000.
set -euo pipefail

sources=$(dirname "$(realpath "$0")")/stand-in
if (($# < 2)) || [[ $1 != compile && $1 != emulate ]]; then
    echo "usage: $0 compile BINARY [CONFIG] [FLAGS...], or $0 emulate COMMAND..." >&2
    exit 2
fi
toolkit=$(realpath -m "${TOOLKIT:-$sources/../../../target/cuda-13.0}")
export CUDA_PATH=$toolkit/nvidia/cu13
if [[ ! -x $CUDA_PATH/bin/ptxas ]]; then
    python3 -m pip install --quiet --no-deps --target "$toolkit" nvidia-cuda-{nvrtc,runtime,crt,cccl,nvcc}'==13.0.*'
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
build() {
    g++ -std=c++20 -O1 -Wall -shared -fPIC -Wl,-soname,libcuda.so -I"$CUDA_PATH/include" -o "$scratch/libcuda.so" "$@"
}

if [[ $1 == emulate ]]; then
    export STAND_IN_KERNELS=$toolkit/emulated STAND_IN_SOURCES=$sources STAND_IN_DRIVER_FILE=$scratch/libcuda.so
    export STAND_IN_MEMORY=${STAND_IN_MEMORY:-8000000000}
    mkdir -p "$STAND_IN_KERNELS"
    build "$sources"/{driver,emulate}.cpp
    ln -s libcuda.so "$scratch/libnvrtc.so"
    LD_LIBRARY_PATH=$scratch${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} "${@:2}"
    exit
fi

build "$sources"/{driver,compile}.cpp
export LD_LIBRARY_PATH=$scratch:$CUDA_PATH/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export FACTORFLOW_CACHE=$scratch/cache FACTORFLOW_GPU_OFF=probe,${FACTORFLOW_GPU_OFF:-}
for architecture in ${ARCHITECTURES:-80 90}; do
    export STAND_IN_ARCHITECTURE=$architecture STAND_IN_KERNELS=$scratch/sm_$architecture
    mkdir "$STAND_IN_KERNELS"
    "$2" profile "${3:-flow-cars3d}" --device cuda --steps 1 "${@:4}" | tail -n 3
    for ptx in "$STAND_IN_KERNELS"/*.ptx; do
        "$CUDA_PATH/bin/ptxas" --verbose --output-file "$scratch/cubin" \
            --gpu-name "$(awk '$1 == ".target" { print $2 }' "$ptx")" "$ptx" 2>>"$STAND_IN_KERNELS/log" ||
            { tail "$STAND_IN_KERNELS/log" >&2 && exit 1; }
    done
    awk -v name="sm_$architecture" '
        /Compiling entry/ { kernels++ }
        /spill stores/ && $5 > 0 { spilling++ }
        /Used .* registers/ && $5 > most { most = $5 }
        END { printf "%s: %d kernels compiled, with at most %d registers; %d spill\n", name, kernels, most, spilling }
    ' "$STAND_IN_KERNELS/log"
done
