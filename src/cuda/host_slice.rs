//! Buffers that cudarc's copy functions accept.
//!
//! A copy with page-locked memory is still running when the call returns. cudarc takes a bare
//! slice to be pageable and does not wait, so pass it these types, never a slice of one.

use super::page_lock::PageLocked;
use super::streams::{self, stream_of};
use crate::api::Buffer;
use crate::device::marks;
use crate::handle::deleters::DropLater;
use crate::pool::Purpose;
use crate::sys::cuda::{self, ContextHandle, Event, Scope, Stream};
use cudarc::driver::sys::CUresult;
use cudarc::driver::{CudaEvent, CudaStream, DriverError, HostSlice, SyncOnDrop};
use std::mem::ManuallyDrop;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// If `stream` is capturing, gives the buffer at `address` to the graph. Nothing may then follow the
/// copy: a wait would break the capture, and an event could never be asked about.
fn give_to_graph<'a>(stream: &CudaStream, address: usize) -> Option<SyncOnDrop<'a>> {
    let ((scope, _), raw) = (streams::enter_cudarc(stream).ok()?, stream_of(stream));
    streams::is_capturing(&scope, raw)
        .ok()
        .filter(|&is_capturing| is_capturing)?;
    let kept = streams::markable(address, Purpose::Recorded);
    if kept
        .and_then(|kept| scope.keep_with_graph(raw, kept))
        .is_err()
    {
        stream.context().record_err::<()>(Err(DriverError(
            CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
        )));
    }
    Some(SyncOnDrop::Sync(None))
}

fn wait_unless_capturing(stream: &CudaStream, address: usize) -> SyncOnDrop<'_> {
    give_to_graph(stream, address).unwrap_or_else(|| SyncOnDrop::sync_stream(stream))
}

macro_rules! copies_wait {
    ($($buffer:ident),*) => {$(
        /// Each copy is over when cudarc's function returns. [`StreamBuffer`] does not wait.
        /// A graph that captures the copy keeps the buffer.
        impl<T: Copy> HostSlice<T> for $buffer<T> {
            fn len(&self) -> usize {
                <[T]>::len(self)
            }

            unsafe fn stream_synced_slice<'a>(&'a self, stream: &'a CudaStream) -> (&'a [T], SyncOnDrop<'a>) {
                (self, wait_unless_capturing(stream, self.as_ptr().addr()))
            }

            unsafe fn stream_synced_mut_slice<'a>(&'a mut self, stream: &'a CudaStream) -> (&'a mut [T], SyncOnDrop<'a>) {
                let after = wait_unless_capturing(stream, self.as_ptr().addr());
                (self, after)
            }
        }
    )*};
}
copies_wait!(Buffer, PageLocked);

/// A buffer whose cudarc copies run on after the call, on any number of streams.
///
/// Reading waits for copies into it, and writing for all copies. Dropping it never waits: the
/// memory is reused after the last copy. Copies on a default stream finish before the call returns,
/// because cudarc records no events for them. A graph that captures a copy keeps the buffer, and
/// waiting for that graph's launches is up to the program.
///
/// ```no_run
/// use cudarc::driver::CudaContext;
/// use pinfold::{Buffer, Kind, cuda::StreamBuffer};
///
/// let stream = CudaContext::new(0)?.new_stream()?;
/// let batch = StreamBuffer::from(Buffer::from_fn(Kind::CudaHost, 1 << 20, 64, |i| i as f32)?);
/// let on_device = stream.clone_htod(&batch)?;
/// drop(batch);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct StreamBuffer<T: Copy> {
    buffer: ManuallyDrop<Buffer<T>>,
    copies: Mutex<Copies>,
}

/// The event after the latest copy on each stream. Boxes stay put while cudarc borrows them.
#[derive(Default)]
struct Copies {
    events: Vec<(Stream, Box<CudaEvent>)>,
    /// Whether one of them may be writing.
    may_write: bool,
}

impl Copies {
    fn wait(&self) -> Result<(), DriverError> {
        self.events.iter().try_for_each(|(_, event)| {
            // cudarc would leave the event's context current, and break a capture on this thread.
            let mut scope = cuda::started().ok().and_then(|api| Scope::open(api).ok());
            scope
                .as_mut()
                .map(|scope| scope.enter(ContextHandle::of(event.context())));
            event.synchronize()
        })
    }

    /// Orders `stream` after the copies that it conflicts with, and gives the event to record.
    fn admit(
        &mut self,
        stream: &CudaStream,
        writes: bool,
    ) -> Result<*const CudaEvent, DriverError> {
        let key = stream_of(stream);
        self.may_write |= writes;
        // Its own event too: a new stream may have the handle of a destroyed one that still runs.
        let mut conflicts = self
            .events
            .iter()
            .filter(|(other, _)| self.may_write || *other == key);
        conflicts.try_for_each(|(_, event)| stream.wait(event))?;
        let is_own = |(other, event): &(Stream, Box<CudaEvent>)| {
            *other == key && event.context() == stream.context()
        };
        let position = self
            .events
            .iter()
            .position(is_own)
            .unwrap_or(self.events.len());
        if position == self.events.len() {
            self.events
                .push((key, Box::new(stream.context().new_event(None)?)));
        }
        Ok(&*self.events[position].1)
    }
}

impl<T: Copy> From<Buffer<T>> for StreamBuffer<T> {
    fn from(buffer: Buffer<T>) -> Self {
        Self {
            buffer: ManuallyDrop::new(buffer),
            copies: Mutex::default(),
        }
    }
}

impl<T: Copy> StreamBuffer<T> {
    /// The elements, once no copy is writing them.
    pub fn as_slice(&self) -> Result<&[T], DriverError> {
        let mut copies = self.copies();
        if copies.may_write {
            copies.wait()?;
            copies.may_write = false;
        }
        Ok(&self.buffer)
    }

    /// The elements, once no copy is using them.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T], DriverError> {
        self.copies().wait()?;
        self.copies().may_write = false;
        Ok(&mut self.buffer)
    }

    fn copies(&self) -> MutexGuard<'_, Copies> {
        self.copies.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What must follow a copy on `stream`.
    ///
    /// # Safety
    /// The result is dropped before `self`.
    unsafe fn lend<'a>(&self, stream: &'a CudaStream, writes: bool) -> SyncOnDrop<'a> {
        let mut copies = self.copies();
        if let Some(nothing) = give_to_graph(stream, self.buffer.as_ptr().addr()) {
            // A graph cannot wait for events from outside it.
            stream.context().record_err(copies.wait());
            return nothing;
        }
        if !stream_of(stream).is_default()
            && stream.context().is_managing_stream_synchronization()
            && cuda::started().is_ok()
            && let Ok(event) = copies.admit(stream, writes)
        {
            // SAFETY: events stay in their boxes until `self` is dropped.
            return SyncOnDrop::Record(Some((unsafe { &*event }, stream)));
        }
        stream.context().record_err(copies.wait());
        SyncOnDrop::sync_stream(stream)
    }
}

impl<T: Copy> HostSlice<T> for StreamBuffer<T> {
    fn len(&self) -> usize {
        <[T]>::len(&self.buffer)
    }

    unsafe fn stream_synced_slice<'a>(
        &'a self,
        stream: &'a CudaStream,
    ) -> (&'a [T], SyncOnDrop<'a>) {
        // SAFETY: the result borrows `self`.
        (&self.buffer, unsafe { self.lend(stream, false) })
    }

    unsafe fn stream_synced_mut_slice<'a>(
        &'a mut self,
        stream: &'a CudaStream,
    ) -> (&'a mut [T], SyncOnDrop<'a>) {
        // SAFETY: the result borrows `self`.
        let after = unsafe { self.lend(stream, true) };
        (&mut self.buffer, after)
    }
}

impl<T: Copy> Drop for StreamBuffer<T> {
    fn drop(&mut self) {
        let (events, address) = (
            std::mem::take(&mut self.copies().events),
            self.buffer.as_ptr().addr(),
        );
        let mut is_safe_to_free = true;
        if cuda::is_forked_child() {
            std::mem::forget(events);
        } else {
            for (stream, event) in events {
                is_safe_to_free &= mark_until(event, stream, address).is_ok();
            }
        }
        // With no memory to note a copy, only keeping the buffer is safe.
        if is_safe_to_free {
            // SAFETY: this is the only drop, and the marks outlast the copies.
            unsafe { ManuallyDrop::drop(&mut self.buffer) };
        }
    }
}

/// Keeps the buffer at `address` until `event` has passed.
fn mark_until(event: Box<CudaEvent>, stream: Stream, address: usize) -> Result<(), crate::Error> {
    /// Dropping an event changes the thread's context and can wait, so it is the deleter thread's job.
    struct Lent(ManuallyDrop<Box<CudaEvent>>);
    impl Drop for Lent {
        fn drop(&mut self) {
            // SAFETY: this is the only drop.
            cuda::unless_exiting(|| unsafe { ManuallyDrop::drop(&mut self.0) });
        }
    }
    let (borrowed, mut kept) = (Event::borrowed(&event), Vec::new());
    let lender = DropLater::new(Lent(ManuallyDrop::new(event)))?;
    streams::keep(address, Purpose::InFlight, &mut kept)?;
    // SAFETY: a cudarc event keeps its context alive.
    unsafe { marks::mark_with_lent_event(borrowed, lender, stream, kept) };
    Ok(())
}
