# The fake driver. Put $(FAKE_CUDA) or $(FAKE_TX2) on LD_LIBRARY_PATH to use it.
FAKE_CUDA := $(BUILD)/fake-cuda/desktop
FAKE_TX2 := $(BUILD)/fake-cuda/tx2
FAKE_PARTIAL := $(BUILD)/fake-cuda/partial
FAKE_DRIVERS := $(addsuffix /libcuda.so.1,$(FAKE_CUDA) $(FAKE_TX2) $(FAKE_PARTIAL))

$(FAKE_TX2)/libcuda.so.1: private CPPFLAGS += -DTX2
$(FAKE_PARTIAL)/libcuda.so.1: private CPPFLAGS += -Wl,--version-script=tests/cuda/fake/partial.map
$(FAKE_DRIVERS): $(wildcard tests/cuda/fake/*.[ch] tests/cuda/fake/*.map tests/cuda/include/*.h)
	@mkdir -p $(@D)
	$(CC) $(WARNINGS) $(CPPFLAGS) -O1 -g -Itests/cuda/include -shared -fPIC -pthread \
	  -Wl,-soname,libcuda.so.1,-z,nodelete $(filter %.c,$^) -o $@
	ln -sf libcuda.so.1 $(@D)/libcuda.so

.PHONY: fake-cuda
fake-cuda: $(FAKE_DRIVERS)
