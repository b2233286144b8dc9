# Runs every benchmark, keeps the output, and redraws the README's chart from it.
.PHONY: chart
chart:
	@mkdir -p $(BUILD)
	+$(MAKE) bench | tee $(BUILD)/bench.txt
	awk -f scripts/chart.awk $(BUILD)/bench.txt >$(BUILD)/speed.svg
	mv $(BUILD)/speed.svg docs/speed.svg
