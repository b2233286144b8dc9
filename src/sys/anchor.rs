//! Holds pages at their physical addresses, which `mlock` does not.
//!
//! The kernel neither migrates, swaps nor copies on write a page that is registered as an io_uring
//! buffer. The rings here exist for their buffer tables alone, and never see a request.

use super::lock::Lock;
use super::memory::{self, Extent};
use super::{Errno, heap, thread};
use crate::error::{Error, Status, error};
use io_uring::IoUring;
use std::mem::ManuallyDrop;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

/// The most that io_uring registers as one buffer.
pub const MAX_LEN: usize = 1 << 30;
/// The kernel searches a ring's whole table to account for each huge page, so tables stay short.
const SLOTS_PER_RING: usize = 1024;
const NOTHING: Extent = Extent { base: 0, len: 0 };

/// The lock limit counts all of a user's rings, and those of a process that has exited go a little
/// later. A restarted program waits so long for them, once in `WAIT_INTERVAL`.
const WAIT: Duration = Duration::from_millis(200);
const WAIT_INTERVAL: Duration = Duration::from_secs(2);

static TABLE: Lock<Table> = Lock::new(Table::starting_at(1));

struct Table {
    rings: Vec<IoUring>,
    /// The number of the first ring's first slot. Lower numbers are a forking parent's.
    first: usize,
    /// It has room for every slot, so that a drop cannot fail.
    free: Vec<usize>,
    began_waiting: Option<Instant>,
}

/// Keeps pages where they are until it is dropped.
pub struct Anchor(NonZeroUsize);

impl Anchor {
    /// Faults the pages in for writing, and holds them. `extent` is at most [`MAX_LEN`] long.
    pub fn new(extent: Extent) -> Result<Self, Error> {
        loop {
            let mut table = TABLE.lock();
            match table.add(extent) {
                Err(error)
                    if error.status() == Status::LockLimit
                        && fits_limit_alone(extent.len)
                        && table.may_wait() => {}
                result => return result,
            }
            drop(table);
            thread::sleep(WAIT / 40);
        }
    }

    /// A number that is not 0.
    pub fn into_token(self) -> usize {
        ManuallyDrop::new(self).0.get()
    }

    /// Takes back what [`Anchor::into_token`] gave. There is none for 0.
    pub fn from_token(token: usize) -> Option<Self> {
        NonZeroUsize::new(token).map(Self)
    }
}

impl Drop for Anchor {
    fn drop(&mut self) {
        let (mut table, slot) = (TABLE.lock(), self.0.get());
        if slot >= table.first {
            // Should this fail, the slot's next use replaces its pages.
            let _ = table.set(slot, NOTHING);
            table.free.push(slot);
        }
    }
}

impl Table {
    const fn starting_at(first: usize) -> Self {
        Self {
            rings: Vec::new(),
            first,
            free: Vec::new(),
            began_waiting: None,
        }
    }

    fn end(&self) -> usize {
        self.first + self.rings.len() * SLOTS_PER_RING
    }

    fn add(&mut self, extent: Extent) -> Result<Anchor, Error> {
        if self.free.is_empty() {
            self.add_ring(extent)?;
        }
        let slot = self.free[self.free.len() - 1];
        self.set(slot, extent)
            .map_err(|cause| refusal(extent, cause))?;
        self.free.pop();
        Ok(Anchor::from_token(slot).expect("slots are numbered from 1"))
    }

    fn add_ring(&mut self, wanted_for: Extent) -> Result<(), Error> {
        self.rings.try_reserve(1)?;
        self.free
            .try_reserve((self.rings.len() + 1) * SLOTS_PER_RING)?;
        let empty = heap::collect((0..SLOTS_PER_RING).map(|_| buffer(NOTHING)))?;
        let ring = IoUring::new(1).and_then(|ring| {
            // SAFETY: the buffers are empty.
            unsafe { ring.submitter().register_buffers(&empty) }.map(|()| ring)
        });
        let start = self.end();
        self.rings
            .push(ring.map_err(|cause| ring_refusal(wanted_for, cause))?);
        self.free.extend((start..start + SLOTS_PER_RING).rev());
        Ok(())
    }

    fn set(&self, slot: usize, extent: Extent) -> std::io::Result<()> {
        let index = slot - self.first;
        let ring = self.rings[index / SLOTS_PER_RING].submitter();
        let offset = (index % SLOTS_PER_RING) as u32;
        // SAFETY: the ring gets no requests, so the kernel never reads or writes the buffer.
        unsafe { ring.register_buffers_update(offset, &[buffer(extent)], None) }
    }

    fn may_wait(&mut self) -> bool {
        self.began_waiting
            .take_if(|began| began.elapsed() > WAIT_INTERVAL);
        self.began_waiting
            .get_or_insert_with(Instant::now)
            .elapsed()
            < WAIT
    }
}

fn buffer(extent: Extent) -> libc::iovec {
    libc::iovec {
        iov_base: extent.as_ptr(),
        iov_len: extent.len,
    }
}

fn anchored_bytes() -> usize {
    memory::read_number("/proc/self/status", "VmPin:").unwrap_or(0) * 1024
}

/// Whether other processes may be all that is in the way. On some kernels a ring takes a little too.
fn fits_limit_alone(len: usize) -> bool {
    memory::soft_limit(libc::RLIMIT_MEMLOCK)
        .is_some_and(|limit| ((anchored_bytes() + len) as u64) <= limit)
}

#[cold]
fn ring_refusal(extent: Extent, cause: std::io::Error) -> Error {
    match cause.raw_os_error() {
        // Before Linux 5.13 an empty buffer is a bad address.
        Some(libc::EFAULT) => refusal(extent, std::io::Error::from_raw_os_error(libc::EINVAL)),
        _ => refusal(extent, cause),
    }
}

#[cold]
fn refusal(extent: Extent, cause: std::io::Error) -> Error {
    let Extent { base, len } = extent;
    let errno = Errno(cause.raw_os_error().unwrap_or(0));
    let (status, remedy) = match (errno.0, memory::soft_limit(libc::RLIMIT_MEMLOCK)) {
        (libc::ENOMEM, Some(limit)) => {
            return error!(
                LockLimit,
                "io_uring cannot hold {len} more bytes in place: the locked-memory limit (RLIMIT_MEMLOCK) is \
                 {limit} bytes for all of this user's processes together, and this one holds {}; raise it with \
                 `ulimit -l` (Docker: --ulimit memlock=-1) or grant CAP_IPC_LOCK",
                anchored_bytes()
            );
        }
        (libc::EFAULT | libc::EOPNOTSUPP, _) => {
            return error!(
                Unsupported,
                "the {len} bytes at {base:#x} cannot be held at their physical addresses: they are read-only, \
                 not mapped, or map a file or a device; copy them into a pinfold buffer"
            );
        }
        (libc::ENOMEM, None) => (Status::OutOfMemory, "free some memory"),
        (libc::EMFILE | libc::ENFILE, _) => (
            Status::Unsupported,
            "close a file or raise the limit with `ulimit -n`",
        ),
        (libc::EBADF, _) => (Status::Unsupported, "leave pinfold's file descriptors open"),
        (libc::EPERM | libc::EACCES, _) => (
            Status::PermissionDenied,
            "permit it with `sysctl kernel.io_uring_disabled=0` and, in a container, a seccomp profile that \
             allows io_uring_setup and io_uring_register",
        ),
        _ => (
            Status::Unsupported,
            "use Linux 5.13 or later with io_uring and, in a container, a seccomp profile that allows \
             io_uring_setup and io_uring_register",
        ),
    };
    Error::new(
        status,
        format_args!(
            "io_uring, which holds pages at their physical addresses, failed: {errno}; {remedy}"
        ),
    )
}

pub fn prepare_fork() {
    TABLE.hold();
}

/// A child closes its copies of the rings, or the parent's pages would outlive the parent.
///
/// # Safety
/// Follows [`prepare_fork`] and the fork.
pub unsafe fn finish_fork(is_child: bool) {
    // SAFETY: `prepare_fork` took the lock.
    let mut table = unsafe { TABLE.resume() };
    if is_child {
        *table = Table::starting_at(table.end());
    }
}
