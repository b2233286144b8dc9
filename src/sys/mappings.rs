//! A budget for the process's mappings. Unlocking or advising part of one splits it, and at
//! `vm.max_map_count` the program could no longer start a thread or grow its heap.

use super::figures::read_number;
use super::thread::Uncancellable;
use crate::policy::{self, SPLITS_PER_COUNT};
use std::fs::File;
use std::io::Read;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

/// Splits that are sure to fit. Below zero, it counts the requests that were refused.
static SPLITS_LEFT: AtomicIsize = AtomicIsize::new(SPLITS_PER_COUNT);

/// Whether a mapping may be split in three.
pub fn may_split() -> bool {
    let left = SPLITS_LEFT.fetch_sub(1, Relaxed);
    if left != 0 && left > -SPLITS_PER_COUNT {
        return left > 0;
    }
    let most = read_number("/proc/sys/vm/max_map_count", "").unwrap_or(65530);
    let splits = policy::splits_left(count(), most) as isize;
    let fits = splits >= SPLITS_PER_COUNT;
    SPLITS_LEFT.store(if fits { splits } else { -1 }, Relaxed);
    fits
}

/// As many as can be read.
fn count() -> usize {
    let _uncancellable = Uncancellable::new();
    let (mut text, mut lines) = ([0u8; 2048], 0);
    if let Ok(mut maps) = File::open("/proc/thread-self/maps") {
        while let Ok(len @ 1..) = maps.read(&mut text) {
            lines += text[..len].iter().filter(|&&byte| byte == b'\n').count();
        }
    }
    lines
}
