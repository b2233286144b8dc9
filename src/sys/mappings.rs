//! A budget for the process's mappings. Unlocking or advising part of one splits it, and at
//! `vm.max_map_count` the program could no longer start a thread or grow its heap.

use super::memory::read_number;
use super::thread::Uncancellable;
use std::fs::File;
use std::io::Read;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

/// Counting reads a line for each mapping, so it is done at most once in so many requests.
const REQUESTS_PER_COUNT: isize = 1024;

/// Splits that are sure to fit. Below zero, it counts the requests that were refused.
static ALLOWANCE: AtomicIsize = AtomicIsize::new(REQUESTS_PER_COUNT);

/// Whether a mapping may be split in three. It may until a quarter of the limit is in use.
pub fn may_split() -> bool {
    let left = ALLOWANCE.fetch_sub(1, Relaxed);
    if left != 0 && left > -REQUESTS_PER_COUNT {
        return left > 0;
    }
    let budget = read_number("/proc/sys/vm/max_map_count", "").unwrap_or(65530) / 4;
    let splits = (budget.saturating_sub(count()) / 2) as isize;
    let fits = splits >= REQUESTS_PER_COUNT;
    ALLOWANCE.store(if fits { splits } else { -1 }, Relaxed);
    fits
}

/// As many as can be read.
fn count() -> usize {
    let _uncancellable = Uncancellable::new();
    let (mut text, mut lines) = ([0u8; 2048], 0);
    if let Ok(mut maps) = File::open("/proc/self/maps") {
        while let Ok(len @ 1..) = maps.read(&mut text) {
            lines += text[..len].iter().filter(|&&byte| byte == b'\n').count();
        }
    }
    lines
}
