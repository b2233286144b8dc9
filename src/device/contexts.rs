//! The contexts that our calls have seen. Any of them may have work on a freed buffer.

use crate::error::Error;
use crate::source::cuda_home as home;
use crate::sys::cuda::{self, Context, ContextHandle, Failure, Scope};
use crate::sys::lock::Lock;
use std::cell::Cell;

/// Without the home's. Held across no driver call that can wait, and never taken in a forked child.
static SEEN: Lock<Vec<Context>> = Lock::new(Vec::new());

thread_local! {
    static LAST_SEEN: Cell<Option<Context>> = const { Cell::new(None) };
}

fn is_now(context: &Context, handle: ContextHandle) -> bool {
    context.handle == handle && context.is_unchanged() == Ok(true)
}

/// The present life of a context that the driver has just named, if it has been seen.
pub fn find(handle: ContextHandle) -> Option<Context> {
    let mut likely = [home::current().map(|home| home.context), LAST_SEEN.get()]
        .into_iter()
        .flatten();
    likely.find(|context| is_now(context, handle)).or_else(|| {
        let found = SEEN
            .lock()
            .iter()
            .copied()
            .rfind(|context| is_now(context, handle));
        found.inspect(|_| LAST_SEEN.set(found))
    })
}

/// [`find`], which adds the context if it is new.
pub fn see(scope: &mut Scope, handle: ContextHandle) -> Result<Context, Error> {
    if let Some(context) = find(handle) {
        return Ok(context);
    }
    add(scope.follow(handle).map_err(explain)?)
}

fn explain(failure: Failure) -> Error {
    failure.explain(format_args!("use the CUDA context"))
}

fn add(context: Context) -> Result<Context, Error> {
    let mut seen = SEEN.lock();
    seen.retain(|other| other.is_alive() != Ok(false));
    seen.try_reserve(1)?;
    seen.push(context);
    Ok(context)
}

pub fn see_current() -> Result<(), Error> {
    let api = cuda::started()?;
    if cuda::current_context()
        .map_err(explain)?
        .is_none_or(|handle| find(handle).is_some())
    {
        return Ok(());
    }
    let followed = Scope::open(api).and_then(|mut scope| scope.follow_current());
    followed
        .map_err(explain)?
        .map_or(Ok(()), |context| add(context).map(drop))
}

/// Each context that has been seen, once. Some may have died since.
pub fn all() -> Result<Vec<Context>, Error> {
    let (seen, mut all) = (SEEN.lock(), Vec::new());
    all.try_reserve_exact(seen.len() + 1)?;
    all.extend(home::current().map(|home| home.context));
    all.extend(seen.iter());
    Ok(all)
}
