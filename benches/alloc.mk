BENCHES += alloc
$(BUILD)/benches/alloc: private LDLIBS += -lm
bench-alloc: $(BUILD)/benches/alloc
	@$(NEED) libtcmalloc-minimal4 libmimalloc-dev libjemalloc2
	$< $(ONLY)

BENCHES += features
$(BUILD)/benches/features: private LDLIBS += -ldl
bench-features: $(BUILD)/benches/features
	@$(NEED) libtcmalloc-minimal4
	$<

BENCHES += rust
bench-rust:
	@$(NEED) libtcmalloc-minimal4
	cargo bench --quiet --locked --bench rust \
	  --config 'target."cfg(unix)".runner = "env LD_PRELOAD=libtcmalloc_minimal.so.4"'

# SEED=n gives other workloads.
BENCHES += workloads
$(BUILD)/benches/workloads: private LDLIBS += -lm
bench-workloads: $(BUILD)/benches/workloads
	@$(NEED) libtcmalloc-minimal4 libmimalloc-dev libjemalloc2
	$< $(SEED)

BENCHES += latency
bench-latency: $(BUILD)/benches/latency
	$<
