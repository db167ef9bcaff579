#!/usr/bin/env bash
# Packs all that run.sh needs on a machine with no network and no cargo, in pieces of under 60 MiB.
#
#   scripts/gpu/pack.sh BINARY CARS3D FOLDER
#
# BINARY is from scripts/build-cuda.sh. CARS3D is a file or folder that `factorflow data import cars3d --from` takes.
# FOLDER, which must be new, gets run.sh, SHA256SUMS and the pieces.
set -euo pipefail

if (($# != 3)) || [[ ! -x $1 || ! -e $2 || -e $3 ]]; then
    echo "usage: $0 BINARY CARS3D FOLDER, where BINARY is a built factorflow and FOLDER is new" >&2
    exit 2
fi
binary=$(realpath "$1") data=$(realpath "$2") folder=$(realpath -m "$3")
cd "$(dirname "$0")/../.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$folder" "$scratch/lib" "$scratch/data"

strip -o "$scratch/factorflow" "$binary"
# The C and C++ runtimes are the other machine's own.
ldd "$binary" | awk '$3 ~ /^\// && $1 !~ /^lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so/ { print $3 }' |
    xargs -r cp --dereference --target-directory "$scratch/lib"
ln -s "$data" "$scratch/data/"

pieces() { xz -T0 "$2" | split --bytes=59M --numeric-suffixes - "$folder/$1.tar.xz."; }
tar -c --exclude=__pycache__ benches -C "$scratch" factorflow lib | pieces program -2
tar -c --dereference -C "$scratch" data | pieces data -0
cp scripts/gpu/run.sh "$folder/"
cd "$folder"
sha256sum -- *.tar.xz.* >SHA256SUMS
du -h -- *
