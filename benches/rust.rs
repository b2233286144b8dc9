//! The Rust interface beside `std`, which `make bench` runs on tcmalloc.

use pinfold::{Allocator, Buffer, Kind};
use std::alloc::{Layout, alloc, dealloc};
use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Nanoseconds for one step, over at least 10 ms.
fn time_of(step: &mut impl FnMut()) -> f64 {
    let mut count = 4;
    loop {
        let start = Instant::now();
        (0..count).for_each(|_| step());
        if start.elapsed() > Duration::from_millis(10) {
            return start.elapsed().as_nanos() as f64 / count as f64;
        }
        count *= 4;
    }
}

fn race<A, B>(
    work: &str,
    size: usize,
    mut ours: impl FnMut() -> A,
    mut peer: impl FnMut() -> B,
) -> f64 {
    let (mut our_time, mut peer_time) = (f64::MAX, f64::MAX);
    for _ in 0..3 {
        our_time = our_time.min(time_of(&mut || drop(black_box(ours()))));
        peer_time = peer_time.min(time_of(&mut || drop(black_box(peer()))));
    }
    let ratio = peer_time / our_time;
    println!("{work:<34} {size:>9} {our_time:>10.1} {peer_time:>10.1} {ratio:>8.2}");
    ratio
}

fn main() {
    println!(
        "{:<34} {:>9} {:>10} {:>10} {:>8}",
        "Rust, ns for one step", "size", "pinfold", "std", "speed-up"
    );
    let kind = Kind::Aligned;
    let mut log_ratios = Vec::new();
    for size in [88, 1500, 41_000, 777_777, 12_441_600].map(black_box) {
        let layout = Layout::from_size_align(size, 64).unwrap();
        // SAFETY: the layout is not empty, and the block is freed with it.
        let aligned_pair = || unsafe { dealloc(black_box(alloc(layout)), layout) };
        log_ratios.push(
            race(
                "Buffer::new, std::alloc",
                size,
                || Buffer::new(kind, size, 64).unwrap(),
                aligned_pair,
            )
            .ln(),
        );
        race(
            "Buffer::zeroed, vec![0; n]",
            size,
            || Buffer::<u8>::zeroed(kind, size, 16).unwrap(),
            || vec![0u8; size],
        );
        race(
            "into_shared, Arc::new_uninit_slice",
            size,
            || Buffer::new(kind, size, 16).unwrap().into_shared().unwrap(),
            || Arc::<[u8]>::new_uninit_slice(size),
        );
        let allocator = Allocator::new(kind, 16).unwrap();
        race(
            "a growing Vec",
            size,
            || grown(allocator_api2::vec::Vec::new_in(allocator), size),
            || grown(allocator_api2::vec::Vec::new(), size),
        );
    }
    let mean = (log_ratios.iter().sum::<f64>() / log_ratios.len() as f64).exp();
    let worst = log_ratios.into_iter().fold(f64::INFINITY, f64::min).exp();
    println!("speed-up | Rust, allocate and drop | std::alloc | {mean:.2} | worst {worst:.2}");
}

fn grown<A: allocator_api2::alloc::Allocator>(
    mut words: allocator_api2::vec::Vec<u64, A>,
    size: usize,
) -> impl Sized {
    (0..size as u64 / 8).for_each(|word| words.push(word));
    words
}
