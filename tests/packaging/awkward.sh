#!/bin/bash
# A checkout with a space in its path, a cargo that names a target, vendored crates and no network.
. tests/packaging/common.sh
unset PINFOLD_INSTALLS_PACKAGES CABAL_CONFIG

publish "a checkout"
mkdir home forbidden
(cd "a checkout" && quietly cargo vendor --locked "$scratch/vendor")
cat >home/config.toml <<END
[build]
target = "$(rustc --print host-tuple)"
[net]
offline = true
[source.crates-io]
replace-with = "vendored"
[source.vendored]
directory = "$scratch/vendor"
END
for command in sudo apt-get; do
  printf '#!/bin/sh\ntouch "%s/was-run"\n' "$scratch" >forbidden/$command && chmod +x forbidden/$command
done
export CARGO_HOME=$scratch/home PATH=$scratch/forbidden:$PATH
cd "a checkout"

quietly make install PREFIX="$scratch/a prefix"
quietly "$scratch/a prefix/bin/pinfold" doctor
expect "make names a package that is missing" 1 "$(make NEED='scripts/need.sh no-such-package' 2>&1 | grep -c 'apt-get install no-such-package$')"
expect "and installs none" no "$([ -e ../was-run ] && echo yes || echo no)"

make demo >../demo 2>&1 || fail "make demo: $(cat ../demo)"
expect "the demo shows its results, and no compiler's output" 0 "$(grep -ci 'compiling\|linking\| -Wall' ../demo)"
quietly make test-c test-one-core test-splice
quietly make test-cuda ONLY=round_trip
