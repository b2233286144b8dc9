# Every example must run to its end, on a machine without a GPU too.
TESTS += examples
test-examples: $(call programs,examples/*.c examples/*.hs)
	@$(RUN_EACH) env $^
