# cgroups, two NUMA nodes and Debian's own kernel, in a virtual machine that needs no KVM.
VM_PROGRAMS := $(call programs,tests/vm/cgroup.c tests/vm/numa.c tests/c/limits.c tests/process/locks.c)

SLOW_TESTS += vm
test-vm: $(BUILD)/tests/vm/init $(VM_PROGRAMS)
	@tests/vm/run.sh $(CACHE)/kernel $< $(if $(ONLY),$(filter %/$(ONLY),$(VM_PROGRAMS)),$(VM_PROGRAMS))
