# ONLY takes words that a row's name must hold, such as 'kernel Float', generic or vector-simd.
BENCHES += vectors
VECTOR_BENCH := $(BUILD)/haskell/bench/vector/Main
VECTOR_PEERS := $(BUILD)/haskell/bench/vector/peers.o

$(VECTOR_PEERS): haskell/bench/vector/peers.c
	@mkdir -p $(@D)
	$(CC) -O3 -march=native $(WARNINGS) -c $< -o $@

# Equal loops differ by a tenth when they fall differently across cache lines.
$(VECTOR_BENCH): private GHC_FLAGS += -O2 -fproc-alignment=64 $(VECTOR_PEERS)
$(VECTOR_BENCH): $(VECTOR_PEERS)

bench-vectors: $(VECTOR_BENCH)
	$< $(ONLY)
