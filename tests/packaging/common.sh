# Sourced by the scripts here. Each acts as a new user, in a scratch folder outside the checkout.
set -euo pipefail
checkout=$PWD
here=$checkout/tests/packaging
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'echo "FAILED at ${BASH_SOURCE[0]}:$LINENO: $BASH_COMMAND" >&2' ERR
unset LD_LIBRARY_PATH PKG_CONFIG_PATH CARGO_TARGET_DIR MAKEFLAGS
cd "$scratch"

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# expect WHAT EXPECTED ACTUAL
expect() {
  [ "$2" = "$3" ] || fail "$1: expected '$2', got '$3'"
  echo "ok: $1"
}

# Shows a command's output only if it fails.
quietly() {
  "$@" >"$scratch/log" 2>&1 || {
    cat "$scratch/log" >&2
    fail "$*"
  }
}

# Makes the folder $1 a git repository of the checkout as it is now, uncommitted changes included.
publish() {
  mkdir "$1"
  tar -C "$checkout" --exclude=.git --exclude=./{build,target,dist-newstyle} -c . | tar -C "$1" --no-same-owner -x
  git -C "$1" init --quiet --initial-branch=main
  git -C "$1" add --all
  git -C "$1" -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit --quiet --message=snapshot
}
