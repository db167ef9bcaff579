#!/usr/bin/env bash
# Packages every crate, and runs cargo on the binary as it is made of those packages alone.
#
#   scripts/check-packages.sh [check | build --release | ...]     the default is check
#
# It reuses this checkout's built dependencies, where `cargo package --workspace` builds them again for each crate.
set -euo pipefail
cd "$(dirname "$0")/.."
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cargo package --workspace --exclude factorflow-python --locked --no-verify --allow-dirty --quiet --target-dir "$scratch"
patches=()
for package in "$scratch"/package/factorflow-*.crate; do
    name=$(basename "${package%-*}")
    mkdir "$scratch/$name"
    tar -xzf "$package" -C "$scratch/$name" --strip-components 1
    [[ $name == factorflow ]] || patches+=(--config "patch.crates-io.$name.path='$scratch/$name'")
done
cd "$scratch/factorflow"
cargo "${@:-check}" "${patches[@]}"
