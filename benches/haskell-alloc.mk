BENCHES += haskell-alloc
$(BUILD)/haskell/bench/Allocation: private GHC_FLAGS += -O2 -package process
bench-haskell-alloc: $(BUILD)/haskell/bench/Allocation
	$< $(ONLY)
