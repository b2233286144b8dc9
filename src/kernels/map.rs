//! The loop behind every kernel that writes a vector.

use super::element::Bits;
use super::kernel::{Call, LINE};
use std::mem::MaybeUninit;

/// Sets each element of `out` to `rule` of the inputs' elements at its index, `LANES` at a time.
/// Loads that `rule` ignores are compiled away. Bit `i` of the call's detail says that input `i` is
/// one element, which stands for all.
///
/// # Safety
/// Each pointer is valid for `count` elements. No alignment is needed. An input that overlaps `out`
/// has elements of the same size, and starts at or after it.
#[inline(always)]
pub unsafe fn map<X: Copy, O: Copy + Default, const LANES: usize>(
    call: Call,
    rule: impl Fn(X, X, X) -> O,
) -> Bits {
    let (out, count) = (call.out.cast::<O>(), call.count);
    // An index is masked before use, so one loop serves both vectors and constants.
    let masks: [usize; 3] = std::array::from_fn(|i| (call.detail >> i & 1).wrapping_sub(1));
    let mut inputs = call.inputs.map(<*const u8>::cast::<X>);
    // SAFETY: every line and element below ends at or before `count`.
    unsafe {
        // A closure would not be compiled for the instruction set.
        macro_rules! element {
            ($start:expr, $lane:expr) => {{
                let [x, y, z] = inputs;
                rule(
                    x.add($start & masks[0]).add($lane).read_unaligned(),
                    y.add($start & masks[1]).add($lane).read_unaligned(),
                    z.add($start & masks[2]).add($lane).read_unaligned(),
                )
            }};
        }
        macro_rules! line {
            ($start:expr, $offset:expr) => {{
                let mut line = [O::default(); LANES];
                for (lane, result) in line.iter_mut().enumerate() {
                    *result = element!($start, $offset + lane);
                }
                line
            }};
        }
        macro_rules! store {
            ($start:expr, $line:expr) => {
                for (lane, result) in $line.into_iter().enumerate() {
                    out.add($start).add(lane).write_unaligned(result);
                }
            };
        }

        let Some(last) = count.checked_sub(LANES) else {
            for at in 0..count {
                // This keeps the compiler from vectorising a loop that is too short for it.
                std::arch::asm!("", options(nomem, nostack, preserves_flags));
                out.add(at).write_unaligned(element!(at, 0));
            }
            return 0;
        };
        let mut constants = [const { Aligned(MaybeUninit::<[[X; LANES]; ROUND]>::uninit()) }; 3];
        for i in 0..3 {
            if masks[i] == 0 {
                let lines = constants[i]
                    .0
                    .write([[inputs[i].read_unaligned(); LANES]; ROUND]);
                inputs[i] = lines.as_ptr().cast();
            }
        }
        // The last line overlaps the one before. It is computed first and stored last, so that in
        // place no element goes through the rule twice.
        let tail = line!(last, 0);
        let mut at = 0;
        if count >= ALIGNED_FROM / size_of::<O>() {
            while out.add(at).addr() % LINE >= size_of::<O>() {
                std::arch::asm!("", options(nomem, nostack, preserves_flags));
                out.add(at).write_unaligned(element!(at, 0));
                at += 1;
            }
        }
        // At one line a round, the loop's own instructions would set the pace.
        while at + (ROUND - 1) * LANES < last {
            for line in 0..ROUND {
                store!(at + line * LANES, line!(at, line * LANES));
            }
            at += ROUND * LANES;
        }
        while at < last {
            store!(at, line!(at, 0));
            at += LANES;
        }
        store!(last, tail);
    }
    0
}

const ROUND: usize = 2;

/// From so many bytes, stores that do not straddle two lines repay the elements it takes to get there.
const ALIGNED_FROM: usize = 8192;

#[repr(align(64))]
struct Aligned<T>(T);
