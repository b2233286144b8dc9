# Threads, fork, faults and scale, through the C interface. The CUDA kinds run on the fake driver.
# SEED=n gives other random operations.
WITH_FAKE_CUDA = env LD_LIBRARY_PATH=$(FAKE_CUDA) NEEDS_CUDA=1

$(BUILD)/tests/stress/dlopen: private CFLAGS += -Wl,--as-needed
$(BUILD)/tests/stress/dlopen: | $(BUILD)/tests/stress/plugin.so
$(BUILD)/tests/stress/plugin.so: $(STATIC_LIB)
	@mkdir -p $(@D)
	echo '__thread char scratch[65536];' | $(CC) -shared -fPIC -x c - -x none -Wl,--whole-archive $< -Wl,--no-whole-archive $(SYSTEM_LIBS) -o $@

TESTS += stress
test-stress: $(call programs,tests/stress/$(or $(ONLY),*).c) | fake-cuda
	@$(RUN_EACH) '$(WITH_FAKE_CUDA)' $^
	@$(RUN_EACH) '$(WITH_FAKE_CUDA) LD_LIBRARY_PATH=$(FAKE_TX2)' $(filter %/model %/fork %/fuzz,$^)

# 10^9 operations, with memory that must stay flat. It takes too long for CI.
.PHONY: test-soak
test-soak: $(BUILD)/tests/stress/model | fake-cuda
	$(WITH_FAKE_CUDA) OPERATIONS=1000000000 CHECK_GROWTH=1 $<
