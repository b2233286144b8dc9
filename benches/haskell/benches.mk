BENCHES += haskell-alloc
$(BUILD)/benches/haskell/Allocation: private GHC_FLAGS += -O2 -package process
bench-haskell-alloc: $(BUILD)/benches/haskell/Allocation
	$< $(ONLY)

# ONLY takes the first seed, how many, and the numbers of capabilities, such as '2000 60 8'.
BENCHES += haskell-programs
$(BUILD)/benches/haskell/programs/Main: private GHC_FLAGS += -O2 -fproc-alignment=64 -package process
bench-haskell-programs: $(BUILD)/benches/haskell/programs/Main
	$< $(ONLY)

# ONLY takes words that a row's name must hold, such as 'kernel Float', generic or vector-simd.
BENCHES += vectors
VECTOR_BENCH := $(BUILD)/benches/haskell/vector/Main
VECTOR_PEERS := $(BUILD)/benches/haskell/vector/peers.o

$(BUILD)/benches/haskell/vector/%.o: benches/haskell/vector/%.c benches/haskell/vector/elements.h
	@mkdir -p $(@D)
	$(CC) -O3 -march=native $(WARNINGS) -c $< -o $@

# Equal loops differ by a tenth when they fall differently across cache lines.
$(VECTOR_BENCH): private GHC_FLAGS += -O2 -fproc-alignment=64 $(VECTOR_PEERS)
$(VECTOR_BENCH): $(VECTOR_PEERS)

bench-vectors: $(VECTOR_BENCH)
	$< $(ONLY)

# ONLY takes a formula's name, an element's, or both.
BENCHES += formulas
FORMULA_BENCH := $(BUILD)/benches/haskell/vector/RaceFormulas
FORMULA_PEERS := $(BUILD)/benches/haskell/vector/formula_peers.o
$(FORMULA_BENCH): private GHC_FLAGS += -O2 -fproc-alignment=64 -package process $(FORMULA_PEERS)
$(FORMULA_BENCH): $(FORMULA_PEERS)

bench-formulas: $(FORMULA_BENCH)
	@$(NEED) python3-numexpr
	$< $(ONLY)

BENCHES += examples
RACED := Raid6 Audio KMeans
$(RACED:%=$(BUILD)/examples/%) $(RACED:%=$(BUILD)/benches/haskell/examples/%): private GHC_FLAGS += -O2
bench-examples: $(RACED:%=$(BUILD)/examples/%) $(RACED:%=$(BUILD)/benches/haskell/examples/%)
	@$(NEED) python3=python3 time
	python3 benches/haskell/examples/race.py $(BUILD)/examples $(BUILD)/benches/haskell/examples
