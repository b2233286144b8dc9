BENCHES += scale
bench-scale: $(BUILD)/benches/scale
	$<
