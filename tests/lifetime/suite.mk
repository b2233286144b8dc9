# The Haskell allocator under each flavour of the runtime. A run is FLAVOUR:WHAT:RTS-FLAGS.
# The sanity check (-DS) goes with -qg. Parallel collectors can both copy one weak pointer, and the
# check then trips over the stale key in the copy that they discard.
LIFETIME := $(BUILD)/tests/lifetime/Lifetime
LIFETIME_RUNS := \
  plain::-A1m threaded::-N2 \
  threaded:safety:-N1,-A16k threaded:safety:-N4,-A256m threaded:safety:-N8,-qg,-C0.001 \
  threaded:safety:-N2,-c threaded:safety:-N3,-G3 threaded::-N2,--nonmoving-gc \
  threaded:reclaiming:-A64m debug:finalizers:-N2,-DS,-qg,-A8m debug:shrinking-heap:-N2
LIFETIME_SLOW_RUNS := \
  $(foreach n,1 2 3 4 5 6 7 8,threaded:safety:-N$n,-A64k threaded:safety:-N$n,--nonmoving-gc) \
  plain::-c plain::-G1 plain::--nonmoving-gc threaded::-N4,-A64m debug:safety:-N2,-DS,-qg,-A8m

$(LIFETIME): private GHC_FLAGS += -package unix

# The other flavours link the same objects to another runtime.
$(LIFETIME)-flavours: $(LIFETIME)
	ln -f $< $<-threaded
	$(CABAL) exec -- ghc -v0 -rtsopts -package unix -package pinfold $<.objects/*.o -o $<-plain
	$(CABAL) exec -- ghc -v0 -rtsopts -package unix -package pinfold $<.objects/*.o -threaded -debug -o $<-debug

TESTS += lifetime
SLOW_TESTS += lifetime-long
test-lifetime: private RUNS = $(LIFETIME_RUNS)
test-lifetime-long: private RUNS = $(LIFETIME_SLOW_RUNS)
test-lifetime test-lifetime-long: $(LIFETIME)-flavours
	@$(RUN_EACH) 'tests/lifetime/run.sh $(LIFETIME)' $(or $(ONLY),$(RUNS))

# The library itself with cost centres, and with coverage ticks. Both move GHC's heap checks.
SLOW_TESTS += lifetime-profiled lifetime-covered
INSTRUMENTED_CORE := $(BUILD)/haskell-core/core.o
$(INSTRUMENTED_CORE): FORCE | c-tools
	@scripts/core-object.sh $@ $(@D) --quiet --features haskell

$(LIFETIME)-profiled: private GHC_FLAGS += -O0 -prof -fprof-auto
$(LIFETIME)-covered: private GHC_FLAGS += -fhpc -hpcdir $@.objects
$(LIFETIME)-profiled $(LIFETIME)-covered: tests/lifetime/Lifetime.hs $(INSTRUMENTED_CORE) haskell-tools
	@$(NEED) $(if $(DEBIAN_GHC),ghc-prof libghc-primitive-prof)
	@mkdir -p $(@D)
	ghc $(GHC_PROGRAM) -package unix -ihaskell/src cbits/runtime.c cbits/cursor.c $(INSTRUMENTED_CORE) $(GHC_FLAGS)

test-lifetime-profiled test-lifetime-covered: test-lifetime-%: $(LIFETIME)-%
	@rm -f $(LIFETIME).tix
	@HPCTIXFILE=$(LIFETIME).tix $(RUN_EACH) 'tests/lifetime/run.sh $(LIFETIME)' $*:safety:-N2,-C0 $*:no-overlap:-N1,-A64k,-C0 $*:interface:-N2

# A runtime that fails the check at start-up, for each reason that unusable.c can bring about.
TESTS += unusable-runtime
UNUSABLE := $(BUILD)/tests/lifetime/Unusable
$(UNUSABLE): private GHC_FLAGS += tests/lifetime/unusable.c -Icbits $(WARNINGS:%=-optc%) -optl-Wl,--wrap=pinfold_hs_start,--wrap=pinfold_hs_is_dead
test-unusable-runtime: $(UNUSABLE)
	@$(RUN_EACH) '$< +RTS -N2 -RTS' all-dead all-alive never-collects
