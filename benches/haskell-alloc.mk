BENCHES += haskell-alloc
$(BUILD)/haskell/bench/Allocation: private GHC_FLAGS += -O2 -package process
bench-haskell-alloc: $(BUILD)/haskell/bench/Allocation
	$< $(ONLY)

# ONLY takes the first seed, how many, and the numbers of capabilities, such as '2000 60 8'.
BENCHES += haskell-programs
$(BUILD)/haskell/bench/programs/Main: private GHC_FLAGS += -O2 -fproc-alignment=64 -package process
bench-haskell-programs: $(BUILD)/haskell/bench/programs/Main
	$< $(ONLY)
