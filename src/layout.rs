//! A size and an alignment that have been checked.

use crate::error::{Error, error};

/// The largest alignment: 1 GiB.
pub const MAX_ALIGN: usize = 1 << 30;
/// The largest size: 64 TiB, half of x86-64's address space.
pub const MAX_SIZE: usize = 1 << 46;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    size: usize,
    align: usize,
}

impl Layout {
    #[inline]
    pub fn new(size: usize, align: usize) -> Result<Self, Error> {
        if size <= MAX_SIZE && align <= MAX_ALIGN && align.is_power_of_two() {
            Ok(Self { size, align })
        } else {
            Err(refusal(size, align))
        }
    }

    #[inline]
    pub fn size(self) -> usize {
        self.size
    }

    #[inline]
    pub fn align(self) -> usize {
        self.align
    }
}

/// The bytes in `count` elements of `each` bytes.
#[inline]
pub fn array_size(count: usize, each: usize) -> Result<usize, Error> {
    match count.checked_mul(each) {
        _ if (count as isize) < 0 => Err(error!(
            InvalidSize,
            "length {} is negative, or has overflowed", count as isize
        )),
        Some(size) => Layout::new(size, 1).map(Layout::size),
        None => Err(error!(
            InvalidSize,
            "the size of {count} elements of {each} bytes overflows"
        )),
    }
}

/// Numbers print as signed: a huge one is nearly always a negative one that was converted.
#[cold]
fn refusal(size: usize, align: usize) -> Error {
    let (signed_size, signed_align) = (size as isize, align as isize);
    if signed_size < 0 {
        error!(
            InvalidSize,
            "size {signed_size} is negative, or has overflowed ({size} unsigned)"
        )
    } else if size > MAX_SIZE {
        error!(
            InvalidSize,
            "size {size} is too large: the largest is {MAX_SIZE} bytes (64 TiB)"
        )
    } else if signed_align < 0 || !align.is_power_of_two() {
        error!(
            InvalidAlignment,
            "alignment {signed_align} is not a power of two"
        )
    } else {
        error!(
            InvalidAlignment,
            "alignment {align} is too large: the largest is {MAX_ALIGN} (1 GiB)"
        )
    }
}
