"""Resident memory for 200 live buffers of random sizes from 1 to 200 MiB, in a process for each allocator."""

import ctypes
import importlib.util
import random
import subprocess
import sys

random.seed(1)
SIZES = [random.randint(1 << 20, 200 << 20) for _ in range(200)]


def kernel_bytes(path, label):
    with open(path) as lines:
        return next(int(line.split()[1]) << 10 for line in lines if line.startswith(label))


def pinfold():
    allocate = ctypes.CDLL("libpinfold.so.0").pinfold_alloc
    allocate.restype = ctypes.c_void_p
    return lambda size: allocate(2, ctypes.c_size_t(size), ctypes.c_size_t(256), None)


def torch():
    import torch

    return lambda size: torch.empty(size, dtype=torch.uint8, pin_memory=True)


def cupy():
    import cupy

    return cupy.get_default_pinned_memory_pool().malloc


ALLOCATORS = {f.__name__: f for f in [pinfold, torch, cupy]}

if len(sys.argv) > 1:
    allocate = ALLOCATORS[sys.argv[1]]()
    first = allocate(1)
    before = kernel_bytes("/proc/self/status", "VmRSS:")
    buffers = [allocate(size) for size in SIZES]
    assert all(buffer is not None for buffer in buffers)
    grown = kernel_bytes("/proc/self/status", "VmRSS:") - before
    print(f"{sys.argv[1]:>10} {grown >> 20:7} MiB {100 * (grown / sum(SIZES) - 1):+6.1f}%")
elif kernel_bytes("/proc/meminfo", "MemAvailable:") < 2 * sum(SIZES):
    print(f"skipped the bytes held: it needs {2 * sum(SIZES) >> 30} GiB of free memory")
else:
    print(f"\nresident for 200 buffers that come to {sum(SIZES) >> 20} MiB", flush=True)
    for name in ALLOCATORS:
        if name == "pinfold" or importlib.util.find_spec(name):
            subprocess.run([sys.executable, __file__, name], check=True)
        else:
            print(f"skipped {name}: it is not installed", flush=True)
