//! What the Haskell package imports. Each call is one whole step of Note [Lifetimes].
//!
//! All are unsafe imports, except where a comment says that they can wait.

use super::collector::{Advice, COLLECTOR, Collector};
use super::group::{Group, Intake, Member};
use super::loans;
use super::memory::{self, Block, Memory, Order};
use super::policy::{self, Need, Placement, Request};
use super::runtime::{Root, Runtime};
use crate::error::{Error, Status, error};
use crate::ffi::buffer::{borrow, null_handle, pinfold_buffer};
use crate::ffi::error::{guard, made, pinfold_error, status};
use crate::handle::Handle;
use crate::kind::Kind;
use crate::layout::Layout;
use std::ptr::null_mut;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// `Pinfold.Internal.Request.Wish`: a kind in the low three bits, then a need, then these flags.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Wish(usize);

impl Wish {
    const ZEROED: usize = 1 << 5;
    const NO_CHUNK: usize = 1 << 6;

    fn kind(self) -> Kind {
        Kind::from_number(self.0 as u32 & 7).unwrap_or(Kind::Aligned)
    }

    fn need(self) -> Need {
        [Need::Plain, Need::Exact, Need::Unshared, Need::Unshared][self.0 >> 3 & 3]
    }

    fn request(self, size: usize, align: usize) -> Request {
        Request {
            need: self.need(),
            bytes: size.max(align),
            can_keep_chunk: self.0 & Self::NO_CHUNK == 0,
        }
    }

    fn order(self, size: usize, align: usize) -> Order {
        Order {
            kind: self.kind(),
            size,
            align,
            is_zeroed: self.0 & Self::ZEROED != 0,
            // So that it answers as it would in a chunk or on GHC's heap.
            is_hidden: self.need() == Need::Plain && policy::is_small(size.max(align)),
        }
    }

    /// Buffers that may be in one group have the same lane. A small exact one's is its kind's number.
    fn lane(self, size: usize, align: usize) -> usize {
        const KINDS: usize = Kind::ALL.len();
        match (self.need(), policy::is_small(size.max(align))) {
            (Need::Exact, true) => self.kind() as usize,
            (Need::Plain, true) => 2 * KINDS,
            _ => KINDS + self.kind() as usize,
        }
    }
}

/// The advice's number in the low four bits, and its argument above.
fn encode(advice: Advice) -> usize {
    let (number, argument) = match advice {
        Advice::Place(Placement::Heap) => (0, 0),
        Advice::Place(Placement::Chunk(bytes)) => (1, bytes),
        Advice::Place(Placement::Shared(bytes)) => (2, bytes),
        Advice::Place(Placement::Tracked(bytes)) => (3, bytes),
        Advice::Place(Placement::Alone) => (4, 0),
        Advice::Refuse => (5, 0),
        Advice::Done => (6, 0),
        Advice::DropOpenGroups => (7, 0),
        Advice::Confirm(reading) => (8, reading),
        Advice::Review { root, chore } => (9 + chore as usize, root),
        Advice::Collect(collections) => (12, collections as usize),
        Advice::ArmJanitor { round } => (13, round),
    };
    argument << 4 | number
}

/// Gives `None` for an error, or for a panic, which has been printed.
#[inline(always)]
fn quietly<T>(call: impl FnOnce() -> Result<T, Error>) -> Option<T> {
    // SAFETY: no error is written.
    unsafe { guard(null_mut(), call) }.ok()
}

fn step<T>(change: impl FnOnce(&mut Collector) -> T) -> Option<T> {
    quietly(|| Ok(COLLECTOR.lock().as_mut().map(change)))?
}

#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_start(runtime: &'static Runtime) {
    COLLECTOR
        .lock()
        .get_or_insert_with(|| Collector::new(runtime));
}

/// A C finalizer, which runs when the runtime shuts down.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_shut_down(_: usize) {
    loans::shut_down();
}

/// For the check at start-up: 1 if the name's object is dead, 0 if it is alive, else -1.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_is_dead(name: usize) -> isize {
    let object = step(|collector| {
        let read = collector.runtime.object_of(name);
        collector.refusal = read.clone().err();
        read.ok().flatten()
    });
    object
        .flatten()
        .map_or(-1, |object| isize::from(object == 0))
}

/// Whether the name's object is the byte array with this payload.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_is_name_of(payload: usize, name: usize) -> bool {
    // An array's header has two words, or four with profiling.
    let is_header = |object: usize| [16, 32].contains(&payload.wrapping_sub(object));
    let object = step(|collector| collector.runtime.object_of(name).ok().flatten());
    object.flatten().is_some_and(is_header)
}

/// Does nothing if another collection has followed so many, since one serves all who wanted it.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_make_collection_due(collections: u32) {
    let runtime = step(|collector| collector.runtime);
    if let Some(runtime) = runtime.filter(|runtime| runtime.clock().collections == collections) {
        runtime.make_collection_due();
    }
}

/// The check at start-up has failed.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_distrust_names() {
    step(|collector| {
        collector.refusal.get_or_insert(error!(
            Unsupported,
            "this GHC's stable names do not behave as pinfold needs; use GHC 9.0 to 9.14"
        ));
    });
}

/// Calls that have taken dead groups from the collector, and are still freeing them.
static FREEING: AtomicUsize = AtomicUsize::new(0);

/// Frees the dead groups of `capability`, or all, outside the collector's lock.
fn advise(request: Option<(Kind, Request)>, capability: Option<usize>, has_read: bool) -> usize {
    let asked = step(|collector| {
        let advice = collector.advise(request, has_read);
        let dead = Some(collector.take_dead(capability)).filter(|dead| !dead.is_empty());
        (advice, dead.inspect(|_| _ = FREEING.fetch_add(1, Relaxed)))
    });
    let (advice, dead) = asked.unwrap_or((Advice::Refuse, None));
    if let Some(dead) = dead {
        quietly(|| {
            drop(dead);
            Ok(())
        });
        FREEING.fetch_sub(1, Release);
    }
    encode(advice)
}

#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_advise(
    wish: Wish,
    size: usize,
    align: usize,
    capability: usize,
    has_read: bool,
) -> usize {
    match quietly(|| Layout::new(size, align)) {
        None => encode(Advice::Refuse),
        Some(_) => advise(
            Some((wish.kind(), wish.request(size, align))),
            Some(capability),
            has_read,
        ),
    }
}

/// The advice for a caller that is not allocating.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_advise_idle(has_read: bool) -> usize {
    advise(None, None, has_read)
}

/// Why a request was refused.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_explain(
    size: usize,
    align: usize,
    error: *mut pinfold_error,
) -> Status {
    let explain = || {
        Layout::new(size, align)?;
        if !memory::may_fit_later(Kind::Aligned, size) {
            return Err(error!(
                OutOfMemory,
                "out of memory: {size} bytes are more than the machine or the limit has"
            ));
        }
        Err(
            match step(|collector| collector.refusal.clone()).flatten() {
                Some(refusal) => error!(
                    Unsupported,
                    "{}. Until then only Aligned vectors, mallocPlainAlignedForeignPtrBytes and scoped buffers work",
                    refusal.message()
                ),
                None => Error::no_bookkeeping(),
            },
        )
    };
    // SAFETY: `error` is null or the caller's.
    unsafe { status(error, explain) }
}

#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_confirm(reading: usize) {
    step(|collector| collector.confirm(reading));
}

#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_janitor_armed(round: usize) {
    step(|collector| collector.janitor_armed(round));
}

#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_janitor_woke() {
    step(Collector::janitor_woke);
}

#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_lane(wish: Wish, size: usize, align: usize) -> usize {
    wish.lane(size, align)
}

#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_largest_in_chunk(bytes: usize) -> usize {
    policy::largest_in_chunk(bytes)
}

#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_tracked_members() -> usize {
    policy::TRACKED_MEMBERS
}

/// What a call for a new group gives when the advice no longer holds. Null means exhausted memory.
const OUTDATED: usize = 1;

/// A new group as `advice` said, which lasts until `name` dies. It takes over `root` in any case.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_new_group(
    root: usize,
    name: usize,
    advice: usize,
    wish: Wish,
    size: usize,
    align: usize,
    capability: usize,
) -> usize {
    let (kind, request) = (wish.kind(), wish.request(size, align));
    let intake = Intake::New {
        lane: wish.lane(size, align),
        is_nursery_sized: policy::is_nursery_sized(request.bytes),
    };
    let made = step(|collector| {
        // SAFETY: the caller gives it up.
        let root = unsafe { Root::new(root, collector.runtime) };
        // Deciding again under the lock is what makes the sharing budget a hard bound.
        let placement = policy::place(request, &collector.snapshot(kind));
        if encode(Advice::Place(placement)) != advice {
            return Ok(OUTDATED);
        }
        let group = collector.watch((root, name), capability, (kind, placement, intake));
        group.map(|group| group.as_ptr() as usize)
    });
    made.and_then(Result::ok).unwrap_or(0)
}

/// A new group for the live members of `dissolved` and its like, or null. It takes over `root`.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_new_survivors(
    root: usize,
    name: usize,
    dissolved: &Group,
) -> usize {
    let kind = dissolved.kind;
    let placement = Placement::Tracked(policy::most_tracked_bytes(memory::limit(kind)));
    let made = step(|collector| {
        // SAFETY: the caller gives it up.
        let root = unsafe { Root::new(root, collector.runtime) };
        collector.watch((root, name), 0, (kind, placement, Intake::Survivors))
    });
    made.and_then(Result::ok)
        .map_or(0, |group| group.as_ptr() as usize)
}

/// It takes over `root`.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_rename(group: &Group, root: usize, name: usize) {
    step(|collector| {
        // SAFETY: the caller gives it up.
        let root = unsafe { Root::new(root, collector.runtime) };
        collector.rename(group, (root, name));
    });
}

/// A member's address above its number's low byte, which is all that a tracked group's has; or 0.
#[inline(always)]
fn join(group: &Group, memory: Memory, address: usize, bytes: usize) -> Result<usize, Error> {
    const { assert!(policy::TRACKED_MEMBERS <= 256) };
    let _memory = memory;
    let added = group.add(Member { _memory, bytes })?;
    Ok(added.map_or(0, |number| address << 8 | number & 255))
}

#[inline(always)]
fn join_block(group: &Group, block: Block, order: Order) -> Result<usize, Error> {
    // Alignment costs memory too.
    let (address, bytes) = (block.address(), order.size.max(order.align.min(4096)));
    join(group, Memory::Block(block), address, bytes)
}

/// What a request takes from the pool if it goes into `group`, or `None` if it belongs elsewhere.
#[inline]
fn order_for(group: &Group, wish: Wish, size: usize, align: usize) -> Option<Order> {
    let order = wish.order(size, align);
    match (group.placement, group.intake) {
        (Placement::Chunk(size), _) => Some(Order {
            size,
            align: 64,
            ..order
        }),
        (Placement::Alone, _) if policy::merges(order.kind, size) => Some(order.merging()),
        (_, Intake::New { lane, .. }) if lane == wish.lane(size, align) => Some(order),
        _ => None,
    }
}

/// What `pinfold_hs_add` gives where `pinfold_hs_wait_for_block` has to be called.
const MUST_WAIT: usize = 1;

/// Allocates a member as [`join`] gives it, or gives 0 if the group has no room.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_add(group: &Group, wish: Wish, size: usize, align: usize) -> usize {
    let Some(order) = order_for(group, wish, size, align) else {
        return 0;
    };
    let add = || match Block::without_waiting(order) {
        Some(block) => join_block(group, block, order),
        None => Ok(MUST_WAIT),
    };
    quietly(add).unwrap_or(MUST_WAIT)
}

/// Gets the block that `pinfold_hs_add` would, for `pinfold_hs_add_block`. It can wait, and so must
/// not lock the group: a fork would not wait for it to finish.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_wait_for_block(
    group: &Group,
    wish: Wish,
    size: usize,
    align: usize,
    error: *mut pinfold_error,
) -> usize {
    let allocate = || {
        order_for(group, wish, size, align)
            .map(Block::new)
            .transpose()
    };
    // SAFETY: `error` is null or the caller's.
    let block = unsafe { guard(error, allocate) }.ok().flatten();
    block.map_or(0, Block::into_address)
}

/// Takes over what `pinfold_hs_wait_for_block` gave for this request, and answers as [`join`] does.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_add_block(
    group: &Group,
    address: usize,
    wish: Wish,
    size: usize,
    align: usize,
    error: *mut pinfold_error,
) -> usize {
    let Some(order) = order_for(group, wish, size, align) else {
        return 0;
    };
    // SAFETY: the caller gives up the block, and `error` is null or the caller's.
    unsafe {
        guard(error, || {
            join_block(group, Block::from_address(address, order.is_hidden), order)
        })
    }
    .unwrap_or(0)
}

/// Adds a new count on a handle, as [`join`] gives it but with 1 for its address.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_add_handle(
    group: &Group,
    buffer: *const pinfold_buffer,
    error: *mut pinfold_error,
) -> usize {
    // SAFETY: both pointers are null or the caller's.
    let added = unsafe {
        guard(error, || {
            let handle = Handle::clone(&*borrow(buffer).ok_or_else(null_handle)?);
            let bytes = handle.extent().len;
            let memory = Memory::Handle(handle.made_known()?);
            join(group, memory, 1, bytes)
        })
    };
    added.unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_group_kind(group: &Group) -> usize {
    group.kind as usize
}

#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_members(group: &Group) -> usize {
    group.members()
}

#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_dissolve(group: &Group, live: usize) -> bool {
    step(|collector| collector.dissolve(group, live)).unwrap_or(false)
}

/// The member's number in `target`, or -1 if that has no room.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_move(group: &Group, number: usize, target: &Group) -> isize {
    let moved = quietly(|| Ok(group.move_member(number, target)));
    moved.flatten().map_or(-1, |number| number as isize)
}

/// Stores how many groups with members are alive, and how many have died or been dissolved.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_progress(words: &mut [usize; 2]) {
    *words =
        step(|collector| [collector.occupied_groups(), collector.progress]).unwrap_or_default();
    // A trim that follows must find all that has died back in the pool.
    while FREEING.load(Acquire) > 0 {
        std::thread::yield_now();
    }
}

/// A block for `pinfold_hs_free`. With an `error` it can wait; with none it gives null instead.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_allocate_scoped(
    wish: Wish,
    size: usize,
    align: usize,
    error: *mut pinfold_error,
) -> usize {
    let order = wish.order(size, align);
    let allocate = || match error.is_null() {
        true => Ok(Block::without_waiting(order)),
        false => Block::new(order).map(Some),
    };
    // SAFETY: `error` is null or the caller's.
    let block = unsafe { guard(error, allocate) }.ok().flatten();
    block.map_or(0, Block::into_address)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_free(address: usize) {
    // SAFETY: the caller has it from `pinfold_hs_allocate_scoped`.
    drop(unsafe { Block::from_address(address, false) });
}

/// A handle on memory that `root`, a stable pointer, keeps valid. It takes over `root` in any case.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_to_handle(
    root: usize,
    address: usize,
    size: usize,
    error: *mut pinfold_error,
) -> *mut pinfold_buffer {
    // SAFETY: the caller gives up `root`, and `error` is null or the caller's.
    unsafe {
        made(error, || {
            let root = step(|collector| Root::new(root, collector.runtime));
            let root = root.ok_or(Error::no_bookkeeping())?;
            Ok(loans::handle_on(root, address, size)?.into_raw())
        })
    }
}

/// The kind of the buffer at `address`, or -1.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_kind_at(address: usize) -> isize {
    memory::kind_at(address).map_or(-1, |kind| kind as isize)
}

#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_may_fit_later(wish: Wish, size: usize) -> bool {
    memory::may_fit_later(wish.kind(), size)
}

/// Fails unless `count` elements of `each` bytes make a valid size.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_check_array(
    count: usize,
    each: usize,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: `error` is null or the caller's.
    unsafe { status(error, || crate::layout::array_size(count, each).map(drop)) }
}

/// Fails unless the buffer around `address` can be marked on a stream. It can wait.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_check_markable(
    address: usize,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: `error` is null or the caller's.
    unsafe { status(error, || crate::cuda::streams::markable(address).map(drop)) }
}
