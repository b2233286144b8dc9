#!/bin/bash
# usage: cabal.sh sdist|git CABAL...
# A Haskell package that depends on pinfold, from its source tarball or from a git URL.
. tests/packaging/common.sh
route=$1
shift
cabal=("$@" --store-dir="$scratch/store")

publish source
cp -r "$here/haskell" user
cd user
echo 'packages: .' >cabal.project
case $route in
  sdist)
    (cd ../source && quietly cabal check && quietly "${cabal[@]}" sdist --output-directory=../user)
    rm -rf ../source
    echo "packages: . $(echo pinfold-*.tar.gz)" >cabal.project

    mkdir ../no-cargo
    IFS=: read -ra folders <<<"$PATH"
    for folder in "${folders[@]}"; do cp --no-clobber --symbolic-link "$folder"/* ../no-cargo 2>/dev/null || true; done
    rm ../no-cargo/cargo
    refusal=$(PATH=$scratch/no-cargo "${cabal[@]}" build 2>&1 || true)
    expect "a missing cargo gives one line" 1 "$(grep -c '^pinfold: cargo is not on PATH' <<<"$refusal")"
    ;;
  git)
    printf 'source-repository-package\n  type: git\n  location: file://%s\n  tag: %s\n' \
      "$scratch/source" "$(git -C ../source rev-parse HEAD)" >>cabal.project
    ;;
esac

quietly "${cabal[@]}" build
cp "$(find dist-newstyle -type f -name user)" ../plain
expect "the repl allocates" 5050 "$("${cabal[@]}" -v0 repl lib:user <<<'total 100' 2>&1)"

printf 'package pinfold\n  documentation: True\n' >>cabal.project
quietly "${cabal[@]}" build --enable-profiling
cp "$(find dist-newstyle -type f -name user)" ../profiled
page=$(find dist-newstyle ../store -name Pinfold-ForeignPtr.html -print -quit)
grep -q mallocPlainAlignedForeignPtrBytes "$page"
echo "ok: Haddock"

cd ..
rm -rf source user store
expect "the executable and Template Haskell allocate" "(55,5050)" "$(env -i ./plain)"
expect "the profiled executable allocates" "(55,5050)" "$(env -i ./profiled +RTS -p)"
grep -q 'total alloc' profiled.prof
expect "the executable lends its core to C libraries" 1 "$(nm --dynamic --defined-only plain | grep -c ' pinfold_free$')"
