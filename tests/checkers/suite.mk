# Users' programs under Valgrind and AddressSanitizer, with the library as it is installed.
CHECKED := $(BUILD)/tests/checkers
MEMCHECK := valgrind --quiet --error-exitcode=9 --leak-check=full --fair-sched=yes

# The sanitizer's runtime and the library, each shared and static.
$(CHECKED)/%-asan: private ASAN_LINK = $(LINK_PINFOLD)
$(CHECKED)/slips-static-runtime: private ASAN_LINK = -static-libasan $(LINK_PINFOLD)
$(CHECKED)/slips-static-library: private ASAN_LINK = $(STATIC_LIB) $(SYSTEM_LIBS)
define build-with-asan
@mkdir -p $(@D)
$(CC) $(WARNINGS) -Iinclude -O1 -g -fsanitize=address -pthread $< $(ASAN_LINK) -o $@
endef
$(addprefix $(CHECKED)/slips-,asan static-runtime static-library): tests/checkers/slips.c $(STATIC_LIB) $(SHARED_LIB)
	$(build-with-asan)
$(CHECKED)/model-asan: tests/stress/model.c $(wildcard tests/stress/*.h) $(SHARED_LIB)
	$(build-with-asan)

SLIPS := none overrun overread use-after-free use-after-release
slips = $(foreach slip,$(SLIPS),$(foreach kind,$1,$(foreach size,$2,$(slip):$(kind):$(size))))
CHECK_SLIPS = $(WITH_FAKE_CUDA) tests/checkers/run.sh

TESTS += valgrind asan
test-valgrind: $(CHECKED)/slips $(BUILD)/tests/stress/model | fake-cuda
	@$(NEED) valgrind=valgrind
	@$(CHECK_SLIPS) '$(MEMCHECK) $<' 'Invalid (read|write)|uninitialised' \
	  $(call slips,0,64 1048576) $(call slips,2,100) none:1:4096 underrun:0:64 uninitialised:0:100
	$(WITH_FAKE_CUDA) OPERATIONS=40000 THREADS=3 $(MEMCHECK) $(BUILD)/tests/stress/model

test-asan: $(addprefix $(CHECKED)/,slips-asan slips-static-runtime slips-static-library model-asan) | fake-cuda
	@$(CHECK_SLIPS) $< '(READ|WRITE) of size' $(call slips,0 1 2 3 4,2 64 4096 100000 1000000) underrun:0:64
	@$(CHECK_SLIPS) $(CHECKED)/slips-static-runtime '(READ|WRITE) of size' $(call slips,0,64)
	@$(CHECK_SLIPS) $(CHECKED)/slips-static-library '(READ|WRITE) of size' $(call slips,0,64)
	$(WITH_FAKE_CUDA) OPERATIONS=300000 $(CHECKED)/model-asan
