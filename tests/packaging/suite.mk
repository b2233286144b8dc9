# Each way to get pinfold, tried from outside the checkout.
TESTS += install one-core splice hmatrix unsupported
SLOW_TESTS += awkward-checkout glibc-2.28 musl cargo-routes cabal-sdist cabal-git ghc-9.6 ghc-9.10.2 ghc-9.12.1
PACKAGING := tests/packaging

test-install: all
	@$(NEED) pkg-config=pkg-config cmake=cmake g++=g++
	+$(PACKAGING)/install.sh

test-awkward-checkout: haskell-tools
	@$(NEED) git=git g++=g++
	$(PACKAGING)/awkward.sh

# GHC's own linker cannot load Rust's thread-local storage, and with -dynamic the system's does it.
$(BUILD)/$(PACKAGING)/Splice: private GHC_FLAGS += -fexternal-interpreter -dynamic -package template-haskell
test-splice: $(BUILD)/$(PACKAGING)/Splice
	$<

test-unsupported: c-tools
	for target in x86_64-pc-windows-gnu aarch64-apple-darwin i686-unknown-linux-gnu; do \
	  said=$$(cargo check --quiet --locked --target $$target 2>&1 | grep -v 'build script logged errors'); \
	  [ "$${said#*: pinfold runs on}" = " 64-bit Linux, on x86-64 and aarch64, and not on $$target" ] || { echo "$$said"; exit 1; }; \
	done

# Both forms of the core link against the oldest glibc that is supported.
OLD_GLIBC := $(CACHE)/glibc-2.28
$(OLD_GLIBC):
	micromamba create --yes --quiet --prefix $@ --channel conda-forge --no-deps sysroot_linux-64=2.28

test-glibc-2.28:
	+@$(call with-conda,link-to-old-glibc)

.PHONY: link-to-old-glibc run-on-musl
link-to-old-glibc: $(BUILD)/core.o $(HASKELL_CORE) | $(OLD_GLIBC)
	root=$$(echo $(OLD_GLIBC)/*/sysroot); for core in $^; do \
	  $(CC) --sysroot="$$root" -B"$$root/usr/lib64" -L"$$root/usr/lib64" -shared -Wl,-z,defs $$core $(SYSTEM_LIBS) -o $(BUILD)/old-glibc.so && \
	  ! readelf --version-info $(BUILD)/old-glibc.so | grep -E 'GLIBC_2\.(29|[3-9][0-9])' || exit; \
	done

# conda-forge has no standard library for musl, so cargo builds one. Debian's unwinder wants one
# function of glibc's, which only a panic would call.
test-musl:
	+@$(call with-conda,run-on-musl)

MUSL := $(BUILD)/musl
run-on-musl: | $(CONDA_RUST)
	@$(NEED) musl-gcc=musl-tools
	PATH=$(CONDA_RUST)/bin:$$PATH RUSTC_BOOTSTRAP=1 scripts/core-object.sh $(MUSL)/core.o $(CARGO_TARGET_DIR)/musl \
	  -Zbuild-std --target x86_64-unknown-linux-musl --features haskell
	for test in $(MUSL_TESTS); do \
	  musl-gcc -static -O2 -Iinclude tests/c/$$test.c $(MUSL)/core.o -Wl,--defsym=_dl_find_object=abort -o $(MUSL)/$$test || exit; \
	done
	@$(RUN_EACH) env $(MUSL_TESTS:%=$(MUSL)/%)
MUSL_TESTS := alloc bad_input handles limits realloc

test-cargo-routes:
	@$(NEED) git=git
	$(PACKAGING)/cargo.sh

test-cabal-sdist test-cabal-git: test-cabal-%: haskell-tools
	@$(NEED) git=git $(if $(DEBIAN_GHC),ghc-prof $(HASKELL_LIBRARIES:%=libghc-%-prof))
	$(PACKAGING)/cabal.sh $* cabal

test-ghc-9.6:
	scripts/in-debian13.sh $(RUN_EACH) make test-vector test-lifetime test-one-core test-hmatrix test-cabal-sdist test-cabal-git

# These compilers come without profiling libraries, but one runs the build with coverage.
test-ghc-9.10.2: private MORE_SUITES = test-lifetime-covered
test-ghc-9.10.2 test-ghc-9.12.1: test-ghc-%:
	scripts/with-ghc.sh $* $(RUN_EACH) make test-vector test-lifetime test-unusable-runtime test-ill-typed test-one-core $(MORE_SUITES)

# A Haskell program and a C library built on libpinfold.so must share one core, however they meet.
ONE_CORE := $(BUILD)/$(PACKAGING)/one-core
$(ONE_CORE)/libplugin.so: $(PACKAGING)/one-core/plugin.c include/pinfold.h | $(SHARED_LIB)
	@mkdir -p $(@D)
	$(CC) $(WARNINGS) -Iinclude $(CFLAGS) -shared -fPIC $< $(LINK_PINFOLD) -o $@

LINK_PLUGIN := -L$(ONE_CORE) -lplugin '-optl-Wl,-rpath,$$ORIGIN'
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
