# `make install`. The pkg-config and CMake files find the rest from their own place, so an
# installation can be moved.

PREFIX ?= /usr/local
TOOL := $(BUILD)/bin/pinfold

$(TOOL): $(RUST_SOURCES) | c-tools
	cargo install --quiet --path . --root $(BUILD) --force --no-track --locked --features cli --target-dir $(CARGO_TARGET_DIR) \
	  $(CARGO_FLAGS) $(if $(CROSS_COMPILE),--config 'target.$(CARGO_BUILD_TARGET).linker="$(CC)"')
	@touch $@

$(BUILD)/install/%: make/install/% Cargo.toml
	@mkdir -p $(@D)
	sed 's/@VERSION@/$(VERSION)/; s/@SONAME@/$(SONAME)/; s/@SYSTEM_LIBS@/$(SYSTEM_LIBS)/' $< >$@

all: $(patsubst make/%,$(BUILD)/%,$(wildcard make/install/*))

# The path travels in the environment, so any character may be in it. Not every shell expands ~ after =.
.PHONY: install
install: export destination = $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))
install: all
	install -Dm644 -t "$$destination/include" include/pinfold.h include/pinfold.hpp
	install -Dm644 -t "$$destination/lib" $(STATIC_LIB) $(BUILD)/lib/$(SONAME)
	ln -sf $(SONAME) "$$destination/lib/libpinfold.so"
	install -Dm644 -t "$$destination/lib/pkgconfig" $(BUILD)/install/pinfold.pc
	install -Dm644 -t "$$destination/lib/cmake/pinfold" $(BUILD)/install/*.cmake
	install -Dm644 -t "$$destination/share/doc/pinfold" LICENSE-APACHE LICENSE-MIT
	install -D -t "$$destination/bin" $(TOOL)
