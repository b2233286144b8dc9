# The CUDA tests, on the fake driver. scripts/gpu.sh runs the same programs on a real one.
include tests/cuda/fake/driver.mk

CUDA_TESTS := $(call programs,tests/cuda/$(or $(ONLY),*).c)

$(BUILD)/tests/cuda/%: private CPPFLAGS += -Itests/cuda/include
$(BUILD)/tests/cuda/%: private LDLIBS += -L$(FAKE_CUDA) -lcuda
$(CUDA_TESTS): | $(FAKE_DRIVERS)

TESTS += cuda
test-cuda: $(CUDA_TESTS)
	@$(RUN_EACH) 'env LD_LIBRARY_PATH=$(FAKE_CUDA)' $(CUDA_TESTS)
	@$(RUN_EACH) 'env LD_LIBRARY_PATH=$(FAKE_TX2)' $(CUDA_TESTS)
