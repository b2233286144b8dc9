# Vectors that are dropped while a stream of the fake CUDA driver still works on them.
TESTS += vector-streams
VECTOR_STREAMS := $(BUILD)/haskell/test/vector/OnStream

$(VECTOR_STREAMS): private GHC_FLAGS += -L$(FAKE_CUDA) -lcuda
$(VECTOR_STREAMS): | fake-cuda

test-vector-streams: $(VECTOR_STREAMS)
	LD_LIBRARY_PATH=$(FAKE_CUDA) $<
