# The Haskell package, and programs that use it.

# Debian's compiler comes with Debian's libraries and needs no network. Any other uses Hackage.
GHC_PATH := $(shell command -v ghc)
DEBIAN_GHC := $(and $(wildcard /etc/debian_version),$(filter /usr/bin/ghc /bin/ghc,$(or $(GHC_PATH),/usr/bin/ghc)))
CABAL := cabal $(if $(DEBIAN_GHC),--config-file=$(CURDIR)/make/offline.cabal-config)
HASKELL_LIBRARIES := vector primitive
HASKELL_TEST_LIBRARIES := quickcheck2 vector-algorithms

.PHONY: haskell haskell-tools

haskell-tools: c-tools
	@$(NEED) cabal=cabal-install ghc=ghc \
	  $(if $(DEBIAN_GHC),$(patsubst %,libghc-%-dev,$(HASKELL_LIBRARIES) $(HASKELL_TEST_LIBRARIES)))
	$(if $(DEBIAN_GHC),,@cabal -v0 info vector >/dev/null 2>&1 || cabal update)

haskell: haskell-tools
	$(CABAL) build lib:pinfold

# Tests may use head. Compilers before 9.8 do not know the warning.
NO_PARTIAL_WARNING := -Wno-unrecognised-warning-flags -Wno-x-partial

# DIR/Name.hs becomes $(BUILD)/DIR/Name. GHC knows best what is out of date.
GHC = $(CABAL) -v0 exec -- ghc $(GHC_PROGRAM)
GHC_PROGRAM = -v0 -O -Wall -Wno-missing-signatures $(NO_PARTIAL_WARNING) -Werror -threaded -rtsopts \
  -i$(<D) -outputdir $@.objects $< -o $@

$(BUILD)/%: %.hs haskell
	@mkdir -p $(@D)
	$(GHC) $(GHC_FLAGS)

TESTS += haskell
test-haskell: haskell-tools
	$(CABAL) test --test-show-details=direct $(or $(ONLY),all)

# The formulas on x86-64's older instruction sets. tests/aarch64 runs their loops on NEON.
SLOW_TESTS += older-cpus
test-older-cpus: haskell-tools
	@$(NEED) qemu-x86_64=qemu-user
	@mkdir -p $(BUILD)
	for cpu in qemu64 max; do \
	  printf '#!/bin/sh\nexec qemu-x86_64 -cpu %s "$$@" formulas:\n' $$cpu >$(BUILD)/emulate && chmod +x $(BUILD)/emulate && \
	  $(CABAL) test --test-show-details=direct --test-wrapper=$(abspath $(BUILD))/emulate vector-O2 || exit; \
	done
