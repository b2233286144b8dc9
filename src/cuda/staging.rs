//! Moving bytes between pageable memory and a device, through a ring of page-locked pieces.
//!
//! Helpers only copy between the host's memory and the ring. The caller alone calls the driver, so
//! every piece goes on the caller's own stream, even a per-thread one.

use crate::allocate::allocate;
use crate::device::marks::{self, Ticket};
use crate::error::Error;
use crate::handle::Handle;
use crate::kind::Kind;
use crate::policy::{self, COPY_GRAIN, PIECES_IN_FLIGHT};
use crate::pool::{Owner, Pool, Purpose};
use crate::sys::cuda::{Context, Scope, Stream};
use crate::sys::{thread, wait};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Upload,
    Download,
}

#[derive(Clone, Copy)]
pub struct Transfer {
    pub direction: Direction,
    pub host: usize,
    pub device: usize,
    pub size: usize,
    pub stream: Stream,
}

impl Transfer {
    /// Queues the part of the transfer at `offset`, with `host` as its end there.
    ///
    /// # Safety
    /// As for [`Scope::copy`].
    pub unsafe fn queue(
        &self,
        scope: &Scope,
        host: usize,
        offset: usize,
        len: usize,
    ) -> Result<(), Error> {
        let (to, from) = match self.direction {
            Direction::Upload => (self.device + offset, host),
            Direction::Download => (host, self.device + offset),
        };
        // SAFETY: by the caller's promise.
        unsafe { scope.copy(to, from, len, self.stream) }
            .map_err(|failure| failure.explain(format_args!("copy {} bytes", self.size)))
    }
}

/// The copying on the host, which any number of threads share.
struct Copying {
    transfer: Transfer,
    ring: usize,
    piece_len: usize,
    /// The offsets up to which copying may go, and up to which some thread has taken it on.
    allowed: AtomicUsize,
    taken: AtomicUsize,
    /// For each place in the ring, how much of its present piece has been copied.
    copied: [AtomicUsize; PIECES_IN_FLIGHT],
    is_over: AtomicBool,
}

impl Copying {
    fn place(&self, offset: usize) -> usize {
        offset / self.piece_len % PIECES_IN_FLIGHT
    }

    fn in_ring(&self, offset: usize) -> usize {
        self.ring + offset % (self.piece_len * PIECES_IN_FLIGHT)
    }

    fn end_of_piece(&self, start: usize) -> usize {
        self.transfer.size.min(start + self.piece_len)
    }

    /// Copies the next grain, if that starts below `end`.
    fn copy_one(&self, end: usize) -> bool {
        let take = |offset| (offset < end).then_some(offset + COPY_GRAIN);
        let Ok(offset) = self.taken.fetch_update(Relaxed, Relaxed, take) else {
            return false;
        };
        let len = COPY_GRAIN.min(self.transfer.size - offset);
        let (host, staged) = (
            (self.transfer.host + offset) as *mut u8,
            self.in_ring(offset) as *mut u8,
        );
        // SAFETY: the host's range is the caller's, and the device has left this place in the ring.
        unsafe {
            match self.transfer.direction {
                Direction::Upload => staged.copy_from_nonoverlapping(host, len),
                Direction::Download => host.copy_from_nonoverlapping(staged, len),
            }
        }
        // Pairs with the load in `complete`.
        self.copied[self.place(offset)].fetch_add(len, Release);
        true
    }

    fn help(&self) {
        while !self.has_no_more() {
            // Pairs with the store in `run`.
            wait::eagerly(None, || {
                self.copy_one(self.allowed.load(Acquire)) || self.has_no_more()
            });
        }
    }

    fn has_no_more(&self) -> bool {
        self.is_over.load(Relaxed) || self.taken.load(Relaxed) >= self.transfer.size
    }

    /// Sees the piece at `start` copied.
    fn complete(&self, start: usize) {
        let (end, copied) = (self.end_of_piece(start), &self.copied[self.place(start)]);
        while self.copy_one(end) {}
        wait::eagerly(None, || copied.load(Acquire) == end - start);
        copied.store(0, Relaxed);
    }
}

/// Tells the helpers to leave, however the transfer ends.
struct Dismissal<'a>(&'a AtomicBool);

impl Drop for Dismissal<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Returns when an upload's last piece is queued, or a download's last has been copied out.
/// `kept` lasts until the stream has done all of it.
///
/// # Safety
/// Both ranges are valid and the caller's, and the scope is in `context`, which is the stream's.
pub unsafe fn run(
    transfer: Transfer,
    scope: &mut Scope,
    context: Context,
    mut kept: Vec<Handle>,
) -> Result<(), Error> {
    let Transfer {
        direction,
        size,
        stream,
        ..
    } = transfer;
    let piece_len = policy::piece_len(size, Pool::of(Kind::CudaHost).limit());
    let ring_len = size.min(piece_len * PIECES_IN_FLIGHT);
    kept.try_reserve(1)?;
    let ring = allocate(Kind::CudaHost, ring_len, 64, Owner::Library)?;
    // SAFETY: the block is fresh. Being declared later, this goes before the claim on it does.
    let owner = unsafe { Handle::owning(ring, ring_len) }?;
    let ring = owner.extent().base;
    kept.extend(Handle::on_block(ring, Purpose::OnlyInFlight)?.map(|(claim, _)| claim));
    let copying = Copying {
        transfer,
        ring,
        piece_len,
        allowed: AtomicUsize::new(0),
        taken: AtomicUsize::new(0),
        copied: Default::default(),
        is_over: AtomicBool::new(false),
    };
    let queue = |scope: &mut Scope, start: usize| -> Result<Option<Ticket>, Error> {
        if start >= size {
            return Ok(None);
        }
        let mut handles = Vec::new();
        handles.try_reserve_exact(kept.len())?;
        handles.extend_from_slice(&kept);
        // SAFETY: the mark keeps the ring, and no thread copies this place until the mark has passed.
        unsafe {
            transfer.queue(
                scope,
                copying.in_ring(start),
                start,
                copying.end_of_piece(start) - start,
            )
        }?;
        marks::mark(scope, context, stream, handles).map(Some)
    };
    let lead = || {
        let _dismissal = Dismissal(&copying.is_over);
        let mut tickets = [None; PIECES_IN_FLIGHT];
        // A download's piece is queued as soon as its place is free, and an upload's once it is filled.
        let ahead = if direction == Direction::Download {
            ring_len.next_multiple_of(piece_len)
        } else {
            0
        };
        for start in (0..ahead).step_by(piece_len) {
            tickets[copying.place(start)] = queue(scope, start)?;
        }
        for start in (0..size + piece_len).step_by(piece_len) {
            // Helpers go on to this piece while the one before it is being completed.
            if start < size {
                let ticket = tickets[copying.place(start)];
                wait::eagerly(None, || {
                    ticket.is_none_or(|ticket| marks::has_passed(scope, ticket))
                });
                copying.allowed.store(copying.end_of_piece(start), Release);
            }
            if let Some(previous) = start.checked_sub(piece_len) {
                copying.complete(previous);
                tickets[copying.place(previous)] = queue(scope, previous + ahead)?;
            }
        }
        Ok(())
    };
    thread::with_helpers(
        || copying.help(),
        policy::copy_helpers(size, thread::cpu_count()),
        lead,
    )
}
