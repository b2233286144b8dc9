TESTS += opencl
test-opencl: $(BUILD)/tests/opencl/sharing
	@$(RUN_EACH) env $^
