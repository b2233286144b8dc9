# docs/building.md describes the targets, and how to add a test suite or a benchmark.

BUILD ?= build
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
SONAME := libpinfold.so.0

CFLAGS ?= -O2 -g
CXXFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Werror
NEED := scripts/need.sh
RUN_EACH := scripts/run-each.sh
MAKEFLAGS += --no-print-directory --no-builtin-rules

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PHONY: all demo test test-slow bench list clean FORCE

include make/rust.mk make/c.mk make/haskell.mk make/install.mk make/lint.mk
include $(sort $(wildcard tests/*/suite.mk examples/*.mk benches/*.mk))

all: $(STATIC_LIB) $(SHARED_LIB) $(TOOL)

demo: $(BUILD)/examples/demo $(BUILD)/examples/Demo
	$(BUILD)/examples/Demo
	$(BUILD)/examples/demo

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
