#!/bin/sh
# usage: run-each.sh 'RUNNER' ITEM...
#
# Runs `RUNNER ITEM` for every item, also after a failure, and counts the results. Whatever leaves out
# a test prints a line with "skipped: " and the reason, and exits with 77 if it tested nothing.
runner=$1
shift
# ONLY may narrow a suite to nothing.
[ $# -gt 0 ] || [ -n "${ONLY:-}" ] || { echo "FAILED: there is nothing for $runner to run"; exit 1; }
scratch=$(mktemp -d) || exit
trap 'rm -rf "$scratch"' EXIT
passed=0 failed=0 failures=
for item; do
  start=$(date +%s)
  { $runner "$item" 2>&1; echo $? >"$scratch/status"; } | tee -a "$scratch/output"
  case $(cat "$scratch/status") in
    0) result=ok passed=$((passed + 1)) ;;
    77) result='not run' ;;
    *) result=FAILED failed=$((failed + 1)) failures="$failures $item" ;;
  esac
  echo "$result: $item ($(($(date +%s) - start)) s)"
done
[ -z "$failures" ] || echo "failures:$failures"
echo "$passed passed, $failed failed, $(cat "$scratch"/output 2>/dev/null | grep -ac 'skipped: ') skipped in whole or part"
[ "$failed" = 0 ]
