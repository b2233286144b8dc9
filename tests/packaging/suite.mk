# Each way to get pinfold, tried from outside the checkout.
TESTS += install one-core hmatrix
SLOW_TESTS += cargo-routes cabal-sdist cabal-git ghc-9.6 ghc-9.10.2 ghc-9.12.1
PACKAGING := tests/packaging

test-install: all
	@$(NEED) pkg-config=pkg-config cmake=cmake g++=g++
	+$(PACKAGING)/install.sh

test-cargo-routes:
	@$(NEED) git=git
	$(PACKAGING)/cargo.sh

test-cabal-sdist test-cabal-git: test-cabal-%: haskell-tools
	@$(NEED) git=git $(if $(DEBIAN_GHC),ghc-prof $(HASKELL_LIBRARIES:%=libghc-%-prof))
	$(PACKAGING)/cabal.sh $* $(CABAL)

test-ghc-9.6:
	scripts/in-debian13.sh $(RUN_EACH) make test-haskell test-lifetime test-one-core test-hmatrix test-cabal-sdist test-cabal-git

# These compilers come without profiling libraries, but one runs the build with coverage.
test-ghc-9.10.2: private MORE_SUITES = test-lifetime-covered
test-ghc-9.10.2 test-ghc-9.12.1: test-ghc-%:
	scripts/with-ghc.sh $* $(RUN_EACH) make test-haskell test-lifetime test-unusable-runtime test-ill-typed test-one-core $(MORE_SUITES)

# A Haskell program and a C library built on libpinfold.so must share one core, however they meet.
ONE_CORE := $(BUILD)/$(PACKAGING)/one-core
$(ONE_CORE)/libplugin.so: $(PACKAGING)/one-core/plugin.c include/pinfold.h | $(SHARED_LIB)
	@mkdir -p $(@D)
	$(CC) $(WARNINGS) -Iinclude $(CFLAGS) -shared -fPIC $< $(LINK_PINFOLD) -o $@

LINK_PLUGIN := -L$(ONE_CORE) -lplugin -optl-Wl,-rpath,$(abspath $(ONE_CORE))
$(ONE_CORE)/Linked $(ONE_CORE)/LinkedDynamic: $(ONE_CORE)/libplugin.so
$(ONE_CORE)/Linked: private GHC_FLAGS += $(LINK_PLUGIN)
$(ONE_CORE)/Opened: private GHC_FLAGS += -package unix
$(ONE_CORE)/LinkedDynamic: $(PACKAGING)/one-core/Linked.hs haskell
	$(GHC) -dynamic $(LINK_PLUGIN)

test-one-core: $(addprefix $(ONE_CORE)/,Linked LinkedDynamic Opened libplugin.so)
	$(ONE_CORE)/Linked
	$(ONE_CORE)/LinkedDynamic
	$(ONE_CORE)/Opened $(ONE_CORE)/libplugin.so

.PHONY: hmatrix-packages
hmatrix-packages:
	@$(NEED) libghc-hmatrix-dev
$(BUILD)/$(PACKAGING)/Hmatrix: | hmatrix-packages
$(BUILD)/$(PACKAGING)/Hmatrix: private GHC_FLAGS += -package hmatrix

test-hmatrix: $(if $(DEBIAN_GHC),$(BUILD)/$(PACKAGING)/Hmatrix)
	$(or $^,@echo "skipped: this test takes hmatrix from Debian, and ghc is not Debian's")
