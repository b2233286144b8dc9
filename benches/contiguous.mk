BENCHES += contiguous
bench-contiguous: $(BUILD)/benches/contiguous
	@$(RUN_EACH) env $<
