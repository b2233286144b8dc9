#!/bin/sh
# usage: run.sh KERNEL_FOLDER INIT PROGRAM...
#
# Boots Debian's kernel, which it unpacks in KERNEL_FOLDER once, and has INIT run the programs.
set -eu
kernel=$1 init=$2
shift 2
if [ "$(uname -m)" != x86_64 ] || ! command -v apt-get >/dev/null; then
  echo 'skipped: the virtual machine needs Debian on x86-64'
  exit 0
fi
scripts/need.sh qemu-system-x86_64=qemu-system-x86 cpio=cpio
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if [ ! -f "$kernel/vmlinuz" ]; then
  package=$(apt-cache depends linux-image-cloud-amd64 | sed -n 's/^ *Depends: \(linux-image-.*\)/\1/p')
  (cd "$scratch" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$package")
  dpkg-deb --fsys-tarfile "$scratch"/*.deb | tar -x -C "$scratch" --wildcards './boot/vmlinuz-*'
  mkdir -p "$kernel"
  mv "$scratch"/boot/vmlinuz-* "$kernel/vmlinuz"
fi

root=$scratch/root
mkdir -p "$root/tests" "$root/proc" "$root/sys"
cp "$init" "$root/init"
cp "$@" "$root/tests"
ldd "$init" "$@" | sed -n 's/^\t\(.* => \)\{0,1\}\(\/.*\) (0x.*/\2/p' | sort -u | xargs -d '\n' cp -L --parents -t "$root"
(cd "$root" && find . | cpio --quiet -o -H newc) >"$scratch/initrd"

timeout 600 qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 2G -nodefaults -display none -serial stdio -no-reboot \
  -object memory-backend-ram,id=first,size=1G -numa node,memdev=first,cpus=0 \
  -object memory-backend-ram,id=second,size=1G -numa node,memdev=second,cpus=1 \
  -kernel "$kernel/vmlinuz" -initrd "$scratch/initrd" \
  -append 'console=ttyS0 quiet panic=-1 hugepages=32 transparent_hugepage=madvise' </dev/null | tee "$scratch/log"
grep -q '^all passed' "$scratch/log"
