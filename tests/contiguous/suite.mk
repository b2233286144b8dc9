# Most of these need root, and say so where they skip. One reserves hugetlb pages and gives them back.
TESTS += contiguous
test-contiguous: $(call programs,tests/contiguous/$(or $(ONLY),*).c)
	@$(RUN_EACH) env $^
