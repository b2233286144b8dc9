#!/bin/bash
# usage: with-ghc.sh VERSION COMMAND...
#
# Runs COMMAND with conda-forge's build of that GHC, and a cabal to match. The libraries are built
# once from Debian 13's sources, so Hackage is not needed. Build products go to build/ghc-VERSION.
set -euo pipefail
cd "$(dirname "$0")/.."
export PINFOLD_INSTALLS_PACKAGES=yes
version=$1
shift
root=${XDG_CACHE_HOME:-$HOME/.cache}/pinfold/ghc-$version
export PATH=$root/ghc/ghc-bootstrap/bin:$root/bin:$PATH CABAL_CONFIG=$PWD/make/offline.cabal-config

install_compiler() {
  micromamba create --quiet --yes --prefix "$root/ghc" --channel conda-forge --no-deps "ghc-bootstrap=$version"
  micromamba create --quiet --yes --prefix "$root/cabal" --channel conda-forge cabal=3.14
  mkdir "$root/bin" && ln -s "$root/cabal/bin/cabal" "$root/bin"
  # It comes set up for conda's clang and C library. The core is linked against the system's.
  sed -i -E 's/[a-z0-9_]*-conda-linux-gnu-//; s/"clang"/"gcc"/; s/"clang\+\+"/"g++"/
    s/^(,\("C(\+\+)? compiler( link)? flags", ).*/\1"")/
    s/^(,\("Haskell CPP flags", ).*/\1"-E -undef -traditional")/' "$root"/ghc/ghc-bootstrap/lib/*/lib/settings
  loader=$(patchelf --print-interpreter /bin/sh)
  find "$root"/ghc/ghc-bootstrap/lib/*/bin -type f -exec patchelf --set-interpreter "$loader" {} +
  ghc-pkg recache
}

install_libraries() (
  mkdir -p "$root/sources/lists/partial" && cd "$root/sources"
  # shellcheck disable=SC2016
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
  echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >sources.list
  apt=(apt-get -qq -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=/dev/null -o Dir::State::Lists="$PWD/lists"
    -o Dir::Cache="$PWD" -o APT::Sandbox::User="$(id -un)")
  "${apt[@]}" update
  "${apt[@]}" source --download-only haskell-{primitive,vector-stream,vector,splitmix,random,quickcheck,bitvec,vector-algorithms}
  for archive in *.orig.tar.*; do tar --extract --file "$archive"; done
  for package in primitive vector-stream vector splitmix random QuickCheck bitvec vector-algorithms; do
    case $package in
      primitive | vector | vector-stream) flag=-O1 ;;
      # Only the tests use these, and they take many minutes to optimise.
      *) flag=--ghc-options=-O0 ;;
    esac
    env --chdir="$(echo "$package"-[0-9]*/)" \
      cabal -v0 v1-install --global --prefix="$root/libraries" --allow-newer $flag
  done
)

if [ ! -e "$root/complete" ]; then
  command -v micromamba >/dev/null || { echo "skipped: GHC $version is installed with micromamba, which is not on PATH"; exit 0; }
  scripts/need.sh patchelf=patchelf libgmp-dev libtinfo6 g++=g++
  echo "pinfold: installing GHC $version and building its libraries" >&2
  rm -rf "$root"
  install_compiler
  install_libraries
  touch "$root/complete"
fi
# Its hsc2hs would pass clang's flags to gcc.
sed -i --follow-symlinks -E 's/^(HSC2HS_[CL]=).*/\1/' "$root/ghc/ghc-bootstrap/bin/hsc2hs"
BUILD=build/ghc-$version CABAL_BUILDDIR=build/ghc-$version/cabal exec "$@"
