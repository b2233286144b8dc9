//! Each region is one run of physical memory, checked after it is held in place.

mod join;
mod page;

use super::region::{Region, Source, Traits};
use crate::error::{Error, Status, error};
use crate::policy;
use crate::sys::anchor::{self, Anchor};
use crate::sys::hugetlb::Reserve;
use crate::sys::memory::{self, Extent};
use crate::sys::{figures, heap};
use page::{Mapping, Stock};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static ALLOWS_UNANCHORED: AtomicBool = AtomicBool::new(false);

pub fn allow_unanchored(is_allowed: bool) {
    ALLOWS_UNANCHORED.store(is_allowed, Relaxed);
}

pub struct Contiguous;

impl Source for Contiguous {
    fn traits(&self) -> Traits {
        Traits {
            has_device_writes: true,
            ..Traits::default()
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
        // SAFETY: `acquire_from` placed the anchors, and nothing uses the region.
        unsafe {
            drop(heap::reclaim(NonNull::new_unchecked(
                region.token as *mut Vec<Anchor>,
            )));
            // Only a fork loses a region, and its addresses may since have become another's.
            if !region.lost {
                memory::unmap(region.extent);
            }
        }
    }

    /// The child has a hole here. Fencing it makes a stale pointer fault, where it would otherwise
    /// reach whatever is mapped next.
    fn inherit(&self, part: Extent) -> bool {
        memory::forbid(part);
        false
    }

    fn loss(&self) -> &'static str {
        "it stays with the parent across a fork; free it and allocate another"
    }
}

/// Tries the smallest page that holds the request, then larger ones, then adjacent reserved ones.
fn acquire_from_any(len: usize, align: usize) -> Result<Region, Error> {
    let single = Stock::all().filter(|stock| len <= stock.page_size());
    let joined =
        Stock::all().filter(|stock| matches!(stock, Stock::Reserved(_)) && len > stock.page_size());
    let mut refusal = None;
    for stock in single.chain(joined.rev()) {
        match acquire_from(stock, len, align) {
            Ok(region) => return Ok(region),
            Err(error) => refusal.get_or_insert(error),
        };
    }
    let refusal = refusal.unwrap_or_else(|| {
        join::too_large(len, memory::huge_page_size(), "no hugetlb page is free")
    });
    Err(with_advice(refusal, len))
}

fn acquire_from(stock: Stock, len: usize, align: usize) -> Result<Region, Error> {
    let page_size = stock.page_size();
    // Until it is anchored the kernel may move or split a page, and anchoring itself can move it.
    for _ in 0..policy::ATTEMPTS {
        let mapping = match len <= page_size {
            true => stock.take(align)?,
            false => join::adjacent_pages(stock, len, align)?,
        };
        let anchors = anchor(stock, &mapping)?;
        if page::is_one_run(mapping.extent(), page_size)? {
            return Ok(Region {
                revocable: true,
                seam: page_size,
                token: heap::place(anchors)?.as_ptr() as usize,
                ..Region::mapped(mapping.keep())
            });
        }
    }
    Err(error!(
        OutOfMemory,
        "the kernel kept moving huge pages before they could be held in place; free some memory"
    ))
}

/// Each page has an anchor of its own: joined pages are separate files, which Linux 6.1 refuses in one.
fn anchor(stock: Stock, mapping: &Mapping) -> Result<Vec<Anchor>, Error> {
    let Extent { base, len } = mapping.extent();
    // Only a single page can be longer, and it moves whole or not at all.
    let len = len.min(anchor::MAX_LEN);
    match (Anchor::each(Extent { base, len }, stock.page_size()), stock) {
        (Err(_), Stock::Reserved(_)) if ALLOWS_UNANCHORED.load(Relaxed) => Ok(Vec::new()),
        (Err(error), Stock::Reserved(_)) => Err(Error::new(
            error.status(),
            format_args!(
                "{error}; or accept reserved pages as they are with pinfold_allow_unanchored_hugetlb"
            ),
        )),
        (anchors, _) => anchors,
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
        Some(reserve) if reserve.free() == 0 => {
            let count = reserve.total() + 1;
            let is_unanchorable = matches!(
                refusal.status(),
                Status::LockLimit | Status::PermissionDenied
            );
            let and_allow = if is_unanchorable {
                " and allow unanchored"
            } else {
                ""
            };
            Error::new(
                status,
                format_args!(
                    "{refusal}, or reserve{and_allow} hugetlb pages: `echo {count} | sudo tee {reserve}/nr_hugepages`"
                ),
            )
        }
        _ => Error::new(status, format_args!("{refusal}")),
    }
}
