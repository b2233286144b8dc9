TESTS += opencl
test-opencl: $(BUILD)/tests/opencl/sharing
	@$(RUN_EACH) env $^

# The library does not link OpenCL. The example and its test do, and run on PoCL where there is no GPU.
OPENCL_PROGRAMS := $(BUILD)/examples/opencl $(BUILD)/tests/opencl/sharing
$(OPENCL_PROGRAMS): private LDLIBS += -lOpenCL
$(OPENCL_PROGRAMS): | opencl-packages

.PHONY: opencl-packages
opencl-packages:
	@$(NEED) ocl-icd-opencl-dev pocl-opencl-icd
