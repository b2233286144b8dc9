//! The Rust interface with cudarc. These need a driver, fake or real: `make test-cuda` runs them.

use cudarc::driver::{CudaContext, CudaStream, DevicePtr, sys};
use pinfold::cuda::{self, PageLocked, Stream, StreamBuffer};
use pinfold::{Buffer, Kind, Origin, Status};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

type Outcome = Result<(), Box<dyn std::error::Error>>;
const LEN: usize = 50_000;

/// The tests share a context and the pools' counters, so they take turns.
fn begin() -> (MutexGuard<'static, ()>, Arc<CudaContext>) {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    // A fence would hide a mark that failed.
    cuda::set_marks_everything(true);
    (turn, CudaContext::new(0).unwrap())
}

fn numbers(first: u32) -> Buffer<u32> {
    Buffer::from_fn(Kind::CudaHost, LEN, 64, |i| first + i as u32).unwrap()
}

fn held_after_trim() -> usize {
    pinfold::trim(Kind::CudaHost);
    pinfold::stats(Kind::CudaHost).held_bytes
}

/// Holds a stream still until 1 is stored.
fn close_gate(stream: &CudaStream) -> &'static AtomicU32 {
    let (mut flag, mut address) = (std::ptr::null_mut(), 0);
    // SAFETY: the flag is never freed, and the stream is alive.
    unsafe {
        sys::cuMemHostAlloc(&mut flag, 4, sys::CU_MEMHOSTALLOC_DEVICEMAP)
            .result()
            .unwrap();
        flag.cast::<u32>().write(0);
        sys::cuMemHostGetDevicePointer_v2(&mut address, flag, 0)
            .result()
            .unwrap();
        sys::cuStreamWaitValue32_v2(stream.cu_stream(), address, 1, 0)
            .result()
            .unwrap();
        AtomicU32::from_ptr(flag.cast())
    }
}

fn open_later(gate: &'static AtomicU32) {
    std::thread::spawn(|| {
        std::thread::sleep(std::time::Duration::from_millis(100));
        gate.store(1, SeqCst);
    });
}

#[test]
fn a_plain_buffers_copies_are_over_on_return() -> Outcome {
    let (_turn, context) = begin();
    let stream = context.new_stream()?;
    let (mut host, mut device) = (numbers(1), stream.alloc_zeros(LEN)?);
    open_later(close_gate(&stream));
    stream.memcpy_htod(&host, &mut device)?;
    host.fill(0);
    open_later(close_gate(&stream));
    stream.memcpy_dtoh(&device, &mut host)?;
    assert!(*host == *numbers(1));
    Ok(())
}

#[test]
fn a_stream_buffer_is_kept_until_both_streams_are_done() -> Outcome {
    let (_turn, context) = begin();
    let streams = [context.new_stream()?, context.new_stream()?];
    let mut devices = [streams[0].alloc_zeros(LEN)?, streams[1].alloc_zeros(LEN)?];
    let host = StreamBuffer::from(numbers(1));
    let gates = streams.each_ref().map(|stream| close_gate(stream));
    for (stream, device) in streams.iter().zip(&mut devices) {
        stream.memcpy_htod(&host, device)?;
    }
    assert_eq!(host.as_slice()?[0], 1, "reading need not wait for uploads");
    drop(host);
    for which in [1, 0] {
        assert_eq!(pinfold::stats(Kind::CudaHost).live_bytes, 4 * LEN);
        drop((0..30).map(numbers).collect::<Vec<_>>());
        gates[which].store(1, SeqCst);
        assert!(*streams[which].clone_dtoh(&devices[which])? == *numbers(1));
        streams[which].synchronize()?;
    }
    assert_eq!(held_after_trim(), 0);
    Ok(())
}

#[test]
fn a_stream_buffer_orders_the_cpu_and_other_streams() -> Outcome {
    let (_turn, context) = begin();
    let (first, second) = (context.new_stream()?, context.new_stream()?);
    for other in [second, context.default_stream()] {
        let (source, mut target) = (first.clone_htod(&numbers(7))?, other.alloc_zeros(LEN)?);
        let mut host = StreamBuffer::from(numbers(0));
        open_later(close_gate(&first));
        first.memcpy_dtoh(&source, &mut host)?;
        other.memcpy_htod(&host, &mut target)?;
        assert!(*other.clone_dtoh(&target)? == *numbers(7));

        host.as_mut_slice()?.fill(0);
        open_later(close_gate(&first));
        first.memcpy_dtoh(&source, &mut host)?;
        assert!(*host.as_slice()? == *numbers(7));

        open_later(close_gate(&other));
        other.memcpy_htod(&host, &mut target)?;
        host.as_mut_slice()?.fill(0);
        assert!(*other.clone_dtoh(&target)? == *numbers(7));
    }
    Ok(())
}

#[test]
fn our_own_copy_works_on_cudarcs_memory() -> Outcome {
    let (_turn, context) = begin();
    let stream = context.new_stream()?;
    let (host, device) = (numbers(3), stream.alloc_zeros::<u32>(LEN)?);
    let address = device.device_ptr(&stream).0 as *mut u8;
    let info = pinfold::lookup(address)?;
    assert_eq!((info.size, info.origin), (4 * LEN, Origin::CudaDevice));
    let gate = close_gate(&stream);
    // SAFETY: the stream and the device memory outlive the copy, and nothing else writes either end.
    unsafe {
        cuda::copy_async(
            address,
            host.as_ptr().cast(),
            4 * LEN,
            Stream::from_raw(stream.cu_stream().cast()),
        )
    }?;
    drop(host);
    assert_eq!(pinfold::stats(Kind::CudaHost).live_bytes, 4 * LEN);
    gate.store(1, SeqCst);
    assert!(*stream.clone_dtoh(&device)? == *numbers(3));
    Ok(())
}

#[test]
fn an_unmarked_buffer_may_be_dropped_in_flight() -> Outcome {
    let (_turn, context) = begin();
    cuda::set_marks_everything(false);
    let stream = context.new_stream()?;
    let (host, mut device) = (numbers(3), stream.alloc_zeros::<u32>(LEN)?);
    open_later(close_gate(&stream));
    // cudarc takes a bare slice to be pageable, and does not wait.
    stream.memcpy_htod(&host[..], &mut device)?;
    drop(host);
    (0..30).map(numbers).for_each(drop);
    assert!(*stream.clone_dtoh(&device)? == *numbers(3));
    assert_eq!(held_after_trim(), 0);
    Ok(())
}

#[test]
fn slices_go_up_and_down() -> Outcome {
    let (_turn, context) = begin();
    for stream in [context.new_stream()?, context.default_stream()] {
        let from: Vec<u32> = (0..3_000_001).collect();
        let (mut device, mut to) = (stream.alloc_zeros(from.len())?, vec![7; from.len() + 1]);
        cuda::upload(&stream, &from, &mut device)?;
        cuda::download(&stream, &device, &mut to)?;
        assert!(to[..from.len()] == from && to[from.len()] == 7);
        assert_eq!(
            cuda::upload(&stream, &to, &mut device)
                .unwrap_err()
                .status(),
            Status::OutOfRange
        );
        assert_eq!(
            cuda::download(&stream, &device, &mut to[2..])
                .unwrap_err()
                .status(),
            Status::OutOfRange
        );
    }
    Ok(())
}

#[test]
fn a_graph_captures_copies_and_keeps_their_buffers() -> Outcome {
    let (_turn, context) = begin();
    // SAFETY: one stream uses the slices. cudarc's own events cannot cross into a capture.
    unsafe { context.disable_event_tracking() };
    let stream = context.new_stream()?;
    let mut devices = [stream.alloc_zeros(LEN)?, stream.alloc_zeros(LEN)?];
    let (plain, dropped, mut kept) = (
        numbers(1),
        StreamBuffer::from(numbers(2)),
        StreamBuffer::from(numbers(0)),
    );
    stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    stream.memcpy_htod(&plain, &mut devices[0])?;
    stream.memcpy_htod(&dropped, &mut devices[1])?;
    stream.memcpy_dtoh(&devices[1], &mut kept)?;
    drop((plain, dropped));
    assert_eq!(
        cuda::upload(&stream, &[1], &mut devices[0])
            .unwrap_err()
            .status(),
        Status::InvalidArgument
    );
    let graph = stream.end_capture(
        sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH,
    )?;
    drop((0..30).map(numbers).collect::<Vec<_>>());
    graph.expect("copies were captured").launch()?;
    stream.synchronize()?;
    assert!(*kept.as_slice()? == *numbers(2) && *stream.clone_dtoh(&devices[0])? == *numbers(1));
    drop(kept);
    let is_freed = |_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        held_after_trim() == 0
    };
    assert!((0..3000).any(is_freed));
    Ok(())
}

#[test]
fn reading_a_stream_buffer_leaves_the_threads_context() -> Outcome {
    let (_turn, context) = begin();
    let (stream, mut host) = (context.new_stream()?, StreamBuffer::from(numbers(0)));
    stream.memcpy_dtoh(&stream.clone_htod(&numbers(4))?, &mut host)?;
    let read = move || {
        (
            host.as_slice().map(|slice| slice[0]),
            cudarc::driver::result::ctx::get_current().map(|current| current.is_none()),
        )
    };
    assert_eq!(std::thread::spawn(read).join().unwrap(), (Ok(4), Ok(true)));
    Ok(())
}

#[test]
fn the_description_says_what_then_works() -> Outcome {
    let (_turn, context) = begin();
    let driver = cuda::describe()?;
    let device = &driver.devices[0];
    assert!(driver.version >= (10, 2));
    assert_eq!(device.name, context.name()?);
    assert_eq!(
        cuda::atomics_safe(numbers(0).as_ptr())?,
        device.atomics_safe
    );
    match PageLocked::new(vec![9u32; LEN]) {
        Err(error) => assert!(
            !device.can_register && error.status() == Status::Unsupported,
            "{error}"
        ),
        Ok(mut locked) => {
            let stream = context.default_stream();
            cuda::device_address(locked.as_ptr())?;
            stream.memcpy_dtoh(&stream.clone_htod(&numbers(5))?, &mut locked)?;
            assert!(device.can_register && *locked == *numbers(5));
            let shared = cuda::page_lock_shared(Arc::<[u32]>::from(&locked[..]))?;
            cuda::device_address(shared.as_ptr())?;
            assert!(*shared == *numbers(5));
            let address = locked.as_ptr();
            locked.unlock()?;
            assert_eq!(
                pinfold::lookup(address).unwrap_err().status(),
                Status::NotFound
            );
        }
    }
    Ok(())
}
