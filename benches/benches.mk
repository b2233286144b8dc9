# The comparisons with the peers. Those that need a GPU are in gpu/bundle.mk.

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

BENCHES += first-fill
bench-first-fill: $(BUILD)/benches/first_fill
	$<

BENCHES += latency
bench-latency: $(BUILD)/benches/latency
	$<

BENCHES += contiguous
bench-contiguous: $(BUILD)/benches/contiguous
	@$(RUN_EACH) env $<

BENCHES += scale
bench-scale: $(BUILD)/benches/scale
	$<

# Runs every benchmark, keeps the output, and redraws the README's chart from it.
.PHONY: chart
chart:
	@mkdir -p $(BUILD)
	+$(MAKE) bench | tee $(BUILD)/bench.txt
	awk -f scripts/chart.awk $(BUILD)/bench.txt >$(BUILD)/speed.svg
	mv $(BUILD)/speed.svg docs/speed.svg
