# Living in someone else's process: beside its fork handlers, its locks and its real-time threads.
PROCESS := $(BUILD)/tests/process

# Linked statically, the library's fork handlers can come before or after the program's and malloc's.
LINK_STATICALLY = $(CC) $(WARNINGS) -Iinclude $(CFLAGS) -pthread $< $1 $(SYSTEM_LIBS) -o $@
$(PROCESS)/fork_handlers-static: tests/process/fork_handlers.c $(STATIC_LIB)
	@mkdir -p $(@D)
	$(call LINK_STATICALLY,$(STATIC_LIB))
$(PROCESS)/fork_handlers-jemalloc: tests/process/fork_handlers.c $(STATIC_LIB)
	@mkdir -p $(@D)
	@$(NEED) libjemalloc-dev
	$(call LINK_STATICALLY,$(STATIC_LIB) -l:libjemalloc.a)

PROCESS_TESTS := $(call programs,tests/process/*.c tests/process/*.hs) $(addprefix $(PROCESS)/fork_handlers-,static jemalloc)
TESTS += process
test-process: $(if $(ONLY),$(filter $(PROCESS)/$(ONLY)%,$(PROCESS_TESTS)),$(PROCESS_TESTS))
	@$(RUN_EACH) env $^
