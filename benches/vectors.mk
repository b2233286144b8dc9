# ONLY takes words that a row's name must hold, such as 'kernel Float', generic or vector-simd.
BENCHES += vectors
VECTOR_BENCH := $(BUILD)/haskell/bench/vector/Main
VECTOR_PEERS := $(BUILD)/haskell/bench/vector/peers.o

$(BUILD)/haskell/bench/vector/%.o: haskell/bench/vector/%.c
	@mkdir -p $(@D)
	$(CC) -O3 -march=native $(WARNINGS) -c $< -o $@

# Equal loops differ by a tenth when they fall differently across cache lines.
$(VECTOR_BENCH): private GHC_FLAGS += -O2 -fproc-alignment=64 $(VECTOR_PEERS)
$(VECTOR_BENCH): $(VECTOR_PEERS)

bench-vectors: $(VECTOR_BENCH)
	$< $(ONLY)

# ONLY takes a formula's name, an element's, or both.
BENCHES += formulas
FORMULA_BENCH := $(BUILD)/haskell/bench/vector/RaceFormulas
FORMULA_PEERS := $(BUILD)/haskell/bench/vector/formula_peers.o
$(FORMULA_BENCH): private GHC_FLAGS += -O2 -fproc-alignment=64 -package process $(FORMULA_PEERS)
$(FORMULA_BENCH): $(FORMULA_PEERS)

bench-formulas: $(FORMULA_BENCH)
	@$(NEED) python3-numexpr
	$< $(ONLY)

BENCHES += examples
RACED := Raid6 Audio KMeans
$(RACED:%=$(BUILD)/examples/%) $(RACED:%=$(BUILD)/haskell/bench/examples/%): private GHC_FLAGS += -O2
bench-examples: $(RACED:%=$(BUILD)/examples/%) $(RACED:%=$(BUILD)/haskell/bench/examples/%)
	@$(NEED) python3=python3 time
	python3 haskell/bench/examples/race.py $(BUILD)/examples $(BUILD)/haskell/bench/examples
