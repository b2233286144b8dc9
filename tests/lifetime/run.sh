#!/bin/sh
# usage: run.sh PROGRAM FLAVOUR:WHAT:RTS-FLAGS, with commas between the flags
IFS=: read -r flavour what flags <<END
$2
END
IFS=,
# shellcheck disable=SC2086
exec timeout 600 "$1-$flavour" $what +RTS -T $flags
