# The Rust and C suites on aarch64 with 64 KiB pages, under qemu.
ARM_TARGET := aarch64-unknown-linux-gnu
QEMU := qemu-aarch64 -p 65536 -L /usr/aarch64-linux-gnu

SLOW_TESTS += aarch64
test-aarch64:
	+@$(call with-conda,cross-test)

.PHONY: cross-test emulated-c emulated-rust
cross-test: | $(CONDA_RUST)
	@$(NEED) qemu-aarch64=qemu-user gcc-aarch64-linux-gnu g++-aarch64-linux-gnu libc6-dev-arm64-cross
	+@RUSTC=$(CONDA_RUST)/bin/rustc RUSTDOC=$(CONDA_RUST)/bin/rustdoc CARGO_BUILD_TARGET=$(ARM_TARGET) \
	  CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
	  CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER='$(QEMU)' \
	  $(RUN_EACH) '$(MAKE) BUILD=$(BUILD)/aarch64 CARGO_TARGET_DIR=$(CARGO_TARGET_DIR)/aarch64 CROSS_COMPILE=aarch64-linux-gnu-' \
	  $(addprefix emulated-,$(or $(ONLY),c rust))

# The emulator keeps limits and counters to itself, and aborts if the child of a program with
# threads starts one. That leaves out rlimits, scale and fork.
EMULATED_STRESS := model double_free tight_limit lifetimes dlopen fuzz untouched faults
emulated-c: $(call programs,tests/c/*.c tests/c/*.cpp tests/aarch64/*.c) $(EMULATED_STRESS:%=$(BUILD)/tests/stress/%) | fake-cuda
	@$(RUN_EACH) '$(WITH_FAKE_CUDA) EMULATED=1 OPERATIONS=1000000 CALLS=20000 ROUNDS=1 REQUESTS=10000 LAST_KIND=1 $(QEMU)' $^

# Printing a backtrace crashes under the emulator's large pages.
emulated-rust:
	EMULATED=1 RUST_BACKTRACE=0 cargo test --locked --all-features --target-dir $(CARGO_TARGET_DIR)
