//! Makes a forward loop right for arguments that overlap in any way.

use std::ops::Range;

/// The fewest elements that are worth a call and a copy.
const MIN_PIECE: usize = 4 << 10;

/// Elements of some size in memory.
#[derive(Clone, Copy)]
pub struct Elements {
    pub start: *const u8,
    pub width: usize,
}

/// By how many of `count` elements the writing of `out` must trail the reading of `input`.
#[inline(always)]
pub fn lag(out: Elements, input: Elements, count: usize) -> usize {
    let behind = out.start.addr().wrapping_sub(input.start.addr());
    let runs_into_out = behind < count * input.width;
    if input.width == out.width {
        if runs_into_out {
            behind.div_ceil(out.width)
        } else {
            0
        }
    } else if runs_into_out || behind.wrapping_neg() < count * out.width {
        count
    } else {
        0
    }
}

/// Has `compute` write a range of the result to an address, as if it read every input before it wrote.
/// Gives false, having written nothing, when there is no memory for staging.
///
/// # Safety
/// `out` is writable for `count` elements, and `lag` is the largest [`lag`] of the inputs.
#[inline(always)]
pub unsafe fn run(
    out: Elements,
    count: usize,
    lag: usize,
    mut compute: impl FnMut(Range<usize>, *mut u8),
) -> bool {
    if lag == 0 {
        compute(0..count, out.start.cast_mut());
        return true;
    }
    // SAFETY: the caller's promise.
    unsafe { run_staged(out, count, lag, &mut compute) }
}

/// Holds each piece of the result back until the next has been computed. A piece is at least as
/// long as the lag, so what is then written lies behind every read still to come.
#[cold]
#[inline(never)]
unsafe fn run_staged(
    out: Elements,
    count: usize,
    lag: usize,
    compute: &mut dyn FnMut(Range<usize>, *mut u8),
) -> bool {
    let piece = lag.max(MIN_PIECE);
    let mut staging = Vec::<u8>::new();
    if staging
        .try_reserve_exact(count.min(2 * piece) * out.width)
        .is_err()
    {
        return false;
    }
    let staging = staging.as_mut_ptr();
    let stage = |range: &Range<usize>| staging.wrapping_add(range.start % (2 * piece) * out.width);
    let write_back = |held: Option<Range<usize>>| {
        let Some(range) = held else { return };
        // SAFETY: `compute` filled this stage, and the piece lies within the output.
        unsafe {
            let to = out.start.cast_mut().add(range.start * out.width);
            stage(&range).copy_to_nonoverlapping(to, range.len() * out.width)
        }
    };
    let mut held = None;
    for start in (0..count).step_by(piece) {
        let range = start..count.min(start + piece);
        compute(range.clone(), stage(&range));
        write_back(held.replace(range));
    }
    write_back(held);
    true
}
