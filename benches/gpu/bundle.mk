# The tests and benchmarks that need a real GPU. docs/cuda.md describes them.
GPU_BENCHES := $(addprefix $(BUILD)/benches/gpu/,drop_in host_memory transfers Pipeline cudarc)
GPU_BUNDLE := $(BUILD)/gpu

$(GPU_BENCHES): | $(FAKE_DRIVERS)
$(BUILD)/benches/gpu/Pipeline: private GHC_FLAGS += -package unix

$(BUILD)/benches/gpu/cudarc: FORCE
	$(call CARGO_PROGRAM,bench --bench gpu-cudarc)

.PHONY: gpu gpu-bundle
gpu-bundle: $(CUDA_PROGRAMS) $(GPU_BENCHES) $(TOOL)
	rm -rf $(GPU_BUNDLE) && mkdir -p $(GPU_BUNDLE)/programs $(GPU_BUNDLE)/benches
	cp $(filter-out %/faults,$(CUDA_PROGRAMS)) $(GPU_BUNDLE)/programs
	cp $(GPU_BENCHES) $(GPU_BUNDLE)/benches
	cp $(BUILD)/lib/$(SONAME) $(TOOL) scripts/gpu.sh $(RUN_EACH) tests/cuda/with_pytorch.py \
	  benches/gpu/held.py benches/gpu/torch_peer.cpp $(GPU_BUNDLE)
	strip $(GPU_BUNDLE)/programs/* $(GPU_BUNDLE)/benches/*

gpu: gpu-bundle
	$(GPU_BUNDLE)/gpu.sh $(ONLY)

BENCHES += gpu
bench-gpu: $(GPU_BENCHES)
	+@if nvidia-smi -L >/dev/null 2>&1; then $(MAKE) gpu ONLY=bench; else echo 'skipped: there is no NVIDIA GPU'; fi
