#!/bin/sh
# usage: run.sh 'PROGRAM, with its checker' 'WHAT A REPORT SAYS' CASE...
#
# A case is the arguments of slips.c, joined by colons. Its slip must be reported from main, and
# the slip "none" must give no output.
program=$1 report=$2
shift 2
failed=0
for case; do
  # shellcheck disable=SC2046
  output=$($program $(echo "$case" | tr : ' ') 2>&1)
  case $?:$case in
    77:*) echo "skipped: $case: $output" && continue ;;
    0:none:*) [ -z "$output" ] && continue ;;
    0:* | *:none:*) ;;
    *) echo "$output" | grep -E -A2 "$report" | grep -q 'main.*slips\.c' && continue ;;
  esac
  printf '%s\nfailed: %s\n' "$output" "$case"
  failed=1
done
exit $failed
