# Most of these need root, and say so where they skip. One reserves hugetlb pages and gives them back.
TESTS += contiguous
$(BUILD)/tests/contiguous/Physical: private GHC_FLAGS += -package unix
test-contiguous: $(call programs,tests/contiguous/$(or $(ONLY),*).c tests/contiguous/$(or $(ONLY),*).hs)
	@$(RUN_EACH) env $^
