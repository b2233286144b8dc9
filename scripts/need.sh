#!/bin/sh
# usage: need.sh [COMMAND=]PACKAGE...
#
# Installs those of the Debian packages that are missing or, unless PINFOLD_INSTALLS_PACKAGES is set,
# only names them. With COMMAND=, any program of that name on PATH will do instead.
set -eu

missing=
for need; do
  case $need in *=*) if command -v "${need%=*}" >/dev/null; then continue; fi ;; esac
  package=${need#*=}
  [ "$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
    missing="$missing $package"
done
[ -n "$missing" ] || exit 0

if ! command -v apt-get >/dev/null; then
  echo "pinfold: no apt-get here; if the next step fails, install your system's equivalent of:$missing" >&2
  exit 0
fi

if [ -z "${PINFOLD_INSTALLS_PACKAGES:-}" ]; then
  echo "pinfold: packages are missing; run: sudo apt-get install$missing" >&2
  exit 1
fi

echo "pinfold: installing$missing" >&2
as_root=$([ "$(id -u)" = 0 ] || echo sudo)
apt="$as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300"
# An unrelated source that fails to update must not stop the installation.
$apt update || true
# shellcheck disable=SC2086
$apt install --no-install-recommends $missing >/dev/null
