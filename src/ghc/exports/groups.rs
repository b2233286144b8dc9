//! Making groups, and putting members into them.

use super::advice::encode;
use super::wish::Wish;
use super::{quietly, step, step_with_root};
use crate::error::Error;
use crate::ffi::buffer::{borrow, null_handle, pinfold_buffer};
use crate::ffi::error::{guard, pinfold_error};
use crate::ghc::collector::{Advice, Collector};
use crate::ghc::group::{Group, Intake, Member};
use crate::ghc::memory::{self, Block, Memory, Order};
use crate::ghc::policy::{self, Placement};
use crate::ghc::runtime::Witness;
use crate::handle::Handle;

#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_category(wish: Wish, size: usize, align: usize) -> usize {
    wish.category(size, align)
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

/// A new group as `advice` said, which lasts until `witness` dies. It takes over `root` in any case.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_new_group(
    root: usize,
    witness: usize,
    advice: usize,
    wish: Wish,
    size: usize,
    align: usize,
    capability: usize,
) -> usize {
    let (kind, request) = (wish.kind(), wish.request(size, align));
    let intake = Intake::New {
        category: wish.category(size, align),
        is_nursery_sized: policy::is_nursery_sized(request.bytes),
    };
    // SAFETY: the caller holds the witness.
    let witness = unsafe { Witness::new(witness) };
    let make = |collector: &mut Collector, root| {
        // Deciding again under the lock is what makes the sharing budget a hard bound.
        let placement = policy::place(request, &collector.snapshot(kind));
        if encode(Advice::Place(placement)) != advice {
            return Ok(OUTDATED);
        }
        let group = collector.watch((root, witness), capability, (kind, placement, intake));
        group.map(|group| group.as_ptr() as usize)
    };
    // SAFETY: the caller gives it up.
    let made = unsafe { step_with_root(root, make) };
    made.and_then(Result::ok).unwrap_or(0)
}

/// A new group for the live members of `dissolved` and its like, or null. It takes over `root`.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_new_survivors(
    root: usize,
    witness: usize,
    dissolved: &Group,
) -> usize {
    let kind = dissolved.kind;
    let placement = Placement::Tracked(policy::most_tracked_bytes(memory::limit(kind)));
    // SAFETY: the caller gives up the root, and holds the witness.
    let made = unsafe {
        let witness = Witness::new(witness);
        step_with_root(root, |collector, root| {
            collector.watch((root, witness), 0, (kind, placement, Intake::Survivors))
        })
    };
    made.and_then(Result::ok)
        .map_or(0, |group| group.as_ptr() as usize)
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
        (_, Intake::New { category, .. }) if category == wish.category(size, align) => Some(order),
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

/// Gets the block that `pinfold_hs_add` would, for `pinfold_hs_add_block`, or gives false. It can wait,
/// and so must not lock the group: a fork would not wait for it to finish.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_wait_for_block(
    group: &Group,
    wish: Wish,
    size: usize,
    align: usize,
    error: *mut pinfold_error,
) -> bool {
    let allocate = || {
        order_for(group, wish, size, align)
            .map(Block::new)
            .transpose()
    };
    // SAFETY: `error` is null or the caller's.
    let block = unsafe { guard(error, allocate) }.ok().flatten();
    block.is_some_and(|block| group.arriving.put(block))
}

/// Adds the block that `pinfold_hs_wait_for_block` got for this request, and answers as [`join`] does.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_add_block(
    group: &Group,
    wish: Wish,
    size: usize,
    align: usize,
    error: *mut pinfold_error,
) -> usize {
    let add = || match group
        .arriving
        .take()
        .zip(order_for(group, wish, size, align))
    {
        Some((block, order)) => join_block(group, block, order),
        None => Ok(0),
    };
    // SAFETY: `error` is null or the caller's.
    unsafe { guard(error, add) }.unwrap_or(0)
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
