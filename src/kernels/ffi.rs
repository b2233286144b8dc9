//! The entry points that Haskell calls. They are no part of the C interface.

use super::element::{Bits, Element};
use super::expression::{Fault, Formula, Goal, evaluate};
use super::kernel::Kernel;
use super::operations::Operation;
use super::overlap::{self, Elements};
use super::sum::{self, Partial};
use fearless_simd::Level;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// Each is a [`Kernel`] or null. A `OnceLock` could be caught half-way by a fork.
static KERNELS: [[AtomicPtr<()>; Element::ALL.len()]; Operation::COUNT] =
    [const { [const { AtomicPtr::new(std::ptr::null_mut()) }; _] }; _];

/// A kernel as Haskell names it: an operation in the low byte, an element in the next, and then a
/// bit that says that the second input is the call's factor.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Choice(pub usize);

impl Choice {
    fn operation(self) -> Operation {
        // SAFETY: Haskell has the same list.
        unsafe { std::mem::transmute(self.0 as u8) }
    }

    fn element(self) -> Element {
        // SAFETY: as above.
        unsafe { std::mem::transmute(u32::from((self.0 >> 8) as u8)) }
    }

    /// The detail that `map` takes.
    fn constants(self) -> usize {
        self.0 >> 16 << 1
    }

    #[inline(always)]
    fn kernel(self) -> Kernel {
        let slot = &KERNELS[self.operation() as usize][self.element() as usize];
        // SAFETY: the slot holds a kernel or null.
        unsafe { std::mem::transmute::<*mut (), Option<Kernel>>(slot.load(Relaxed)) }
            .unwrap_or_else(|| self.first_use(slot))
    }

    #[cold]
    fn first_use(self, slot: &AtomicPtr<()>) -> Kernel {
        let kernel = self.operation().kernel(self.element(), Level::new());
        let kernel = kernel.expect("Haskell's types allow only operations that the element has");
        slot.store(kernel as *mut (), Relaxed);
        kernel
    }
}

/// Runs a kernel whose output overlaps no input, and gives true.
///
/// # Safety
/// Each pointer is valid for `count` elements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_hs_kernel(
    out: *mut u8,
    x: *const u8,
    y: *const u8,
    z: *const u8,
    count: usize,
    choice: Choice,
    factor: Bits,
) -> Bits {
    let y = if choice.constants() == 0 {
        y
    } else {
        (&raw const factor).cast()
    };
    // SAFETY: the caller's promise.
    unsafe { choice.kernel()(out, x, y, z, count, choice.constants()) };
    1
}

/// Runs a kernel whose output may overlap its inputs in any way. Gives false, having written
/// nothing, when that needed memory and there was none.
///
/// # Safety
/// Each pointer is valid for `count` elements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_hs_kernel_in_place(
    out: *mut u8,
    x: *const u8,
    y: *const u8,
    z: *const u8,
    count: usize,
    choice: Choice,
    factor: Bits,
) -> Bits {
    let width = choice.element().bytes();
    let elements = |start| Elements { start, width };
    let lag = |input| overlap::lag(elements(out), elements(input), count);
    // SAFETY: the caller's promise; `overlap::run` leaves only the overlaps that `map` can take.
    Bits::from(unsafe {
        overlap::run(
            elements(out),
            count,
            lag(x).max(lag(y)).max(lag(z)),
            |range, to| {
                let [x, y, z] = [x, y, z].map(|input| input.add(range.start * width));
                pinfold_hs_kernel(to, x, y, z, range.len(), choice, factor);
            },
        )
    })
}

/// Gives the `Sum` or `Dot` of the first two inputs.
///
/// # Safety
/// Each is valid for `count` elements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_hs_kernel_total(
    _out: *mut u8,
    x: *const u8,
    y: *const u8,
    z: *const u8,
    count: usize,
    choice: Choice,
    _factor: Bits,
) -> Bits {
    let mut partial = Partial::fresh();
    // SAFETY: the caller's promise.
    unsafe {
        choice.kernel()(
            partial.as_mut_ptr().cast(),
            x,
            y,
            z,
            count,
            sum::detail(0, true),
        )
    }
}

/// Gives a [`Fault`] or 0. If the goal is a total, that is stored at `out`.
///
/// # Safety
/// As [`evaluate`] and [`Formula::at`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_hs_evaluate(
    formula: *const Bits,
    out: *mut u8,
    x: *const u8,
    y: *const u8,
    z: *const u8,
    count: usize,
    goal: Goal,
) -> usize {
    // SAFETY: the caller's promise.
    unsafe {
        let result: Result<Bits, Fault> =
            evaluate(Formula::at(formula), goal, [x, y, z], out, count);
        if let (Ok(total), false) = (result, goal.writes()) {
            out.cast::<Bits>().write(total);
        }
        result.err().map_or(0, |fault| fault as usize)
    }
}
