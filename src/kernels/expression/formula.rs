//! A formula as `Pinfold.Vector.Expression.Formula` writes it.

use crate::kernels::element::{Bits, Element};
use crate::kernels::operations::Operation;

/// This header, then room for so many cells, and then for as many codes.
#[repr(C)]
pub struct Header {
    capacity: usize,
    codes: usize,
    _shortest_captured: usize,
}

#[derive(Clone, Copy)]
pub struct Formula<'a> {
    /// In postfix order. Equal codes mean an equal program.
    pub codes: &'a [u32],
    /// What can differ from call to call: the constant or the vector's address for the code at each place.
    pub cells: *const Bits,
}

impl Formula<'_> {
    /// # Safety
    /// Haskell has written a whole formula there, which outlives the result.
    pub unsafe fn at(header: *const Bits) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let Header {
                capacity, codes, ..
            } = header.cast::<Header>().read();
            let cells = header.byte_add(size_of::<Header>());
            let codes = std::slice::from_raw_parts(cells.add(capacity).cast(), codes);
            Self { codes, cells }
        }
    }
}

/// Where values come from that the formula does not compute.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// One of the call's three vectors.
    Argument(usize),
    /// The vector whose address is in this cell.
    Captured(usize),
    /// The value in this cell.
    Constant(usize),
    Zero,
}

pub enum Code {
    Leaf(Source),
    /// What the code at this place gave.
    Again(usize),
    Convert,
    Apply(Operation),
}

/// A code has a tag in its low byte, then four bits for the type of its result, and then a number.
pub fn decode(word: u32, place: usize) -> (Code, Element) {
    let number = word as usize >> 12;
    let code = match word as u8 {
        255 => Code::Leaf(Source::Argument(number)),
        254 => Code::Leaf(Source::Captured(place)),
        253 => Code::Leaf(Source::Constant(place)),
        252 => Code::Again(number),
        251 => Code::Convert,
        tag => {
            assert!(tag <= Operation::Select as u8);
            // SAFETY: it was just checked.
            Code::Apply(unsafe { std::mem::transmute::<u8, Operation>(tag) })
        }
    };
    (code, Element::ALL[word as usize >> 8 & 15])
}
