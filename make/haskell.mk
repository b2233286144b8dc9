# The Haskell package, and programs that use it.

# Debian's compiler comes with Debian's libraries and needs no network. Any other uses Hackage.
GHC_PATH := $(shell command -v ghc)
DEBIAN_GHC := $(and $(wildcard /etc/debian_version),$(filter /usr/bin/ghc /bin/ghc,$(or $(GHC_PATH),/usr/bin/ghc)))
ifneq ($(DEBIAN_GHC),)
export CABAL_CONFIG := $(CURDIR)/make/offline.cabal-config
endif
CABAL := cabal $(if $(VERBOSE),,-v0)
HASKELL_LIBRARIES := vector primitive
HASKELL_TEST_LIBRARIES := quickcheck2 vector-algorithms

.PHONY: haskell haskell-tools

haskell-tools: c-tools
	@$(NEED) cabal=cabal-install ghc=ghc \
	  $(if $(DEBIAN_GHC),$(patsubst %,libghc-%-dev,$(HASKELL_LIBRARIES) $(HASKELL_TEST_LIBRARIES)))
	$(if $(DEBIAN_GHC),,@cabal -v0 info vector >/dev/null 2>&1 || cabal update)

haskell: haskell-tools
	$(CABAL) build lib:pinfold

# The core as Setup.hs builds it, for programs that are made without Cabal.
HASKELL_CORE := $(BUILD)/haskell-core/core.o
$(HASKELL_CORE): FORCE | c-tools
	@scripts/core-object.sh $@ $(@D) --features haskell

# Tests may use head. Compilers before 9.8 do not know the warning.
NO_PARTIAL_WARNING := -Wno-unrecognised-warning-flags -Wno-x-partial

# DIR/Name.hs becomes $(BUILD)/DIR/Name. GHC knows best what is out of date.
GHC = cabal -v0 exec -- ghc $(GHC_PROGRAM)
GHC_PROGRAM = -v0 -O -Wall -Wno-missing-signatures $(NO_PARTIAL_WARNING) -Werror -threaded -rtsopts \
  -i$(<D) -outputdir $@.objects $< -o $@

$(BUILD)/%: %.hs haskell
	@mkdir -p $(@D)
	$(GHC) $(GHC_FLAGS)
