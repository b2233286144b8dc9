#!/bin/bash
# `pinfold doctor` against other tools' readings. PINFOLD is the command; DESKTOP and TX2 hold fake drivers.
set -euo pipefail
trap 'echo "command.sh:$LINENO: failed: $BASH_COMMAND"' ERR

# Reads a report, and fails unless the jq condition holds for it.
holds() {
  local report
  report=$(cat)
  jq --exit-status "$1" <<<"$report" >/dev/null || { echo "not true: $1 in $report"; return 1; }
}
says() { grep --extended-regexp "$1" >/dev/null; }
settings() {
  grep -rs . /sys/kernel/mm/hugepages/*/nr_hugepages /sys/kernel/mm/transparent_hugepage/{enabled,defrag} \
    /proc/sys/kernel/io_uring_disabled || true
}
before=$(settings)

"$PINFOLD" doctor --json | holds "
  (.kinds | keys) == [\"Aligned\", \"Contiguous\", \"CudaHost\", \"CudaWriteCombined\", \"Locked\"]
  and .kinds.Aligned == {works: true, status: null, cause: null, fix: null}
  and all(.kinds[], .physical_addresses, .cuda; .works or (.cause and .fix))
  and .page_size == $(getconf PAGESIZE)
  and .numa_nodes == ([1, $(find /sys/devices/system/node -maxdepth 1 -name 'node[0-9]*' | wc -l)] | max)
  and (.hugetlb | length) == $(find /sys/kernel/mm/hugepages -name nr_hugepages | wc -l)"
if [ -e /sys/kernel/mm/transparent_hugepage ]; then
  mode=$("$PINFOLD" doctor --json | jq --raw-output .transparent_huge_page_mode)
  grep -rF "[$mode]" /sys/kernel/mm/transparent_hugepage --include enabled >/dev/null
fi

LD_LIBRARY_PATH=$DESKTOP FAKE_CUDA_DEVICES=2 FAKE_CUDA_VERSION=12040 "$PINFOLD" doctor --json | holds '
  .kinds.CudaHost.works and .kinds.CudaWriteCombined.works and .cuda.version == "12.4"
  and [.cuda.devices[] | [.ordinal, .atomics_safe, .can_register]] == [[0, true, true], [1, true, true]]'
LD_LIBRARY_PATH=$TX2 "$PINFOLD" doctor --json | holds '
  .kinds.CudaHost.works and (.cuda.devices[0] | .integrated and (.atomics_safe or .can_register | not))'
LD_LIBRARY_PATH=$TX2 "$PINFOLD" doctor | says 'CPU atomics +unsafe on CudaHost'
LD_LIBRARY_PATH=$DESKTOP FAKE_CUDA_INIT_ERROR=34 "$PINFOLD" doctor --json | holds '
  .cuda.devices == [] and (.kinds.CudaHost | .status == "CudaUnavailable"
    and (.cause | contains("stub")) and (.fix | contains("LD_LIBRARY_PATH")))'

if [ "$(id -u)" = 0 ]; then
  # The checkout may be closed to other users, so the command goes as an open file.
  as_user() { setpriv --reuid 65534 --regid 65534 --clear-groups /proc/self/fd/3 "$@" 3<"$PINFOLD"; }
  (ulimit -l 64 && as_user doctor --json) | holds '
    .lock_limit == 65536 and .lock_limit_applies and .kinds.Locked.works
    and (.physical_addresses | .status == "PermissionDenied" and (.cause | contains("CAP_SYS_ADMIN")))
    and (any(.hugetlb[]; .free_pages > 0) or (.kinds.Contiguous.fix | contains("nr_hugepages")))'
  (ulimit -l 0 && as_user doctor) | grep -A1 '^Locked  *fails: .*RLIMIT_MEMLOCK' | says 'fix: .*ulimit -l'
else
  echo "skipped: only root can run the command as another user"
fi

[ "$(settings)" = "$before" ]

"$PINFOLD" --help | says doctor
status=0
"$PINFOLD" doctor --jsno 2>&1 | says "'--json'" || status=$?
[ $status = 2 ]
status=0
"$PINFOLD" doctor 2>&1 >/dev/full | says 'cannot write the report' || status=$?
[ $status = 1 ]
