"""pinfold in one process with PyTorch and CuPy. It needs a real GPU."""

import ctypes as c
import threading

import torch

ALIGNED, CUDA_HOST, WRITE_COMBINED = 0, 2, 3
CUDA_DEVICE, FOREIGN_CUDA_HOST = 3, 4
SIZE = 8 << 20

library = c.CDLL("libpinfold.so.0")
library.pinfold_alloc.restype = c.c_void_p
error = c.create_string_buffer(512)
word = c.c_size_t


def call(name, *arguments):
    arguments = [word(a) if isinstance(a, int) else a for a in arguments]
    result = getattr(library, "pinfold_" + name)(*arguments, error)
    assert error.raw[:4] == bytes(4), error.raw[36:].split(b"\0")[0].decode()
    return result


def tensor_of(byte, kind=CUDA_HOST):
    array = (c.c_uint8 * SIZE).from_address(call("alloc", kind, SIZE, 64))
    return torch.frombuffer(array, dtype=torch.uint8).fill_(byte)


def free(tensor):
    library.pinfold_free(word(tensor.data_ptr()))


def lookup(address):
    info = (word * 8)()
    call("lookup", address, info)
    return info[0], info[1], info[2] & 0xFFFFFFFF


def pytorch_takes_our_memory_as_page_locked():
    host = tensor_of(3)  # Before PyTorch has a context.
    device = host.cuda(non_blocking=True)
    assert host.is_pinned()
    host.copy_(device * 2, non_blocking=True)
    torch.cuda.synchronize()
    assert (host == 6).all()
    free(host)


def a_buffer_outlives_its_free_behind_a_kernel():
    stream, host = torch.cuda.Stream(), tensor_of(1)
    device = torch.zeros(SIZE, dtype=torch.uint8, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(3_000_000_000)
        device.copy_(host, non_blocking=True)
    free(host)
    for _ in range(8):
        free(tensor_of(2))
    assert not stream.query(), "allocating waited for the kernel"
    stream.synchronize()
    assert (device == 1).all()


def every_batch_arrives_beside_captures():
    def produce():
        with torch.cuda.stream(stream):
            for byte in range(200):
                host = tensor_of(byte)
                torch.cuda._sleep(500_000)
                device[byte].copy_(host, non_blocking=True)
                free(host)

    stream, device = torch.cuda.Stream(), torch.zeros(200, SIZE, dtype=torch.uint8, device="cuda")
    count, replays, producer = torch.zeros(1, device="cuda"), 0, threading.Thread(target=produce)
    torch.cuda.synchronize()
    producer.start()
    while producer.is_alive():
        graph = torch.cuda.CUDAGraph()
        # PyTorch's own copies on the other thread would break a capture in the global mode.
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            count += 1
        graph.replay()
        replays += 1
    torch.cuda.synchronize()
    assert count.item() == replays and all((batch == byte).all() for byte, batch in enumerate(device))


def pageable_tensors_go_up_and_down():
    host = torch.randint(256, (9 * SIZE + 1,), dtype=torch.uint8)
    device, back = torch.empty_like(host, device="cuda"), torch.empty_like(host)
    stream = torch.cuda.current_stream().cuda_stream
    call("upload", device.data_ptr(), host.data_ptr(), len(host), stream)
    device += 1
    call("download", back.data_ptr(), device.data_ptr(), len(host), stream)
    assert torch.equal(back, host + 1)


def we_find_and_fill_its_memory():
    device = torch.zeros(SIZE, dtype=torch.uint8, device="cuda")
    host = torch.zeros(SIZE, dtype=torch.uint8, pin_memory=True)
    for tensor, origin in [(device, CUDA_DEVICE), (host, FOREIGN_CUDA_HOST)]:
        base, size, found = lookup(tensor.data_ptr() + 5)
        assert found == origin and base <= tensor.data_ptr() <= base + size - SIZE
    call("fill", device.data_ptr(), 7, SIZE)
    call("copy", host.data_ptr(), device.data_ptr(), SIZE)
    assert (host == 7).all()


def its_graph_capture_survives_us():
    def churn():
        for kind in [CUDA_HOST, WRITE_COMBINED]:
            library.pinfold_free(word(call("alloc", kind, 50 << 20, 64)))
            call("trim", kind)
        finished.append(True)

    finished, graph, host = [], torch.cuda.CUDAGraph(), tensor_of(4)
    device = torch.zeros(SIZE, dtype=torch.uint8, device="cuda")
    with torch.cuda.graph(graph):
        call("copy_async", device.data_ptr(), host.data_ptr(), SIZE, torch.cuda.current_stream().cuda_stream)
        thread = threading.Thread(target=churn)
        thread.start()
        thread.join()
        device += 1
    free(host)
    for other in [tensor_of(9) for _ in range(8)]:
        free(other)
    graph.replay()
    assert finished and (device == 5).all()


def a_kernel_works_at_the_device_address():
    try:
        import cupy
    except ImportError:
        return print("skipped the kernel: it needs CuPy")
    source = 'extern "C" __global__ void add(unsigned char *p) { p[blockIdx.x * 256 + threadIdx.x] += 1; }'
    for kind in [CUDA_HOST, WRITE_COMBINED]:
        host, address = tensor_of(10, kind), word()
        call("device_address", host.data_ptr(), c.byref(address))
        cupy.RawKernel(source, "add")((SIZE // 256,), (256,), (cupy.uint64(address.value),))
        cupy.cuda.Device().synchronize()
        assert (host[:: 4099] == 11).all()
        free(host)


for test in [
    pytorch_takes_our_memory_as_page_locked,
    a_buffer_outlives_its_free_behind_a_kernel,
    every_batch_arrives_beside_captures,
    pageable_tensors_go_up_and_down,
    we_find_and_fill_its_memory,
    its_graph_capture_survives_us,
    a_kernel_works_at_the_device_address,
]:
    test()
    print("ok:", test.__name__)
