# The library itself under the address and thread sanitizers, which need a nightly Rust.
SANITIZED_TESTS := model double_free lifetimes fuzz
RUST_HOST = $(shell rustc +nightly --print host-tuple)

# The standard library is not rebuilt, hence the mismatch; see `cfg(sanitized)` in src.
$(BUILD)/sanitized/%/core.o: $(RUST_SOURCES) scripts/core-object.sh
	RUSTUP_TOOLCHAIN=nightly CARGO_BUILD_TARGET=$(RUST_HOST) CARGO_PROFILE_RELEASE_LTO=off \
	  CARGO_PROFILE_RELEASE_DEBUG=line-tables-only CARGO_PROFILE_RELEASE_DEBUG_ASSERTIONS=true \
	  RUSTFLAGS='-Zsanitizer=$* -Cunsafe-allow-abi-mismatch=sanitizer --cfg sanitized' \
	  scripts/core-object.sh $@ $(CARGO_TARGET_DIR)/$*
	@touch $@

# The runtime is Rust's, which is newer than the C compiler's.
define sanitized-programs
$(BUILD)/sanitized/$1/%: tests/stress/%.c $(wildcard tests/stress/*.h) $(BUILD)/sanitized/$1/core.o
	$(CC) $(WARNINGS) -Iinclude -O1 -g -fsanitize=$1 -c $$< -o $$@.o
	$(CC) $$@.o $$(@D)/core.o -rdynamic -Wl,--whole-archive \
	  $$$$(rustc +nightly --print target-libdir)/librustc-nightly_rt.$2.a -Wl,--no-whole-archive $(SYSTEM_LIBS) -o $$@
.PRECIOUS: $(BUILD)/sanitized/$1/core.o
endef
$(eval $(call sanitized-programs,address,asan))
$(eval $(call sanitized-programs,thread,tsan))

TESTS += sanitizers
test-sanitizers:
	+@if RUSTUP_AUTO_INSTALL=0 rustc +nightly --version >/dev/null 2>&1; then $(MAKE) run-sanitized; \
	  else echo 'skipped: the sanitizers need `rustup toolchain install nightly`'; fi

.PHONY: run-sanitized
run-sanitized: $(foreach tool,address thread,$(addprefix $(BUILD)/sanitized/$(tool)/,$(or $(ONLY),$(SANITIZED_TESTS)))) | fake-cuda
	@$(RUN_EACH) '$(WITH_FAKE_CUDA) SANITIZED=1 OPERATIONS=400000 CALLS=10000 ROUNDS=1' $^
