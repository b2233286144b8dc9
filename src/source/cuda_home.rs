//! The context that our page-locked memory belongs to, and a ledger of that memory.
//!
//! It is one of the program's. A context of our own would take device memory, and graphs that copy
//! another context's memory run slowly or hang.

use crate::error::{Error, error};
use crate::policy;
use crate::sys::cuda::{self, Code, Context, Device, Failure, Scope};
use crate::sys::heap;
use crate::sys::lock::Lock;
use crate::sys::memory::Extent;
use crate::sys::thread::Uncancellable;
use crate::sys::wait;
use std::ptr::{from_ref, null_mut};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Which context pinfold's page-locked memory belongs to. Every context can use it either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ContextChoice {
    /// As for `cuMemHostAlloc`, the one that is current for the first thread to allocate. If that thread
    /// has none on the device, the device's primary context.
    #[default]
    Current,
    /// The device's primary context.
    Primary,
}

pub struct Home {
    pub context: Context,
    pub device: Device,
    /// Any other context's handle is freed when it is destroyed.
    pub is_primary: bool,
    /// Counts from 1, and rises each time the context has to be made again.
    pub life: usize,
}

/// The latest home in which all our mappings were registered. Homes are never freed.
static HOME: AtomicPtr<Home> = AtomicPtr::new(null_mut());
/// Never taken in a forked child.
static LEDGER: Lock<Ledger> = Lock::new(Ledger {
    device: None,
    choice: ContextChoice::Current,
    latest: None,
    entries: Vec::new(),
    last_id: 0,
});

struct Ledger {
    device: Option<i32>,
    choice: ContextChoice,
    latest: Option<&'static Home>,
    entries: Vec<Entry>,
    last_id: usize,
}

#[derive(Clone, Copy)]
struct Entry {
    id: usize,
    /// As the driver knows it.
    extent: Extent,
    home: &'static Home,
    /// The memory is not the driver's, so it outlives the context.
    is_registration: bool,
    is_read_only: bool,
    is_leaving: bool,
}

#[inline]
pub fn current() -> Option<&'static Home> {
    // SAFETY: a home is never changed or freed. The load pairs with the store in `establish`.
    unsafe { HOME.load(Acquire).as_ref() }
}

/// The home, if it is ready for use as it stands.
#[inline]
pub fn intact() -> Option<&'static Home> {
    current().filter(|home| !cuda::is_forked_child() && home.is_alive() == Ok(true))
}

pub fn choose(device: i32, choice: ContextChoice) -> Result<(), Error> {
    Device::numbered(device)?;
    let mut ledger = LEDGER.lock();
    if let Some(home) = ledger.latest
        && (home.device.ordinal != device || choice == ContextChoice::Primary && !home.is_primary)
    {
        return Err(error!(
            InvalidArgument,
            "CUDA memory already belongs to {} context of device {}, and every device can use it; \
             choose before the first CUDA allocation",
            if home.is_primary {
                "the primary"
            } else {
                "another"
            },
            home.device.ordinal
        ));
    }
    (ledger.device, ledger.choice) = (Some(device), choice);
    Ok(())
}

/// The device that was chosen or is in use, if any.
pub fn chosen_device() -> Option<i32> {
    LEDGER.lock().device
}

/// Finds the context, or finds a new one and registers our mappings in it. If a home has died,
/// `on_death` first gets its life. After a failure, the next call goes on from where this stopped.
#[cold]
pub fn establish(on_death: impl FnOnce(usize)) -> Result<&'static Home, Error> {
    let _uncancellable = Uncancellable::new();
    let api = cuda::started()?;
    let explain = |failure: Failure| failure.explain(format_args!("use the CUDA context"));
    let mut ledger = LEDGER.lock();
    let home = match ledger.latest {
        Some(home) if home.context.is_alive().map_err(explain)? => home,
        dead => {
            dead.inspect(|home| on_death(home.life));
            let scope = Scope::open(api).map_err(explain)?;
            ledger.open(scope, dead.map_or(1, |home| home.life + 1))?
        }
    };
    ledger
        .entries
        .retain(|entry| entry.is_registration || entry.home.life == home.life);
    for entry in ledger
        .entries
        .iter_mut()
        .filter(|entry| entry.home.life != home.life && !entry.is_leaving)
    {
        // SAFETY: an entry's memory is mapped until it has left.
        let register = |scope: Scope| unsafe { scope.register(entry.extent, entry.is_read_only) };
        home.context.enter().and_then(register).map_err(|failure| {
            let len = entry.extent.len;
            failure.explain(format_args!(
                "page-lock {len} bytes again after their context was destroyed"
            ))
        })?;
        entry.home = home;
    }
    HOME.store(from_ref(home).cast_mut(), Release);
    Ok(home)
}

impl Ledger {
    fn open(&mut self, mut scope: Scope, life: usize) -> Result<&'static Home, Error> {
        let explain = |failure: Failure| failure.explain(format_args!("set up a CUDA context"));
        let current_device = scope.current_device().map_err(explain)?;
        let ordinal = self.device.or(current_device).unwrap_or(0);
        let device = Device::numbered(ordinal)?;
        let may_use_current =
            self.choice == ContextChoice::Current && current_device == Some(ordinal);
        let mut enter = || -> Result<_, Failure> {
            let current = if may_use_current {
                scope.follow_current()?
            } else {
                None
            };
            Ok(match current {
                // Asking for a primary context that is not active would make it.
                Some(current) if !scope.is_primary_active(ordinal)? => (current, false),
                Some(current) => (current, scope.enter_primary(ordinal)? == current.handle),
                None => {
                    let primary = scope.enter_primary(ordinal)?;
                    (scope.follow(primary)?, true)
                }
            })
        };
        let (context, is_primary) = enter().map_err(explain)?;
        if is_primary {
            scope.keep_primary();
        }
        // SAFETY: the record is never changed or freed.
        let home = unsafe {
            heap::place(Home {
                context,
                device,
                is_primary,
                life,
            })?
            .as_ref()
        };
        (self.device, self.latest) = (Some(ordinal), Some(home));
        Ok(home)
    }
}

impl Home {
    #[inline]
    pub fn is_alive(&self) -> Result<bool, Failure> {
        match self.is_primary {
            true => self.context.is_unchanged(),
            false => self.context.is_alive(),
        }
    }

    /// Enters memory that the driver has just page-locked, or gives it back.
    fn enter(
        &'static self,
        extent: Extent,
        is_registration: bool,
        is_read_only: bool,
    ) -> Result<usize, Error> {
        let mut ledger = LEDGER.lock();
        ledger.last_id += 1;
        let entry = Entry {
            id: ledger.last_id,
            extent,
            home: self,
            is_registration,
            is_read_only,
            is_leaving: false,
        };
        if let Err(error) = ledger.entries.try_reserve(1) {
            drop(ledger);
            // SAFETY: nothing has seen the memory as page-locked.
            unsafe { entry.give_back() };
            return Err(error.into());
        }
        ledger.entries.push(entry);
        Ok(entry.id)
    }

    /// Page-locks `extent`, now and in each later life, and gives an id for [`unregister`]. With
    /// `may_be_read_only`, memory that devices may not write is page-locked for them to read.
    ///
    /// # Safety
    /// The extent stays mapped until then.
    pub unsafe fn register(
        &'static self,
        extent: Extent,
        may_be_read_only: bool,
    ) -> Result<usize, Error> {
        let attempt = |is_read_only| {
            // SAFETY: by the caller's promise.
            unsafe { self.context.enter()?.register(extent, is_read_only) }.map(|()| is_read_only)
        };
        let registered = attempt(false).or_else(|failure| match failure.code {
            Code::INVALID_VALUE
            | Code::OPERATING_SYSTEM
            | Code::NOT_SUPPORTED
            | Code::NOT_PERMITTED
                if may_be_read_only && self.device.can_register_read_only =>
            {
                attempt(true).map_err(|_| failure)
            }
            _ => Err(failure),
        });
        let Extent { base, len } = extent;
        let is_read_only = registered.map_err(|failure| match failure.code {
            Code::INVALID_VALUE => error!(
                InvalidArgument,
                "cannot page-lock {len} bytes at {base:#x}: {failure}; they must be mapped{}, and not CUDA's already",
                if self.device.can_register_read_only { "" } else { " and writable" }
            ),
            _ => failure.explain(format_args!("page-lock {len} bytes at {base:#x}")),
        })?;
        self.enter(extent, true, is_read_only)
    }

    /// The driver's own memory, which dies with this life of the context.
    pub fn allocate(
        &'static self,
        len: usize,
        align: usize,
        write_combined: bool,
    ) -> Result<Extent, Error> {
        let attempt = |len| {
            let base = self
                .context
                .enter()
                .and_then(|scope| scope.allocate_host(len, write_combined));
            let base = base.map_err(|failure| {
                failure.explain(format_args!("allocate {len} page-locked bytes"))
            })?;
            self.enter(Extent { base, len }, false, false)
                .map(|id| (id, base))
        };
        // The driver promises no alignment, but nearly always gives enough.
        let (id, mut base) = attempt(len)?;
        if base % align != 0 {
            // SAFETY: nothing has seen the memory.
            unsafe { leave(|entry| entry.id == id) };
            base = attempt(len + align)?.1.next_multiple_of(align);
        }
        Ok(Extent { base, len })
    }
}

impl Entry {
    /// Returns whether the driver has let go of the memory.
    ///
    /// # Safety
    /// No device uses it, and nothing at all if it is the driver's.
    unsafe fn give_back(self) -> bool {
        let attempt = || {
            let scope = self.home.context.enter()?;
            // SAFETY: by the caller's promise, and the context is alive.
            unsafe {
                if self.is_registration {
                    scope.unregister(self.extent.base)
                } else {
                    scope.free_host(self.extent.base)
                }
            }
        };
        // Nobody is there to hear of a failure, and giving up leaks the memory.
        (0..policy::ATTEMPTS).any(|_| {
            self.home
                .context
                .is_alive()
                .is_ok_and(|is_alive| !is_alive || attempt().is_ok())
        })
    }
}

/// # Safety
/// As for [`Entry::give_back`].
unsafe fn leave(is_wanted: impl Fn(&Entry) -> bool) -> bool {
    let left = cuda::unless_exiting(|| {
        let mut ledger = LEDGER.lock();
        let Some(entry) = ledger
            .entries
            .iter_mut()
            .find(|entry| !entry.is_leaving && is_wanted(entry))
        else {
            return true;
        };
        entry.is_leaving = true;
        let entry = *entry;
        drop(ledger);
        // SAFETY: by the caller's promise.
        let has_left = unsafe { entry.give_back() };
        LEDGER.lock().entries.retain(|other| other.id != entry.id);
        has_left
    });
    // Registrations do not reach into a child.
    left.unwrap_or(cuda::is_forked_child())
}

/// Returns whether the memory may be unmapped.
///
/// # Safety
/// No device uses it.
pub unsafe fn unregister(id: usize) -> bool {
    // SAFETY: by the caller's promise.
    unsafe { leave(|entry| entry.id == id) }
}

/// Frees what [`Home::allocate`] gave in this `life`, unless the driver has taken it back.
///
/// # Safety
/// Nothing uses it.
pub unsafe fn free(extent: Extent, life: usize) {
    // SAFETY: by the caller's promise.
    unsafe {
        leave(|entry| {
            !entry.is_registration && entry.home.life == life && entry.extent.overlaps(extent)
        })
    };
}

/// Drops the registrations of a program that released its page-locked memory and unmapped it
/// without waiting for the deleter.
///
/// # Safety
/// `fresh` has just been mapped.
pub unsafe fn forget_stale(fresh: Extent) {
    let is_stale = |entry: &Entry| entry.is_registration && entry.extent.overlaps(fresh);
    wait::while_progressing(|| {
        // SAFETY: that memory was unmapped, so the program is done with it.
        unsafe { leave(is_stale) };
        LEDGER
            .lock()
            .entries
            .iter()
            .filter(|entry| is_stale(entry))
            .count()
    });
}

/// Whether the registration has yet to be undone, and still can be.
pub fn is_registered(id: usize) -> bool {
    cuda::unless_exiting(|| LEDGER.lock().entries.iter().any(|entry| entry.id == id))
        .unwrap_or(false)
}

fn has_entry(is_wanted: impl Fn(&Entry) -> bool) -> bool {
    current().is_some() && !cuda::is_forked_child() && LEDGER.lock().entries.iter().any(is_wanted)
}

/// Whether we have page-locked any part of `extent`.
pub fn has_locked(extent: Extent) -> bool {
    has_entry(|entry| entry.extent.overlaps(extent))
}

/// Whether we have done so only for devices to read.
pub fn is_read_only(extent: Extent) -> bool {
    has_entry(|entry| entry.is_read_only && entry.extent.overlaps(extent))
}
