//! When freed CUDA memory may be used again, and holding a producer to the devices' pace.

use super::fence::{self, Outcome};
use super::round::Audience;
use super::{marks, unlocks};
use crate::error::{Error, error};
use crate::kind::Kind;
use crate::policy::{self, DEVICE_TIMEOUT, Fences, Hold, PATIENCE};
use crate::pool::{Pool, epoch};
use crate::source::cuda_home as home;
use crate::sys::{clock, cuda};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// In milliseconds.
static TIMEOUT: AtomicU64 = AtomicU64::new(DEVICE_TIMEOUT.as_millis() as u64);
const NEVER: u64 = u64::MAX;

/// Declares that the program marks every buffer that it frees while a device may still use it.
///
/// Then only marks delay reuse: there is no fence and no cap, and a kernel that never ends holds back
/// only its own buffers. Call it before the first CUDA allocation.
pub fn set_marks_everything(marks_everything: bool) {
    for kind in Kind::ALL.into_iter().filter(|kind| kind.is_cuda()) {
        Pool::of(kind).set_delayed(!marks_everything);
    }
}

/// How long an allocation or a trim waits for a device that finishes nothing, before it fails with
/// [`Status::TimedOut`](crate::Status::TimedOut). The default is 5 minutes, and `None` is for ever.
pub fn set_timeout(timeout: Option<Duration>) {
    let milliseconds = timeout.and_then(|timeout| timeout.as_millis().try_into().ok());
    TIMEOUT.store(milliseconds.unwrap_or(NEVER), Relaxed);
}

fn timeout() -> Option<Duration> {
    Some(TIMEOUT.load(Relaxed))
        .filter(|&milliseconds| milliseconds != NEVER)
        .map(Duration::from_millis)
}

fn timed_out() -> Error {
    error!(
        TimedOut,
        "freed CUDA memory waits for work on a device that has not finished in {:?}. If a kernel never ends, mark \
         buffers with pinfold_record_stream and declare that with pinfold_cuda_set_marks_everything \
         (setMarksEverything); if it is only slow, raise the time with pinfold_cuda_set_timeout (setTimeout)",
        timeout().unwrap_or_default()
    )
}

fn uses_fences() -> bool {
    epoch::is_delayed(Kind::CudaHost) && home::current().is_some() && !cuda::is_forked_child()
}

/// Waits until the devices have done all that is queued now, and then unlocks what has been released.
/// With `patience` it may give up and return false. Without, it fails at the timeout.
///
/// For a program that marks everything it waits only for the marks, and for two seconds at most.
/// What follows a true answer may block launches, as it has little or nothing to wait for.
pub fn catch_up(patience: Option<Duration>) -> Result<bool, Error> {
    catch_up_as(
        patience.map_or(Audience::Patient, |_| Audience::Brief),
        patience,
    )
}

fn catch_up_as(audience: Audience, patience: Option<Duration>) -> Result<bool, Error> {
    let uses_fences = uses_fences();
    if uses_fences {
        match (
            fence::attend(audience, patience.or_else(timeout))?,
            patience,
        ) {
            (Outcome::Passed, _) => {}
            (Outcome::GaveUp, None) => return Err(timed_out()),
            (Outcome::GaveUp | Outcome::Declined, _) => return Ok(false),
        }
    } else if !marks::await_present(patience.unwrap_or(PATIENCE)) {
        let stuck = || {
            error!(
                TimedOut,
                "a marked stream has not finished after {PATIENCE:?}, and giving back CUDA memory would wait for it"
            )
        };
        return patience.map(|_| false).ok_or_else(stuck);
    }
    if unlocks::waiting_weight() > 0 {
        unlocks::finish(|epoch| !uses_fences || epoch::is_over(epoch));
    }
    Ok(true)
}

/// Comes before a CUDA kind grows by `size` bytes. While too much of it waits, this waits too, and
/// gives what `retry` then finds.
pub fn hold_producer<T>(
    pool: Pool,
    size: usize,
    retry: impl Fn() -> Result<Option<T>, Error>,
) -> Result<Option<T>, Error> {
    /// On the clock, in nanoseconds.
    static LAST_HELD: AtomicU64 = AtomicU64::new(0);
    if !uses_fences() {
        return Ok(None);
    }
    load_first_modules()?;
    for _ in 0..policy::LAST_RESORT_ROUNDS {
        let (backlog, running_for) = (pool.backlog(), fence::running_for());
        let fences = Fences {
            running_for,
            stock: fence::stock(),
            is_hurried: clock::now()
                < Duration::from_nanos(LAST_HELD.load(Relaxed)) + fence::pause(),
        };
        let has_waited = match (policy::hold(backlog, fences, size), running_for) {
            (Hold::No, _) => return Ok(None),
            (Hold::For(patience), Some(_)) => fence::await_running(Some(patience)),
            (Hold::UntilTimeout, Some(_)) => fence::await_running(timeout())
                .then_some(true)
                .ok_or_else(timed_out)?,
            // A round that was declined has left no stock, and the policy then decides afresh.
            (Hold::For(patience), None) => catch_up(Some(patience))? || fence::stock() == 0,
            (Hold::UntilTimeout, None) if fences.is_hurried => {
                catch_up_as(Audience::Hurried, None)?
            }
            (Hold::UntilTimeout, None) => catch_up(None)?,
        };
        if !has_waited {
            break;
        } else if policy::is_at_cap(backlog) {
            LAST_HELD.store(clock::now().as_nanos() as u64, Relaxed);
        }
        marks::poll();
        if let Some(found) = retry()? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// Loading waits for running kernels. At the first allocation it is least likely that one never ends.
fn load_first_modules() -> Result<(), Error> {
    static LOADED_IN_LIFE: AtomicUsize = AtomicUsize::new(0);
    let life = home::current().map_or(0, |home| home.life);
    if LOADED_IN_LIFE.load(Relaxed) < life && LOADED_IN_LIFE.fetch_max(life, Relaxed) < life {
        fence::attend(Audience::Patient, Some(PATIENCE))?;
    }
    Ok(())
}
