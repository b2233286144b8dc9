BENCHES += first-fill
bench-first-fill: $(BUILD)/benches/first_fill
	$<
