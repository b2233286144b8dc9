//! Batches that are allocated, filled, uploaded and dropped from Rust, beside cudarc's own buffers.

use cudarc::driver::CudaContext;
use pinfold::{Buffer, Kind, cuda::StreamBuffer};
use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

/// The median of five rounds, in microseconds a call.
fn time(
    calls: usize,
    mut call: impl FnMut() -> Result<(), Box<dyn Error>>,
) -> Result<f64, Box<dyn Error>> {
    let mut rounds = Vec::new();
    for _ in 0..5 {
        let start = Instant::now();
        (0..calls).try_for_each(|_| call())?;
        rounds.push(start.elapsed().as_secs_f64() * 1e6 / calls as f64);
    }
    rounds.sort_by(f64::total_cmp);
    Ok(rounds[2])
}

fn main() -> Result<(), Box<dyn Error>> {
    pinfold::cuda::describe()?;
    let context = CudaContext::new(0)?;
    let stream = context.new_stream()?;
    let mut device = stream.alloc_zeros::<u8>(16 << 20)?;
    println!(
        "\npipeline from Rust, us a batch\n{:>10} {:>13} {:>9} {:>22}",
        "bytes", "StreamBuffer", "cudarc", "our cached pair, ns"
    );
    for (size, calls) in [(5000, 2000), (300 << 10, 500), (16 << 20, 20)] {
        let ours = time(calls, || {
            let batch = StreamBuffer::from(Buffer::from_fn(Kind::CudaHost, size, 256, |_| 1)?);
            Ok(stream.memcpy_htod(&batch, &mut device)?)
        })?;
        stream.synchronize()?;
        let theirs = time(calls, || {
            // SAFETY: every byte is written before it is read.
            let mut batch = unsafe { context.alloc_pinned::<u8>(size) }?;
            batch.as_mut_slice()?.fill(1);
            Ok(stream.memcpy_htod(&batch, &mut device)?)
        })?;
        let pair = time(100_000, || {
            Ok(Buffer::new(Kind::CudaHost, size, 256)
                .map(black_box)
                .map(drop)?)
        })?;
        println!("{size:10} {ours:13.2} {theirs:9.2} {:22.1}", pair * 1e3);
    }
    Ok(())
}
