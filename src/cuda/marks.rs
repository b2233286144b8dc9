//! Marks: claims on buffers that last until a stream has passed an event.
//!
//! A free never comes here. Marks are polled when their stream is marked again, before a pool
//! grows, by trim and the statistics, and on the housekeeper's tick. Each stream has a queue of its
//! own, so a stuck one costs a single query and holds back only its own buffers.

use crate::error::Error;
use crate::handle::{self, Handle};
use crate::pool::{Hold, housekeeper};
use crate::sys::cuda::{self, Context, ContextHandle, Event, Failure, Scope, Stream};
use crate::sys::lock::Lock;
use rustc_hash::FxBuildHasher;
use std::collections::{HashMap, VecDeque};

/// Everything of ours that keeps an address valid: its block, and each handle that wraps it.
#[derive(Default)]
pub struct Claims {
    block: Option<Hold>,
    wrapped: Vec<Handle>,
}

impl Claims {
    pub fn new(address: usize) -> Result<Self, Error> {
        let block = Hold::new(address, true)?.map(|(hold, _)| hold);
        Ok(Self {
            block,
            wrapped: handle::all_wrapped(address)?,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.block.is_none() && self.wrapped.is_empty()
    }
}

/// A copy has two ends.
pub type Ends = [Claims; 2];

struct Mark {
    event: Event,
    _ends: Ends,
}

/// A stream and, for the per-thread one, the thread.
type Lane = (Stream, Option<libc::pthread_t>);

/// The marks and events of one life of one context.
struct Watched {
    context: Context,
    lanes: HashMap<Lane, VecDeque<Mark>, FxBuildHasher>,
    /// Events are kept for reuse, because destroying one can wait behind another thread's free.
    spare: Vec<Event>,
}

/// Held across no driver call that can wait, and never taken in a forked child.
static WATCHED: Lock<Vec<Watched>> = Lock::new(Vec::new());

/// Keeps `ends` until `stream` has done all that is queued on it. If that cannot be arranged, waits
/// for the stream and gives the error. The scope is in `context`, which is the stream's.
pub fn mark(
    scope: &mut Scope,
    context: ContextHandle,
    stream: Stream,
    ends: Ends,
) -> Result<(), Error> {
    let mut ends = Some(ends);
    let marked = try_mark(scope, context, stream, &mut ends);
    if marked.is_err()
        && scope
            .synchronize(stream)
            .is_err_and(|failure| !failure.code.is_fatal())
    {
        // Nothing can tell when the device is done with them.
        std::mem::forget(ends);
    }
    marked
}

fn try_mark(
    scope: &mut Scope,
    handle: ContextHandle,
    stream: Stream,
    ends: &mut Option<Ends>,
) -> Result<(), Error> {
    let explain =
        |failure: Failure| failure.explain(format_args!("mark a buffer as in use on a stream"));
    // SAFETY: the call takes no pointers.
    let lane = (
        stream,
        (stream == Stream::PER_THREAD).then(|| unsafe { libc::pthread_self() }),
    );
    let known = WATCHED
        .lock()
        .iter_mut()
        .rev()
        .find(|w| w.context.handle == handle && w.context.is_unchanged() == Ok(true))
        .map(|watched| {
            if let Some(marks) = watched.lanes.get_mut(&lane) {
                drop_passed(scope, handle, marks, &mut watched.spare);
            }
            (watched.context, watched.spare.pop())
        });
    let (context, spare) = match known {
        Some(known) => known,
        None => (scope.watch(handle).map_err(explain)?, None),
    };
    let recorded = spare
        .map_or_else(|| scope.create_event(), Ok)
        .and_then(|event| {
            // SAFETY: the event is of the stream's context, which is alive.
            unsafe { scope.record(event, stream) }.map(|()| event)
        });

    let mut all = WATCHED.lock();
    let position = all
        .iter()
        .position(|watched| watched.context.is_same(&context))
        .unwrap_or(all.len());
    if position == all.len() {
        all.try_reserve(1)?;
        all.push(Watched {
            context,
            lanes: HashMap::default(),
            spare: Vec::new(),
        });
        housekeeper::set_collector(super::collect);
    }
    let (event, lanes) = (recorded.map_err(explain)?, &mut all[position].lanes);
    lanes.try_reserve(1)?;
    let marks = lanes.entry(lane).or_default();
    marks.try_reserve(1)?;
    marks.extend(ends.take().map(|_ends| Mark { event, _ends }));
    drop(all);
    housekeeper::notice_activity();
    Ok(())
}

fn drop_passed(
    scope: &mut Scope,
    context: ContextHandle,
    marks: &mut VecDeque<Mark>,
    spare: &mut Vec<Event>,
) {
    while let Some(&Mark { event, .. }) = marks.front() {
        // SAFETY: callers have just seen the context alive.
        if !unsafe { scope.is_over(event, context) } {
            return;
        }
        marks.pop_front();
        if spare.try_reserve(1).is_ok() {
            spare.push(event);
        }
    }
}

/// Drops the marks that their streams have passed, and says whether any remain.
pub fn collect() -> bool {
    let mut all = WATCHED.lock();
    let has_marks = |watched: &Watched| watched.lanes.values().any(|marks| !marks.is_empty());
    if !all.iter().any(has_marks) {
        return false;
    }
    let Ok(api) = cuda::started() else {
        return false;
    };
    all.retain_mut(
        |Watched {
             context,
             lanes,
             spare,
         }| {
            let is_alive = context.is_alive();
            if is_alive == Ok(true)
                && let Ok(mut scope) = Scope::open(api)
            {
                lanes.retain(|_, marks| {
                    drop_passed(&mut scope, context.handle, marks, spare);
                    !marks.is_empty()
                });
                crate::sys::checker::free_if_empty(lanes);
            }
            // A destroyed context has no work left, and has taken its events with it.
            is_alive != Ok(false)
        },
    );
    all.iter().any(has_marks)
}
