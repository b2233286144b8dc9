#!/bin/bash
# A Rust program that depends on pinfold, from its packaged crate or from a git URL.
. tests/packaging/common.sh

# uses WHAT DEPENDENCY...
uses() {
  printf '%s\n' '[package]' 'name = "user"' 'edition = "2021"' '[dependencies]' 'allocator-api2 = "0.4"' "${@:2}" >user/Cargo.toml
  rm -f user/Cargo.lock
  expect "$1" 6000 "$(cd user && cargo run --quiet)"
}
# The crates that the manifest in $1 builds, given cargo's other flags.
crates() { (cd "$1" && cargo tree --quiet --edges normal --prefix none --format '{p}' "${@:2}" | cut -d' ' -f1 | sort -u); }

publish source
cp -r "$here/rust" user

(cd source && quietly cargo package --locked --no-verify)
tar -xf source/target/package/pinfold-*.crate
mv pinfold-* crate
uses "from the packaged crate" 'pinfold = { path = "../crate" }'
# Without link-time optimisation the hot path is inlined into the user's own objects.
expect "in a release build" 6000 "$(cd user && cargo run --quiet --release)"
(cd user && quietly cargo clippy -- -D warnings)
expect "the crate holds its licences" "LICENSE-APACHE LICENSE-MIT" "$(cd crate && echo LICENSE-*)"
expect "the crate holds no Haskell" "" "$(find crate -name '*.hs')"

uses "beside a cudarc with another CUDA version" \
  'pinfold = { path = "../crate", default-features = false }' \
  'cudarc = { version = "0.19", default-features = false, features = ["cuda-13000"] }'

# Only checked, because linking would need the CUDA toolkit.
sed -i 's/"cuda-13000"/"cuda-11040", "dynamic-linking"/' user/Cargo.toml
(cd user && quietly cargo check)
echo "ok: beside a cudarc that links to the driver"

uses "from a git URL" "pinfold = { git = \"file://$scratch/source\" }"

expect "the command-line tool needs clap" clap "$(crates source --features cli | grep -x clap)"
expect "a user of the library builds nothing that only the tool or Haskell needs" "" \
  "$(crates user | grep -x -e clap -e serde_json -e fearless_simd || true)"
