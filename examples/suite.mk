# Every example must run to its end, on a machine without a GPU too.
TESTS += examples
test-examples: $(call programs,examples/*.c examples/*.cpp examples/*.hs)
	@$(RUN_EACH) env $^
	@$(RUN_EACH) 'cargo run --quiet --locked --example' $(basename $(notdir $(wildcard examples/*.rs)))
