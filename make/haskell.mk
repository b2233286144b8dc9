# The Haskell package, and programs that use it.

CABAL := cabal -v1
HASKELL_PACKAGES := cabal=cabal-install ghc=ghc cc=gcc libc6-dev ld.bfd=binutils

# Debian's compiler comes with Debian's libraries and needs no network. Any other uses Hackage.
ifeq ($(realpath $(or $(shell command -v ghc),/)),$(realpath $(if $(shell command -v ghc),/usr/bin/ghc,/)))
CABAL := cabal --config-file=$(CURDIR)/make/offline.cabal-config -v1
HASKELL_PACKAGES += libghc-vector-dev libghc-primitive-dev libghc-quickcheck2-dev libghc-vector-algorithms-dev
endif

.PHONY: haskell haskell-tools

haskell-tools:
	@$(NEED) $(HASKELL_PACKAGES)

haskell: haskell-tools
	$(CABAL) build lib:pinfold

# DIR/Name.hs becomes $(BUILD)/DIR/Name. GHC knows best what is out of date.
$(BUILD)/%: %.hs haskell
	@mkdir -p $(@D)
	$(CABAL) exec -- ghc -v0 -O -Wall -Wno-missing-signatures -Werror -threaded -rtsopts -i$(<D) -outputdir $@.objects $(GHC_FLAGS) $< -o $@

TESTS += haskell
test-haskell: haskell-tools
	$(CABAL) test --test-show-details=direct $(or $(ONLY),all)
