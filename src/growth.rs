//! Requests that the pool cannot meet from what it has, and waiting for what devices will give back.

use crate::device::{marks, reuse};
use crate::error::Error;
use crate::kind::Kind;
use crate::policy::{LAST_RESORT_ROUNDS, PATIENCE};
use crate::pool::{Allocation, Pool, Refusal, Request, epoch};
use crate::sys::lock::{Guard, Lock};
use crate::sys::wait;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Held by a CUDA request that is short of memory, while other CUDA requests wait. They would
/// otherwise take each block that comes back, and free it into the next wait. Never taken in a child.
static TURN: Lock<()> = Lock::new(());
static IS_SOMEONES_TURN: AtomicBool = AtomicBool::new(false);

struct Turn(#[expect(dead_code, reason = "kept for its drop")] Guard<'static, ()>);

impl Turn {
    fn take() -> Self {
        let turn = Self(TURN.lock());
        IS_SOMEONES_TURN.store(true, Relaxed);
        turn
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        IS_SOMEONES_TURN.store(false, Relaxed);
    }
}

#[inline(always)]
pub fn is_someones_turn() -> bool {
    IS_SOMEONES_TURN.load(Relaxed)
}

pub fn await_turn() {
    if is_someones_turn() {
        drop(TURN.lock());
    }
}

#[cold]
pub fn serve(kind: Kind, request: Request) -> Result<Allocation, Error> {
    let pool = Pool::of(kind);
    marks::poll();
    let retry = || pool.allocate_held(request.layout, request.owner);
    if kind.is_cuda()
        && let Some(allocation) = reuse::hold_producer(pool, request.layout.size(), retry)?
    {
        return Ok(allocation);
    }
    let may_wait = pool.has_much_to_shed() && reuse::catch_up(Some(PATIENCE))?;
    let mut result = try_hard(kind, request, may_wait);
    // Blocks that are marked on a stream come back by themselves.
    wait::while_progressing(|| {
        if result
            .as_ref()
            .is_err_and(|refusal| refusal.awaited_bytes > 0)
        {
            result = try_hard(kind, request, false);
        }
        result
            .as_ref()
            .map_or_else(|refusal| refusal.awaited_bytes, |_| 0)
    });
    result.map_err(|refusal| refusal.error)
}

/// Has the pool grow. While that is short of memory that an idle device would give back, waits for it.
fn try_hard(kind: Kind, request: Request, may_wait: bool) -> Result<Allocation, Refusal> {
    let attempt = |may_wait| {
        marks::poll();
        Pool::of(kind).allocate_growing(request, may_wait)
    };
    let refusal = match attempt(may_wait) {
        Err(refusal)
            if refusal.needs_idle_device || kind.is_cuda() && refusal.error.is_shortage() =>
        {
            refusal
        }
        result => return result,
    };
    // A limit holds a producer as the cap does. No other request waits long for CUDA's cached memory.
    let patience = (!epoch::is_delayed(kind)).then_some(PATIENCE);
    // Other requests go on during the first wait, which may be long.
    if refusal.needs_idle_device && !reuse::catch_up(patience)? {
        return Err(refusal.error.into());
    }
    let _turn = kind.is_cuda().then(Turn::take);
    let mut result = attempt(refusal.needs_idle_device);
    for _ in 0..LAST_RESORT_ROUNDS {
        let Err(refusal) = &result else { break };
        // Other threads may have freed blocks since the pool looked.
        let has_more =
            || kind.is_cuda() && refusal.error.is_shortage() && Pool::of(kind).has_unused();
        if !(refusal.needs_idle_device || has_more()) || !reuse::catch_up(patience)? {
            break;
        }
        result = attempt(true);
    }
    result
}
