#!/bin/bash
# usage: ill-typed.sh 'GHC' FOLDER
#
# Each line below is a program that must not compile, and words that the error must have.
set -u
status=0
while IFS='|' read -r expression words; do
  cat >"$2/Bad.hs" <<END
{-# LANGUAGE DataKinds #-}
import qualified Data.Vector.Generic as G
import qualified Data.Vector.Storable as S
import Pinfold.Vector
import qualified Pinfold.Vector.Expression as E
import qualified Pinfold.Vector.Kernels as K
ints = G.fromList [1] :: Vector 'Aligned 16 Int
main = print ($expression)
END
  if $1 -fno-code "$2/Bad.hs" 2>&1 | tr -s ' \n' ' ' | grep -qF "$words"; then echo "ok: $expression"; else
    echo "FAILED: no error with '$words' for: $expression"
    status=1
  fi
done <<'END'
G.fromList [1] :: Vector 'Aligned 48 Int|power of two up to 1 GiB, and 48 is not
G.fromList [1] :: Vector 'Locked 0 Int|and 0 is not
fromStorable (S.fromList [1]) :: Vector 'Aligned 2147483648 Int|and 2147483648 is not
E.map (+ 1) ints :: Vector 'Aligned 3 Int|and 3 is not
weaken ints :: Vector 'Aligned 64 Int|cannot raise an alignment from 16 to 64
K.sum (S.fromList "text")|Char has no SIMD loops
E.sumMap (/ 2) ints|Int is not Float or Double
K.xor (G.fromList [1] :: AVector Float) (G.fromList [2])|Float is no fixed-size integer
END
exit $status
