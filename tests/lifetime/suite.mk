# The Haskell allocator under each flavour of the runtime. A run is FLAVOUR:WHAT:RTS-FLAGS.
LIFETIME := $(BUILD)/tests/lifetime/Lifetime
LIFETIME_RUNS := \
  plain::-A1m threaded::-N2 \
  threaded:safety:-N1,-A16k threaded:safety:-N4,-A256m threaded:safety:-N8,-qg,-C0.001 \
  threaded:safety:-N2,-c threaded:safety:-N3,-G3 threaded::-N2,--nonmoving-gc \
  debug:finalizers:-N2,-DS,-A8m
LIFETIME_SLOW_RUNS := \
  $(foreach n,1 2 3 4 5 6 7 8,threaded:safety:-N$n,-A64k threaded:safety:-N$n,--nonmoving-gc) \
  plain::-c plain::-G1 plain::--nonmoving-gc threaded::-N4,-A64m debug:safety:-N2,-DS,-A8m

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
