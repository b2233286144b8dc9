//! Numbers that the kernel gives in files.

use super::Errno;
use super::thread::Uncancellable;
use std::fs::File;
use std::io::Read;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::Relaxed};

/// Reads that failed for a reason that may pass, such as a full table of open files.
static MISHAPS: AtomicUsize = AtomicUsize::new(0);
static LAST_MISHAP: AtomicI32 = AtomicI32::new(0);

/// The number after `label` near the start of a kernel file, read without allocating.
pub fn read_number(path: &str, label: &str) -> Option<usize> {
    let _uncancellable = Uncancellable::new();
    let mut text = [0u8; 4096];
    let read = File::open(path).and_then(|mut file| file.read(&mut text));
    if let Err(failure) = &read
        && let Some(code @ (libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::EIO)) =
            failure.raw_os_error()
    {
        LAST_MISHAP.store(code, Relaxed);
        MISHAPS.fetch_add(1, Relaxed);
    }
    let (_, rest) = std::str::from_utf8(&text[..read.ok()?])
        .ok()?
        .split_once(label)?;
    rest.split_whitespace().next()?.parse().ok()
}

/// The result of `work`, and the cause if a number could not be read meanwhile but may be later.
pub fn with_mishap<T>(work: impl FnOnce() -> T) -> (T, Option<Errno>) {
    let before = MISHAPS.load(Relaxed);
    let result = work();
    let mishap = (MISHAPS.load(Relaxed) != before).then(|| Errno(LAST_MISHAP.load(Relaxed)));
    (result, mishap)
}

/// Computes a figure that never changes. A `OnceLock` could be caught half-way by a fork.
pub fn remembered(cell: &AtomicUsize, compute: impl FnOnce() -> usize) -> usize {
    match cell.load(Relaxed) {
        0 => {
            let (figure, mishap) = with_mishap(compute);
            if mishap.is_none() {
                cell.store(figure, Relaxed);
            }
            figure
        }
        figure => figure,
    }
}
