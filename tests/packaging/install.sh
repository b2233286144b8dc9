#!/bin/bash
# `make install`, then C and C++ programs through pkg-config and CMake, static and shared.
make_flags=${MAKEFLAGS:-}
. tests/packaging/common.sh

# Staged, then moved: nothing installed may know where it was meant to go.
# The PATH is like sudo's, which has no cargo.
PATH=/usr/bin:/bin MAKEFLAGS=$make_flags quietly make -C "$checkout" install DESTDIR="$scratch/staged here" PREFIX=/opt/pinfold
mv "staged here/opt/pinfold" prefix
prefix=$scratch/prefix
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig

needs_shared() { readelf --dynamic "$1" | grep -c 'NEEDED.*\[libpinfold\.so\.0\]' || true; }
globals() { readelf --wide "$@" | awk '$5 ~ /GLOBAL|WEAK/ && $7 != "UND" { print $8 }' | sort -u; }
# runs PROGRAM 0|1: it works, without or with the shared library.
runs() {
  expect "$1" "4096 bytes live, shared: $2" "$(env -i "./$1"), shared: $(needs_shared "$1")"
}

declared=$(cc -E -P "$prefix/include/pinfold.h" | grep -oP '\bpinfold_\w+(?=\()' | sort -u)
expect "the shared library exports the header's functions alone" "$declared" "$(globals --dyn-syms prefix/lib/libpinfold.so)"
expect "the static library exports the header's functions alone" "$declared" "$(globals --syms prefix/lib/libpinfold.a)"
expect "dlclose cannot unload the library" 1 "$(readelf --dynamic prefix/lib/libpinfold.so | grep -c NODELETE)"
expect "the crate and the Haskell package have one version" \
  "$(pkg-config --modversion pinfold)" "$(sed -n 's/^version: *//p' "$checkout/pinfold.cabal")"

libdir=$(pkg-config --variable=libdir pinfold)
cc="cc -std=c99 -pedantic -Wall -Wextra -Werror $here/c/user.c $(pkg-config --cflags pinfold)"
$cc $(pkg-config --libs pinfold) -Wl,-rpath,"$libdir" -o shared
runs shared 1
$cc "$libdir/libpinfold.a" -o archive
runs archive 0
quietly $cc -static $(pkg-config --static --libs pinfold) -o static
runs static 0

# The other library brings its own Rust standard library, and both must still unwind.
clippy-driver -D warnings --edition 2024 --crate-type staticlib -O "$here/c/neighbour.rs" -o neighbour.a
$cc -DNEIGHBOUR "$libdir/libpinfold.a" neighbour.a -o ours-first
runs ours-first 0
$cc -DNEIGHBOUR neighbour.a "$libdir/libpinfold.a" -o ours-last
runs ours-last 0

quietly cmake -S "$here/c" -B cmake -DCMAKE_PREFIX_PATH="$prefix"
quietly cmake --build cmake
runs cmake/c-pinfold 1
runs cmake/c-static 0
runs cmake/cpp-pinfold 1
runs cmake/cpp-static 0

refusal=$(c++ -fsyntax-only $(pkg-config --cflags pinfold) "$here/c/allocate_shared.cpp" 2>&1 || true)
expect "allocate_shared on CUDA host memory does not compile" 1 "$(grep -c 'error.*use pinfold::make_shared' <<<"$refusal")"

quietly env -i prefix/bin/pinfold doctor
grep -q Aligned log
echo "ok: the command runs"
