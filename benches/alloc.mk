BENCHES += alloc
$(BUILD)/benches/alloc: private LDLIBS += -lm
bench-alloc: $(BUILD)/benches/alloc
	@$(NEED) libtcmalloc-minimal4 libmimalloc-dev libjemalloc2
	$< $(ONLY)
