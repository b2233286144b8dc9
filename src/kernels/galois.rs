//! GF(256) as RAID-6 has it, with the polynomial 0x11D.

/// The element times 1, 2, 4 and so on.
#[inline(always)]
pub fn multiples(element: u8) -> [u8; 8] {
    let mut multiples = [element; 8];
    for bit in 1..8 {
        let half = multiples[bit - 1];
        multiples[bit] = half << 1 ^ if half >= 0x80 { 0x1D } else { 0 };
    }
    multiples
}

/// The product with the element that has these [`multiples`].
#[inline(always)]
pub fn product(element: u8, multiples: [u8; 8]) -> u8 {
    let mut product = 0;
    for (bit, multiple) in multiples.into_iter().enumerate() {
        product ^= if element >> bit & 1 == 1 { multiple } else { 0 };
    }
    product
}
