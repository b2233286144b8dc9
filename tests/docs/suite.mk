# Every C, C++, Haskell and Rust block in the manual is a whole program that must build and run.
TESTS += docs
BLOCKS := $(BUILD)/docs
blocks = $(wildcard $(foreach mode,$1,$(foreach type,$2,$(BLOCKS)/$(mode)/*.$(type))))
RUST_BLOCKS = --quiet --manifest-path $(BLOCKS)/Cargo.toml --target-dir $(CARGO_TARGET_DIR)

test-docs:
	@rm -rf $(BLOCKS) && mkdir -p $(BLOCKS)/run $(BLOCKS)/no_run $(BLOCKS)/src/bin
	awk -v out=$(BLOCKS) -f tests/docs/extract.awk $(or $(ONLY),$(wildcard README.md docs/*.md))
	+@$(MAKE) run-blocks

.PHONY: run-blocks
run-blocks: $(call programs,$(call blocks,run no_run,c cpp hs))
	@$(RUN_EACH) env $(call programs,$(call blocks,run,c cpp hs))
ifneq ($(call blocks,run no_run,rs),)
	@cp $(call blocks,run no_run,rs) $(BLOCKS)/src/bin && cp Cargo.lock $(BLOCKS)
	@sed "s|@CHECKOUT@|$$(realpath --relative-to=$(BLOCKS) .)|" tests/docs/Cargo.toml.in >$(BLOCKS)/Cargo.toml
	cargo build $(RUST_BLOCKS) --bins
	@$(RUN_EACH) 'cargo run $(RUST_BLOCKS) --bin' $(basename $(notdir $(call blocks,run,rs)))
endif
