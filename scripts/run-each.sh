#!/bin/sh
# usage: run-each.sh 'RUNNER' ITEM...
#
# Runs `RUNNER ITEM` for every item, also after a failure, and counts the results.
# Status 77 means that the item skipped itself.
runner=$1
shift
passed=0 failed=0 skipped=0 failures=
for item; do
  start=$(date +%s)
  $runner "$item"
  case $? in
    0) result=ok passed=$((passed + 1)) ;;
    77) result=skipped skipped=$((skipped + 1)) ;;
    *) result=FAILED failed=$((failed + 1)) failures="$failures $item" ;;
  esac
  echo "$result: $item ($(($(date +%s) - start)) s)"
done
[ -z "$failures" ] || echo "failures:$failures"
echo "$passed passed, $failed failed, $skipped skipped"
[ "$failed" = 0 ]
