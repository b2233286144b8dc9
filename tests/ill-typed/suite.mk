# Mistakes with vectors that GHC must refuse, in a sentence that says why.
TESTS += ill-typed
test-ill-typed: haskell
	@mkdir -p $(BUILD)/ill-typed
	@$(CABAL) -v0 exec -- bash tests/ill-typed/run.sh 'ghc -v0' $(BUILD)/ill-typed
