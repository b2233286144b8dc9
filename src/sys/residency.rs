//! Which of our pages are in memory.

use super::memory::{self, Extent};

#[derive(Clone, Copy, Default)]
pub struct Residency {
    pub resident: usize,
    /// The bytes that would be resident if each huge page's range were all or nothing.
    pub if_huge: usize,
}

/// Counts the resident bytes of whole pages. Any that the kernel cannot tell of count as absent.
pub fn of(extent: Extent) -> Residency {
    let (page, huge) = (memory::page_size(), memory::huge_page_size());
    let mut flags = [0u8; 2048];
    let (mut found, mut last_touched) = (Residency::default(), None);
    // An emulator with larger pages than its host's still writes a flag for each 4 KiB.
    for piece in extent.pieces(flags.len() * 4096) {
        // SAFETY: there is a flag for each page of the piece.
        if unsafe { libc::mincore(piece.as_ptr(), piece.len, flags.as_mut_ptr()) } != 0 {
            continue;
        }
        let mut flags = &flags[..piece.len / page];
        for range in piece.widened_to(huge).pieces(huge) {
            let (own, rest) = flags.split_at(range.intersection(piece).len / page);
            let count: usize = own.iter().map(|&flag| usize::from(flag & 1)).sum();
            found.resident += count * page;
            if count > 0 && last_touched.replace(range) != Some(range) {
                found.if_huge += huge;
            }
            flags = rest;
        }
    }
    found
}

/// Judges by a few pages at the middle, which is all that a program could afford on each reuse.
pub fn is_mostly_resident(extent: Extent) -> bool {
    let page = memory::page_size();
    let sample = extent.intersection(Extent {
        base: (extent.base + extent.len / 2) / page * page,
        len: crate::policy::PAGES_SAMPLED * page,
    });
    of(sample).resident >= sample.len / 2
}
