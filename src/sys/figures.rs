//! Numbers that the kernel gives about itself and this process.

use super::Errno;
use super::thread::Uncancellable;
use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::File;
use std::io::{Cursor, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::Relaxed};

/// Reads that failed for a reason that may pass, such as a full table of open files.
static MISHAPS: AtomicUsize = AtomicUsize::new(0);
static LAST_MISHAP: AtomicI32 = AtomicI32::new(0);

/// What `parse` finds near the start of a kernel file, which is read without allocating. It is
/// never inlined, since a caller with several of its buffers would not fit on the smallest stack.
#[inline(never)]
pub fn read<T>(path: impl Display, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let _uncancellable = Uncancellable::new();
    let mut text = [0u8; 3072];
    let mut path_end = Cursor::new(&mut text[..]);
    write!(path_end, "{path}").ok()?;
    let path_len = path_end.position() as usize;
    let file = File::open(OsStr::from_bytes(&text[..path_len]));
    let read = file.and_then(|mut file| file.read(&mut text));
    if let Err(failure) = &read
        && let Some(code @ (libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::EIO)) =
            failure.raw_os_error()
    {
        LAST_MISHAP.store(code, Relaxed);
        MISHAPS.fetch_add(1, Relaxed);
    }
    parse(text[..read.ok()?].utf8_chunks().next()?.valid())
}

/// The number that follows `label` at the start of a line.
pub fn number_after(text: &str, label: &str) -> Option<usize> {
    let rest = text.lines().find_map(|line| line.strip_prefix(label))?;
    rest.split_whitespace().next()?.parse().ok()
}

pub fn read_number(path: impl Display, label: &str) -> Option<usize> {
    read(path, |text| number_after(text, label))
}

/// A figure such as `VmLck:`, in bytes. `/proc/self` would be empty once the main thread has exited.
pub fn process_bytes(label: &str) -> usize {
    read_number("/proc/thread-self/status", label).unwrap_or(0) * 1024
}

/// The soft limit on `resource`, unless it is unlimited. glibc and musl give that different types.
pub fn soft_limit(resource: impl Into<i64>) -> Option<usize> {
    let mut limit = libc::rlimit {
        rlim_cur: libc::RLIM_INFINITY,
        rlim_max: 0,
    };
    // SAFETY: `limit` is a valid place for the result.
    unsafe { libc::getrlimit(resource.into() as _, &mut limit) };
    (limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur as usize)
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
