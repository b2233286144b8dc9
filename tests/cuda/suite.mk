# The CUDA tests and examples, on the fake driver. scripts/gpu.sh runs the same programs on a real one.
include tests/cuda/fake/driver.mk

CUDA_PROGRAMS := $(call programs,tests/cuda/*.c tests/cuda/*.hs examples/cuda/*.c) \
  $(BUILD)/examples/cuda/RoundTrip $(BUILD)/tests/cuda/cudarc
CUDA_CHOSEN := $(if $(ONLY),$(filter $(addprefix %/,$(ONLY)),$(CUDA_PROGRAMS)),$(CUDA_PROGRAMS))

# They are linked against the fake driver, and load whichever libcuda.so.1 they find when they run.
CUDA_FOLDERS := $(BUILD)/tests/cuda/% $(BUILD)/examples/cuda/% $(BUILD)/benches/gpu/%
$(CUDA_FOLDERS): private CPPFLAGS += -Itests/cuda/include
$(CUDA_FOLDERS): private LDLIBS += -L$(FAKE_CUDA) -lcuda -lm
$(CUDA_FOLDERS): private GHC_FLAGS += -iexamples/cuda -optl-L$(FAKE_CUDA) -lcuda
$(CUDA_PROGRAMS): | $(FAKE_DRIVERS)

# Has a cargo command copy the program that it would run to $@.
CARGO_PROGRAM = mkdir -p $(@D) && cargo $1 --locked --config 'target."cfg(unix)".runner = ["sh", "-c", "cp \"$$0\" $@"]'

$(BUILD)/tests/cuda/cudarc: FORCE
	$(call CARGO_PROGRAM,test --all-features --test cudarc)

# cudarc's own types need driver API 11.4, which a TX2 lacks.
TESTS += cuda
test-cuda: $(CUDA_CHOSEN)
	@$(RUN_EACH) 'env LD_LIBRARY_PATH=$(FAKE_CUDA)' $(CUDA_CHOSEN)
	@$(RUN_EACH) 'env LD_LIBRARY_PATH=$(FAKE_TX2)' $(filter-out %/cudarc,$(CUDA_CHOSEN))
	@$(RUN_EACH) 'env LD_LIBRARY_PATH=$(FAKE_PARTIAL)' $(filter $(BUILD)/examples/%,$(CUDA_CHOSEN))

include benches/gpu/bundle.mk
