//! Holds pages at their physical addresses, which `mlock` does not.
//!
//! The kernel neither migrates, swaps nor copies on write a page that is registered as an io_uring
//! buffer. The rings here exist for their buffer tables alone, and never see a request.

use super::lock::Lock;
use super::memory::Extent;
use super::roster::{Member, Roster};
use super::{Errno, figures, heap, thread};
use crate::error::{Error, Status, error};
use crate::policy::{self, ANCHORS_PER_RING, RING_WAIT, RING_WAIT_INTERVAL};
use io_uring::IoUring;
use std::cell::RefCell;
use std::os::fd::AsRawFd;
use std::time::Instant;

/// The most that io_uring registers as one buffer.
pub const MAX_LEN: usize = 1 << 30;
const NOTHING: Extent = Extent { base: 0, len: 0 };

static TABLE: Lock<Table> = Lock::new(Table::new(0));

struct Table {
    rings: Roster<Ring>,
    /// How many forks lie behind this process. An anchor from before the last is its parent's.
    forks: usize,
    began_waiting: Option<Instant>,
}

struct Ring {
    io_uring: IoUring,
    /// The device and inode of its descriptor.
    identity: Option<(u64, u64)>,
    /// It has room for every slot, so that dropping an anchor cannot fail.
    free_slots: RefCell<Vec<u32>>,
}

/// Keeps pages where they are until it is dropped.
pub struct Anchor {
    ring: Member<Ring>,
    slot: u32,
    forks: usize,
}

// SAFETY: the table's lock guards the ring.
unsafe impl Sync for Anchor {}

impl Anchor {
    /// Faults the pages in for writing, and holds them with an anchor for each `piece_len` bytes.
    /// A piece is at most [`MAX_LEN`] long, and the kernel may refuse one that maps several files.
    pub fn each(extent: Extent, piece_len: usize) -> Result<Vec<Self>, Error> {
        let (mut anchors, pieces) = (Vec::new(), extent.pieces(piece_len));
        anchors.try_reserve_exact(pieces.len())?;
        for piece in pieces {
            anchors.push(Self::new(piece)?);
        }
        Ok(anchors)
    }

    fn new(extent: Extent) -> Result<Self, Error> {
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
            thread::sleep(policy::next_nap(RING_WAIT));
        }
    }
}

impl Drop for Anchor {
    fn drop(&mut self) {
        let table = TABLE.lock();
        if self.forks == table.forks && self.ring.is_open() {
            // Should this fail, the slot's next use replaces its pages.
            let _ = self.ring.set(self.slot, NOTHING);
            self.ring.free_slots.borrow_mut().push(self.slot);
        }
    }
}

impl Table {
    const fn new(forks: usize) -> Self {
        Self {
            rings: Roster::new(),
            forks,
            began_waiting: None,
        }
    }

    fn add(&mut self, extent: Extent) -> Result<Anchor, Error> {
        let is_usable =
            |ring: &Member<Ring>| !ring.free_slots.borrow().is_empty() && ring.is_open();
        let ring = match self.rings.iter().find(is_usable) {
            Some(ring) => ring,
            None => self.rings.add(Ring::new(extent)?)?,
        };
        let mut free_slots = ring.free_slots.borrow_mut();
        let slot = free_slots[free_slots.len() - 1];
        ring.set(slot, extent)
            .map_err(|cause| refusal(extent, cause))?;
        free_slots.pop();
        let forks = self.forks;
        Ok(Anchor { ring, slot, forks })
    }

    fn may_wait(&mut self) -> bool {
        self.began_waiting
            .take_if(|began| began.elapsed() > RING_WAIT_INTERVAL);
        self.began_waiting
            .get_or_insert_with(Instant::now)
            .elapsed()
            < RING_WAIT
    }
}

impl Ring {
    fn new(wanted_for: Extent) -> Result<Self, Error> {
        let free_slots = heap::collect((0..ANCHORS_PER_RING as u32).rev())?;
        let empty = heap::collect((0..ANCHORS_PER_RING).map(|_| buffer(NOTHING)))?;
        let io_uring = IoUring::builder().dontfork().build(1).and_then(|ring| {
            // SAFETY: the buffers are empty.
            unsafe { ring.submitter().register_buffers(&empty) }.map(|()| ring)
        });
        let io_uring = io_uring.map_err(|cause| ring_refusal(wanted_for, cause))?;
        Ok(Self {
            identity: identity(&io_uring),
            io_uring,
            free_slots: RefCell::new(free_slots),
        })
    }

    /// A program may close all its descriptors, and open a file of its own under our number. The
    /// ring's mapping then keeps its pages in place, but nothing can be added or taken away.
    fn is_open(&self) -> bool {
        identity(&self.io_uring) == self.identity
    }

    fn set(&self, slot: u32, extent: Extent) -> std::io::Result<()> {
        let submitter = self.io_uring.submitter();
        // SAFETY: the ring gets no requests, so the kernel never reads or writes the buffer.
        unsafe { submitter.register_buffers_update(slot, &[buffer(extent)], None) }
    }
}

fn identity(ring: &IoUring) -> Option<(u64, u64)> {
    // SAFETY: all zero is a valid result, and `file` is a valid place for one.
    unsafe {
        let mut file = std::mem::zeroed();
        (libc::fstat(ring.as_raw_fd(), &mut file) == 0).then_some((file.st_dev, file.st_ino))
    }
}

fn buffer(extent: Extent) -> libc::iovec {
    libc::iovec {
        iov_base: extent.as_ptr(),
        iov_len: extent.len,
    }
}

fn anchored_bytes() -> usize {
    figures::process_bytes("VmPin:")
}

/// Whether other processes may be all that is in the way. On some kernels a ring takes a little too.
fn fits_limit_alone(len: usize) -> bool {
    figures::soft_limit(libc::RLIMIT_MEMLOCK).is_some_and(|limit| anchored_bytes() + len <= limit)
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
    let (status, remedy) = match (errno.0, figures::soft_limit(libc::RLIMIT_MEMLOCK)) {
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

/// A child closes its copies of the rings, or the parent's pages would outlive the parent.
///
/// # Safety
/// As for [`Lock::reset_in_child`].
pub unsafe fn reset_in_child() {
    // SAFETY: by the caller's promise. A roster is never torn.
    unsafe { TABLE.reset_in_child() };
    let mut table = TABLE.lock();
    for ring in table.rings.iter().filter(|ring| ring.is_open()) {
        // SAFETY: the descriptor is the ring's, and the ring is never used or dropped again.
        unsafe { libc::close(ring.io_uring.as_raw_fd()) };
    }
    *table = Table::new(table.forks + 1);
}
