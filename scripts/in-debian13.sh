#!/bin/bash
# usage: in-debian13.sh COMMAND...
#
# Runs COMMAND on this checkout in a bare Debian 13, whose GHC is 9.6 and whose vector is 0.13.
# The Rust toolchain is this machine's. Build products go to build/debian13.
set -euo pipefail
cd "$(dirname "$0")/.."
export PINFOLD_INSTALLS_PACKAGES=yes
root=${XDG_CACHE_HOME:-$HOME/.cache}/pinfold/debian13
as_root=$([ "$(id -u)" = 0 ] || echo sudo)

if [ ! -d "$root" ]; then
  scripts/need.sh debootstrap
  mkdir -p "$(dirname "$root")"
  $as_root debootstrap --variant=minbase trixie "$root.partial" >/dev/null
  $as_root mv "$root.partial" "$root"
fi
cargo fetch --quiet --locked
mkdir -p {.,build/debian13}/{build,target,dist-newstyle}

# The mounts are private to this namespace and end with it.
exec $as_root unshare --mount bash -euc '
  root=$1 toolchain=$2 cargo_home=$3
  shift 3
  share() { mkdir -p "$root$2" && mount --rbind "$1" "$root$2"; }
  for folder in /proc /sys /dev; do share $folder $folder; done
  share "$toolchain" /opt/rust
  share "$cargo_home" /root/.cargo
  share . /src
  for folder in build target dist-newstyle; do share build/debian13/$folder /src/$folder; done
  cp /etc/hosts /etc/resolv.conf "$root/etc"
  exec chroot "$root" env --chdir=/src --unset=CABAL_CONFIG HOME=/root LANG=C.UTF-8 TMPDIR=/tmp PINFOLD_INSTALLS_PACKAGES=yes CARGO_NET_OFFLINE=true \
    PATH=/opt/rust/bin:/usr/sbin:/usr/bin sh -c "scripts/need.sh make && exec \"\$@\"" - "$@"
' - "$root" "$(rustc --print sysroot)" "${CARGO_HOME:-$HOME/.cargo}" "$@"
