# The C libraries, and programs that use them.

ifdef CROSS_COMPILE
CC := $(CROSS_COMPILE)gcc
CXX := $(CROSS_COMPILE)g++
AR := $(CROSS_COMPILE)ar
endif

CARGO_TARGET_DIR ?= target
STATIC_LIB := $(BUILD)/lib/libpinfold.a
SHARED_LIB := $(BUILD)/lib/libpinfold.so
SYSTEM_LIBS := -lpthread -ldl -lm
LINK_PINFOLD = -L$(BUILD)/lib -lpinfold -Xlinker -rpath="$$(realpath $(BUILD)/lib)"

# Cargo needs these too, to link.
.PHONY: c-tools
c-tools:
	@$(NEED) cc=gcc libc6-dev ld.bfd=binutils

# Cargo runs only after a change, so `sudo make install` works though root has no cargo.
RUST_SOURCES := build.rs Cargo.toml Cargo.lock $(shell find src)

$(BUILD)/core.o: $(RUST_SOURCES) scripts/core-object.sh | c-tools
	@scripts/core-object.sh $@ $(CARGO_TARGET_DIR) $(CARGO_FLAGS)
	@touch $@

$(STATIC_LIB): $(BUILD)/core.o
	@mkdir -p $(@D)
	$(AR) rcs $@ $<

# nodelete: our background threads and thread destructors run our code after any dlclose.
$(SHARED_LIB): $(BUILD)/core.o make/static_tls.c
	@mkdir -p $(@D)
	$(CC) -shared -fPIC $(LDFLAGS) -Wl,-soname,$(SONAME),-z,nodelete,-z,defs,-z,now,--as-needed,--gc-sections \
	  $^ $(SYSTEM_LIBS) -o $(@D)/$(SONAME)
	ln -sf $(SONAME) $@

# DIR/NAME.c or DIR/NAME.cpp becomes $(BUILD)/DIR/NAME, linked to the shared library.
$(BUILD)/%: %.c | $(SHARED_LIB)
	@mkdir -p $(@D)
	$(CC) $(WARNINGS) -Iinclude $(CPPFLAGS) $(CFLAGS) -MMD -MP -MF $@.dep -pthread $< $(LINK_PINFOLD) $(LDLIBS) -o $@

$(BUILD)/%: %.cpp | $(SHARED_LIB)
	@mkdir -p $(@D)
	@$(NEED) $(CXX)=g++
	$(CXX) $(WARNINGS) -Iinclude $(CPPFLAGS) $(CXXFLAGS) -MMD -MP -MF $@.dep -pthread $< $(LINK_PINFOLD) $(LDLIBS) -o $@

include $(wildcard $(BUILD)/*/*.dep $(BUILD)/*/*/*.dep)

# The programs made from the source files that match the patterns in $1.
programs = $(addprefix $(BUILD)/,$(basename $(sort $(wildcard $1))))
