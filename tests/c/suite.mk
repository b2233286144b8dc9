# Each C or C++ file here is one test program.
TESTS += c
test-c: $(call programs,tests/c/$(or $(ONLY),*).c tests/c/$(or $(ONLY),*).cpp)
	@$(RUN_EACH) env $^
