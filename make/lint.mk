# Linters and the generated header. C and Haskell are always built with warnings as errors.

.PHONY: lint lint-format lint-clippy lint-haskell lint-header header

lint:
	+@$(RUN_EACH) '$(MAKE)' lint-format lint-clippy lint-haskell lint-header

lint-format:
	@rustfmt --check --edition 2024 $(shell find build.rs src tests benches examples make -name '*.rs' -not -path '*/target/*')

lint-clippy: c-tools
	cargo clippy --locked --workspace --all-targets --all-features -- -D warnings
	cargo clippy --locked -- -D warnings

lint-haskell:
	@$(NEED) hlint=hlint
	hlint Setup.hs haskell examples tests benches

# Releases of cbindgen differ in their output, so one is fixed.
CBINDGEN_VERSION := 0.29.2
CBINDGEN := $(CACHE)/cbindgen-$(CBINDGEN_VERSION)/bin/cbindgen

$(CBINDGEN): | c-tools
	cargo install --quiet --locked --debug cbindgen --version $(CBINDGEN_VERSION) --root $(@D)/..

$(BUILD)/pinfold.h: $(CBINDGEN) FORCE
	@mkdir -p $(@D)
	$(CBINDGEN) --quiet --config cbindgen.toml make/header.rs --output $@
	@# cbindgen can prefix an enum's values only with the enum's whole name.
	sed -i -E 's/^  ([A-Z_]+ = [0-9]+,)/  PINFOLD_\1/' $@

header: $(BUILD)/pinfold.h
	cmp -s $< include/pinfold.h || cp $< include/pinfold.h

lint-header: $(BUILD)/pinfold.h
	@$(NEED) $(CXX)=g++
	@diff -u include/pinfold.h $< || { echo 'include/pinfold.h is out of date: run `make header`'; exit 1; }
	$(CC) -std=c99 -pedantic $(WARNINGS) -fsyntax-only include/pinfold.h
	$(CXX) -std=c++11 -pedantic $(WARNINGS) -fsyntax-only -x c++ include/pinfold.h
