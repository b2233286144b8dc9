//! One round of fences: a wait for the work in each context. See Note [Fences].

use super::contexts;
use crate::error::Error;
use crate::policy::{ATTEMPTS, MODULE_STOCK};
use crate::sys::clock;
use crate::sys::cuda::{self, Context, Device, EmptyModule, Failure, Scope};
use std::time::Duration;

/// Who is waiting for the round, which says what it may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Audience {
    /// Nothing may block launches.
    Nobody,
    /// Modules may be loaded, once the devices have caught up.
    Brief,
    /// A context with no module gets the fence that blocks launches.
    Patient,
    /// Every context does, since that is the cheaper one.
    Hurried,
}

pub struct Rounds {
    stocks: Vec<(Context, Vec<EmptyModule>)>,
    /// Whether unloading a module is a fence on this driver, once that has been tried.
    can_use_modules: Option<bool>,
    pub load_time: Duration,
}

fn explain(failure: Failure) -> Error {
    failure.explain(format_args!("wait for the work on a device"))
}

impl Rounds {
    pub const fn new() -> Self {
        Self {
            stocks: Vec::new(),
            can_use_modules: None,
            load_time: Duration::ZERO,
        }
    }

    /// How many more rounds can run without blocking launches, if no context is added.
    pub fn stock(&self) -> usize {
        let counts = self.stocks.iter().map(|(_, modules)| modules.len());
        counts.min().unwrap_or(0)
    }

    /// Returns whether all work that was queued before the call is done. It is not if the
    /// audience does not allow what that would take.
    pub fn run(&mut self, audience: impl Fn() -> Audience) -> Result<bool, Error> {
        let api = cuda::started()?;
        // Retaining them keeps the program's last release from destroying one under us.
        let primaries = cuda::retain_active_primaries(api, Device::count()?)?;
        for handle in primaries.handles() {
            if contexts::find(handle).is_none() {
                if audience() == Audience::Nobody {
                    return Ok(false);
                }
                contexts::see(&mut Scope::open(api).map_err(explain)?, handle)?;
            }
        }
        for context in contexts::all()? {
            if !self.stocks.iter().any(|(known, _)| *known == context) {
                self.stocks.try_reserve(1)?;
                self.stocks.push((context, Vec::new()));
            }
        }
        self.stocks
            .retain(|(context, _)| context.is_alive() != Ok(false));
        for (context, modules) in &mut self.stocks {
            let waited = wait_for(context, modules, &audience);
            // A context that has died or faulted runs nothing more.
            let is_over =
                |failure: Failure| failure.code.is_fatal() || context.is_alive() == Ok(false);
            if !waited
                .or_else(|failure| is_over(failure).then_some(true).ok_or(failure))
                .map_err(explain)?
            {
                return Ok(false);
            }
        }
        if self.can_use_modules != Some(false)
            && self.restock(|| audience() > Audience::Nobody).is_err()
        {
            // Without a compiler for PTX, for one, each try would fail as slowly.
            self.can_use_modules.get_or_insert(false);
        }
        Ok(true)
    }

    fn restock(&mut self, is_attended: impl Fn() -> bool) -> Result<(), Error> {
        for (context, modules) in &mut self.stocks {
            if modules.len() > 1 || !is_attended() || context.is_alive() != Ok(true) {
                continue;
            }
            let scope = context.enter().map_err(explain)?;
            if self.can_use_modules.is_none() {
                self.can_use_modules = self_test(&scope, context, &is_attended).map_err(explain)?;
            }
            modules.try_reserve_exact(MODULE_STOCK)?;
            let mut quickest = Duration::MAX;
            while self.can_use_modules == Some(true)
                && modules.len() < MODULE_STOCK
                && is_attended()
            {
                let start = clock::now();
                modules.push(scope.load_empty_module().map_err(explain)?);
                quickest = quickest.min(clock::now() - start);
                self.load_time = quickest;
            }
        }
        Ok(())
    }
}

fn wait_for(
    context: &Context,
    modules: &mut Vec<EmptyModule>,
    audience: impl Fn() -> Audience,
) -> Result<bool, Failure> {
    if !context.is_alive()? {
        return Ok(true);
    }
    let (scope, audience) = (context.enter()?, audience());
    // The last module is kept for a caller, who can then have more loaded.
    let kept = usize::from(audience == Audience::Nobody);
    if audience < Audience::Hurried
        && modules.len() > kept
        && let Some(module) = modules.pop()
    {
        // SAFETY: the stock is of this life of the context.
        return unsafe { scope.unload(module) }.map(|()| true);
    }
    match audience >= Audience::Patient {
        true => scope.fence_blocking_launches().map(|()| true),
        false => Ok(false),
    }
}

/// Whether unloading is a fence, unless the audience has left. A try can be spoilt by a thread that
/// is held up, in either direction, so it takes two in a row.
fn self_test(
    scope: &Scope,
    context: &Context,
    is_attended: impl Fn() -> bool,
) -> Result<Option<bool>, Failure> {
    let mut has_passed_once = false;
    for _ in 0..=ATTEMPTS {
        if !is_attended() {
            return Ok(None);
        }
        // SAFETY: the module has just been loaded in this context.
        let has_passed = unsafe { scope.does_unloading_wait(context, scope.load_empty_module()?) }?;
        if has_passed && has_passed_once {
            return Ok(Some(true));
        }
        has_passed_once = has_passed;
    }
    Ok(Some(false))
}
