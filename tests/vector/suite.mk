# Vectors, kernels and formulas. Cabal builds the main suite, without and with optimisation.
TESTS += vector
test-vector: haskell-tools
	$(CABAL) test --test-show-details=direct $(or $(ONLY),all)

# Mistakes with vectors that GHC must refuse, in a sentence that says why.
TESTS += ill-typed
test-ill-typed: haskell
	@mkdir -p $(BUILD)/ill-typed
	@$(CABAL) exec -- bash tests/vector/ill-typed.sh 'ghc -v0' $(BUILD)/ill-typed

# Vectors that are dropped while a stream of the fake CUDA driver still works on them.
TESTS += vector-streams
$(BUILD)/tests/vector/OnStream: private GHC_FLAGS += -L$(FAKE_CUDA) -lcuda
$(BUILD)/tests/vector/OnStream: | fake-cuda
test-vector-streams: $(BUILD)/tests/vector/OnStream
	LD_LIBRARY_PATH=$(FAKE_CUDA) $<

# The formulas on x86-64's older instruction sets. tests/aarch64 runs their loops on NEON.
SLOW_TESTS += older-cpus
test-older-cpus: haskell-tools
	@$(NEED) qemu-x86_64=qemu-user
	@mkdir -p $(BUILD)
	for cpu in qemu64 max; do \
	  printf '#!/bin/sh\nexec qemu-x86_64 -cpu %s "$$@" formulas:\n' $$cpu >$(BUILD)/emulate && chmod +x $(BUILD)/emulate && \
	  $(CABAL) test --test-show-details=direct --test-wrapper="$$(realpath $(BUILD)/emulate)" vector-O2 || exit; \
	done
