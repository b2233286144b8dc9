# docs/building.md describes the targets, and how to add a test suite or a benchmark.

BUILD ?= build
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
SONAME := libpinfold.so.0

CFLAGS ?= -O2 -g
CXXFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Werror
NEED := scripts/need.sh
RUN_EACH := scripts/run-each.sh
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/pinfold
MAKEFLAGS += --no-print-directory --no-builtin-rules

# Building and installing only name the packages that are missing, and show their commands.
ifneq ($(filter-out all install clean,$(MAKECMDGOALS)),)
export PINFOLD_INSTALLS_PACKAGES := yes
ifndef VERBOSE
export CARGO_TERM_QUIET := true
.SILENT:
endif
endif

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PHONY: all demo test test-slow bench list clean FORCE

# Tests for other targets take their tools from conda-forge, which works where rustup can fetch none.
CONDA_RUST := $(CACHE)/rust-1.94
with-conda = if [ "$$(uname -m)" = x86_64 ] && command -v micromamba >/dev/null; then $(MAKE) $1; \
  else echo 'skipped: $@ needs micromamba, on x86-64'; fi
$(CONDA_RUST):
	micromamba create --yes --quiet --prefix $@ --channel conda-forge rust=1.94 rust-src=1.94 rust-std-aarch64-unknown-linux-gnu=1.94

TESTS := rust
include make/c.mk make/haskell.mk make/install.mk make/lint.mk
include $(sort $(wildcard tests/*/suite.mk examples/suite.mk)) benches/benches.mk benches/haskell/benches.mk

all: $(STATIC_LIB) $(SHARED_LIB) $(TOOL)

demo: $(BUILD)/examples/demo $(BUILD)/examples/Demo
	$(BUILD)/examples/Demo
	$(BUILD)/examples/demo

test-rust: c-tools
	cargo test --locked --all-features $(ONLY)

test:
	+@$(RUN_EACH) '$(MAKE)' $(TESTS:%=test-%)

test-slow:
	+@$(RUN_EACH) '$(MAKE)' $(SLOW_TESTS:%=test-%)

bench:
	+@$(RUN_EACH) '$(MAKE)' $(BENCHES:%=bench-%)

SUITES := $(TESTS:%=test-%) $(SLOW_TESTS:%=test-%) $(BENCHES:%=bench-%)
.PHONY: $(SUITES)

list:
	@printf '%s\n' $(SUITES)

clean:
	rm -rf $(BUILD) target dist-newstyle
