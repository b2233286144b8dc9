//! Each region is one run of physical memory, checked after it is held in place.

mod join;
mod page;

use super::{Policy, Region, Source};
use crate::error::{Error, Status, error};
use crate::sys::anchor::{self, Anchor};
use crate::sys::figures;
use crate::sys::hugetlb::Reserve;
use crate::sys::memory::{self, Extent};
use page::{Mapping, Supply};

pub struct Contiguous;

impl Source for Contiguous {
    fn policy(&self) -> Policy {
        Policy {
            // The pool asks for just what it needs, since each supply has its own page size.
            shared_region: (0, 0),
            idle_seconds: 5,
            vacates: false,
            release_waits: false,
        }
    }

    fn acquire(&self, len: usize, align: usize) -> Result<Region, Error> {
        match figures::with_mishap(|| acquire_from_any(len, align)) {
            (Err(_), Some(errno)) => Err(error!(
                OutOfMemory,
                "cannot read the kernel's settings for huge pages: {errno}; close a file or raise the limit with `ulimit -n`"
            )),
            (result, _) => result,
        }
    }

    unsafe fn release(&self, region: Region) {
        // Only a fork loses a region, and its addresses may since have become another's.
        if !region.lost {
            drop(Anchor::from_token(region.token));
            // SAFETY: nothing uses the region.
            unsafe { memory::unmap(region.extent) }
        }
    }

    /// The child has a hole here. Fencing it makes a stale pointer fault, where it would otherwise
    /// reach whatever is mapped next.
    fn inherit(&self, part: Extent) -> bool {
        memory::fence(part);
        false
    }
}

/// Tries the smallest page that holds the request, then larger ones, then adjacent reserved ones.
fn acquire_from_any(len: usize, align: usize) -> Result<Region, Error> {
    let single = Supply::all().filter(|supply| len <= supply.page_size());
    let joined = Supply::all()
        .filter(|supply| matches!(supply, Supply::Reserved(_)) && len > supply.page_size());
    let mut refusal = None;
    for supply in single.chain(joined.rev()) {
        match acquire_from(supply, len, align) {
            Ok(region) => return Ok(region),
            Err(error) => refusal.get_or_insert(error),
        };
    }
    let refusal = refusal.unwrap_or_else(|| {
        join::too_large(len, memory::huge_page_size(), "no hugetlb page is free")
    });
    Err(with_advice(refusal, len))
}

fn acquire_from(supply: Supply, len: usize, align: usize) -> Result<Region, Error> {
    let page_size = supply.page_size();
    // Until it is anchored the kernel may move or split a page, and anchoring itself can move it.
    for _ in 0..3 {
        let mapping = match len <= page_size {
            true => supply.take(align)?,
            false => join::adjacent_pages(supply, len, align)?,
        };
        let anchor = hold_in_place(supply, &mapping)?;
        if page::is_one_run(mapping.extent(), page_size)? {
            return Ok(Region {
                revocable: true,
                seam: page_size,
                token: anchor.map_or(0, Anchor::into_token),
                ..Region::mapped(mapping.keep())
            });
        }
    }
    Err(error!(
        OutOfMemory,
        "the kernel kept moving huge pages before they could be held in place; free some memory"
    ))
}

fn hold_in_place(supply: Supply, mapping: &Mapping) -> Result<Option<Anchor>, Error> {
    let Extent { base, len } = mapping.extent();
    // Only a single page can be longer, and it moves whole or not at all.
    let len = len.min(anchor::MAX_LEN);
    match (Anchor::new(Extent { base, len }), supply) {
        // Compaction, swapping and NUMA balancing leave reserved pages alone in any case.
        (Err(_), Supply::Reserved(_)) => Ok(None),
        (anchor, _) => anchor.map(Some),
    }
}

/// Adds the command that reserves a page for the request.
fn with_advice(refusal: Error, len: usize) -> Error {
    // The pool drains its caches only for a shortage, and they may hold the reserved pages.
    let status = match Reserve::all().any(|reserve| reserve.total() > 0) {
        true if refusal.status() != Status::LockLimit => Status::OutOfMemory,
        _ => refusal.status(),
    };
    match Reserve::all().find(|reserve| len <= reserve.page_size) {
        Some(reserve) => {
            let count = reserve.total() + 1;
            Error::new(
                status,
                format_args!(
                    "{refusal}, or reserve hugetlb pages: `echo {count} | sudo tee {reserve}/nr_hugepages`"
                ),
            )
        }
        None => Error::new(status, format_args!("{refusal}")),
    }
}
