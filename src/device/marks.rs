//! Marks: handles that are kept until a stream has passed an event. This is the one place that
//! polls events.
//!
//! A free never comes here. Marks are polled when their stream is marked again, before a pool
//! grows, by trim and the statistics, and by a thread. Each stream has a queue of its own, so a
//! stuck one costs a single query and holds back only its own buffers.

use crate::error::Error;
use crate::handle::Handle;
use crate::handle::deleters::DropLater;
use crate::policy::EVENT_POLL;
use crate::sys::cuda::{self, Context, ContextHandle, Event, Failure, Scope, Stream};
use crate::sys::lock::Lock;
use crate::sys::worker::Worker;
use crate::sys::{checker, thread, wait};
use rustc_hash::FxBuildHasher;
use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

struct Mark {
    /// Counts from 1, over all marks.
    number: u64,
    event: Event,
    /// Set if the event is someone else's. It keeps the event and its context alive.
    lender: Option<DropLater>,
    _kept: Vec<Handle>,
}

/// A stream and, for the per-thread one, the thread.
type QueueKey = (Stream, Option<usize>);

/// Names a mark, for [`has_passed`].
#[derive(Clone, Copy)]
pub struct Ticket {
    context: Context,
    key: QueueKey,
    number: u64,
}

/// The marks and events of one life of one context.
struct ContextMarks {
    handle: ContextHandle,
    /// `None` for lent events, whose context cannot die.
    life: Option<Context>,
    queues: HashMap<QueueKey, VecDeque<Mark>, FxBuildHasher>,
    /// Events are kept for reuse, because destroying one can wait behind another thread's free.
    spare: Vec<Event>,
}

struct Marks {
    contexts: Vec<ContextMarks>,
    last_number: u64,
    is_polled: bool,
    /// Whether a mark has been added since the thread last polled.
    has_news: bool,
}

/// Held across no driver call that can wait, and never taken in a forked child.
static MARKS: Lock<Marks> = Lock::new(Marks {
    contexts: Vec::new(),
    last_number: 0,
    is_polled: false,
    has_news: false,
});
static HAS_HAD_ANY: AtomicBool = AtomicBool::new(false);

static POLLER: Worker = Worker::new(c"pinfold-events", || {
    let goes_on = cuda::unless_exiting(|| {
        let mut marks = MARKS.lock();
        marks.is_polled = marks.poll() | std::mem::take(&mut marks.has_news);
        marks.is_polled
    });
    goes_on?.then_some(EVENT_POLL)
});

/// Drops the marks that their streams have passed.
#[inline]
pub fn poll() {
    if HAS_HAD_ANY.load(Relaxed) {
        cuda::unless_exiting(|| MARKS.lock().poll());
    }
}

/// Waits for the marks that exist now, and returns false if `patience` runs out.
pub fn await_present(patience: Duration) -> bool {
    let last = cuda::unless_exiting(|| MARKS.lock().last_number).unwrap_or(0);
    let has_any_left = || {
        let mut marks = MARKS.lock();
        marks.poll() && marks.firsts().any(|mark| mark.number <= last)
    };
    wait::eagerly(Some(patience), || {
        cuda::unless_exiting(has_any_left) != Some(true)
    })
}

/// Keeps `kept` until `stream` has done all that is queued on it. If that cannot be arranged, waits
/// for the stream and gives the error. The scope is in `context`, which is the stream's.
pub fn mark(
    scope: &mut Scope,
    context: Context,
    stream: Stream,
    mut kept: Vec<Handle>,
) -> Result<Ticket, Error> {
    let marked = try_mark(scope, context, stream, &mut kept);
    if marked.is_err()
        && scope
            .synchronize(stream)
            .is_err_and(|failure| !failure.code.is_fatal())
    {
        // Nothing can tell when the device is done with them.
        std::mem::forget(kept);
    }
    marked
}

/// Whether the stream has passed a mark. The ticket's context is alive.
pub fn has_passed(
    scope: &mut Scope,
    Ticket {
        context,
        key,
        number,
    }: Ticket,
) -> bool {
    let mut marks = MARKS.lock();
    let first = marks
        .of(context)
        .and_then(|known| known.first_pending(scope, key));
    first.is_none_or(|first| first > number)
}

/// Keeps `kept` until an event that is recorded on `stream` already has passed, with no call to the
/// driver. If there is no memory to note that, it is kept for ever.
///
/// # Safety
/// The event is of `context`, and `lender` keeps both alive.
pub unsafe fn mark_with_lent_event(
    (event, context): (Event, ContextHandle),
    lender: DropLater,
    stream: Stream,
    mut kept: Vec<Handle>,
) {
    if add(
        context,
        None,
        (stream, None),
        event,
        Some(lender),
        &mut kept,
    )
    .is_err()
    {
        std::mem::forget(kept);
    }
}

fn try_mark(
    scope: &mut Scope,
    context: Context,
    stream: Stream,
    kept: &mut Vec<Handle>,
) -> Result<Ticket, Error> {
    let explain =
        |failure: Failure| failure.explain(format_args!("mark a buffer as in use on a stream"));
    let key = (stream, (stream == Stream::PER_THREAD).then(thread::current));
    let spare = MARKS.lock().of(context).and_then(|known| {
        known.first_pending(scope, key);
        known.spare.pop()
    });
    let event = spare
        .map_or_else(|| scope.create_event(), Ok)
        .map_err(explain)?;
    // SAFETY: the event is of the stream's context, which is alive.
    unsafe { scope.record(event, stream) }.map_err(explain)?;
    let number = add(context.handle, Some(context), key, event, None, kept)?;
    Ok(Ticket {
        context,
        key,
        number,
    })
}

/// Takes `kept` if it succeeds, and gives the mark's number.
fn add(
    handle: ContextHandle,
    life: Option<Context>,
    key: QueueKey,
    event: Event,
    lender: Option<DropLater>,
    kept: &mut Vec<Handle>,
) -> Result<u64, Error> {
    let mut marks = MARKS.lock();
    marks.last_number += 1;
    let number = marks.last_number;
    let contexts = &mut marks.contexts;
    let is_same = |known: &ContextMarks| known.handle == handle && known.life == life;
    let position = contexts.iter().position(is_same).unwrap_or(contexts.len());
    if position == contexts.len() {
        contexts.try_reserve(1)?;
        contexts.push(ContextMarks {
            handle,
            life,
            queues: HashMap::default(),
            spare: Vec::new(),
        });
    }
    let queues = &mut contexts[position].queues;
    queues.try_reserve(1)?;
    let queue = queues.entry(key).or_default();
    queue.try_reserve(1)?;
    queue.push_back(Mark {
        number,
        event,
        lender,
        _kept: std::mem::take(kept),
    });
    HAS_HAD_ANY.store(true, Relaxed);
    marks.has_news = true;
    marks.is_polled = marks.is_polled || POLLER.wake_if_possible();
    Ok(number)
}

fn drop_passed(
    scope: &mut Scope,
    context: ContextHandle,
    queue: &mut VecDeque<Mark>,
    spare: &mut Vec<Event>,
) {
    // SAFETY: callers have just seen the context alive, or the mark's lender keeps it so.
    let mut is_passed = |mark: &Mark| unsafe { scope.is_over(mark.event, context) };
    while queue.front().is_some_and(&mut is_passed) {
        if let Some(Mark {
            event,
            lender: None,
            ..
        }) = queue.pop_front()
            && spare.try_reserve(1).is_ok()
        {
            spare.push(event);
        }
    }
}

impl ContextMarks {
    /// Drops the marks that one stream has passed, and gives the number of the next.
    fn first_pending(&mut self, scope: &mut Scope, key: QueueKey) -> Option<u64> {
        let queue = self.queues.get_mut(&key)?;
        drop_passed(scope, self.handle, queue, &mut self.spare);
        Some(queue.front()?.number)
    }
}

impl Marks {
    fn of(&mut self, context: Context) -> Option<&mut ContextMarks> {
        self.contexts
            .iter_mut()
            .rfind(|known| known.life == Some(context))
    }

    /// Each stream's oldest mark.
    fn firsts(&self) -> impl Iterator<Item = &Mark> {
        let queues = self.contexts.iter().flat_map(|known| known.queues.values());
        queues.filter_map(VecDeque::front)
    }

    fn has_any(&self) -> bool {
        self.firsts().next().is_some()
    }

    /// Says whether any marks remain.
    fn poll(&mut self) -> bool {
        let Some(Ok(api)) = self.has_any().then(cuda::started) else {
            return false;
        };
        self.contexts.retain_mut(
            |ContextMarks {
                 handle,
                 life,
                 queues,
                 spare,
             }| {
                let is_alive = life.map_or(Ok(true), |life| life.is_alive());
                if is_alive == Ok(true)
                    && let Ok(mut scope) = Scope::open(api)
                {
                    queues.retain(|_, queue| {
                        drop_passed(&mut scope, *handle, queue, spare);
                        !queue.is_empty()
                    });
                    checker::free_if_empty(queues);
                }
                // A destroyed context has no work left, and has taken its events with it.
                is_alive != Ok(false)
            },
        );
        self.has_any()
    }
}
