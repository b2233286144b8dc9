# Runs the `>>>` examples in the Haddocks. They see what their module exports and what its `$setup`
# comment imports; in a module that the package hides, only the latter.
TESTS += haddock
HADDOCK_EXAMPLES := $(BUILD)/haddock

test-haddock: haskell
	@$(NEED) doctest=doctest
	@rm -rf $(HADDOCK_EXAMPLES) && mkdir -p $(HADDOCK_EXAMPLES)
	@for source in $(or $(ONLY),$$(grep -rl '>>>' haskell/src)); do \
	  module=$$(echo $${source%.*} | sed 's|haskell/src/||; s|/|.|g'); \
	  exposed=$$(sed -n '/exposed-modules:/,/^$$/p' pinfold.cabal | grep -cx " *$$module"); \
	  awk -v module=$$module -v exposed=$$exposed -f tests/haddock/comments.awk $$source \
	    >$(HADDOCK_EXAMPLES)/$$module.hs || exit; \
	done
# Given as an environment file, the packages would be reloaded at each `:set`, and imports lost.
	@packages=$$(cabal -v0 exec -- sh -c 'sed -n "s/ /=/; s/^[a-z]/-&/p" "$$GHC_ENVIRONMENT"' | xargs) && \
	  $(RUN_EACH) "doctest -hide-all-packages $$packages" $(HADDOCK_EXAMPLES)/*.hs
