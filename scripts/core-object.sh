#!/bin/sh
# usage: core-object.sh OBJECT TARGET_DIR [cargo flags]
#
# Builds the Rust core as one object file whose only global symbols are pinfold_*, so that it
# links beside any other Rust library. The C libraries and the Haskell package are made from it.
# OBJECT is rewritten only when the core has changed.
set -eu
object=$1 target_dir=$2
shift 2

command -v cargo >/dev/null || {
  echo "pinfold: cargo is not on PATH, and the core is written in Rust; install it from https://rustup.rs" >&2
  exit 1
}
# Cargo's configuration may name a target, which adds a folder. Every run links its output into place
# anew, so the one archive that is there afterwards is this run's.
rm -f "$target_dir"/release/libpinfold.a "$target_dir"/*/release/libpinfold.a
cargo rustc --lib --release --locked --crate-type staticlib --target-dir "$target_dir" "$@"
for made in "$target_dir"/release/libpinfold.a "$target_dir"/*/release/libpinfold.a; do
  if [ -f "$made" ]; then archive=$made; fi
done
if [ "$object" -nt "$archive" ] && [ "$object" -nt "$0" ]; then exit 0; fi

tools=${CROSS_COMPILE:-}
mkdir -p "$(dirname "$object")"
# The archive's index is read with readelf: nm would hand the embedded LLVM bitcode to a plugin.
roots=$("${tools}readelf" --archive-index "$archive" | sed -n 's/^[[:space:]]*\(pinfold_[a-z0-9_]*\)$/--undefined=\1/p')
# Section groups are dissolved, or the final link would drop ours for another Rust library's.
# shellcheck disable=SC2086
"${tools}ld.bfd" --relocatable --force-group-allocation $roots "$archive" -o "$object.merged"
"${tools}objcopy" --wildcard --keep-global-symbol='pinfold_*' --remove-section='.llvm*' "$object.merged"
mv "$object.merged" "$object"
