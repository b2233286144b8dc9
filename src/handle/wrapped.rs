//! The foreign memory that handles wrap, by address. Ranges may overlap.

use super::deleters::{self, Deleter};
use super::{Handle, Header};
use crate::error::Error;
use crate::sys::heap;
use crate::sys::lock::Lock;
use crate::sys::memory::Extent;
use intrusive_collections::Bound::{Excluded, Included};
use intrusive_collections::{KeyAdapter, RBTree, RBTreeLink, intrusive_adapter};
use std::ptr::NonNull;

/// The bits in the size, the base, and the header's address. Among ranges of like size, only
/// those that start shortly before an address can hold it.
type Key = (u32, usize, usize);

/// The tree links nodes that we allocate: a `BTreeSet` would abort if it could not get one.
pub struct Node {
    link: RBTreeLink,
    key: Key,
}

intrusive_adapter!(pub Nodes = Box<Node>: Node { link => RBTreeLink });

impl KeyAdapter<'_> for Nodes {
    type Key = Key;

    fn get_key(&self, node: &Node) -> Key {
        node.key
    }
}

pub static WRAPPED: Lock<RBTree<Nodes>> = Lock::new(RBTree::new(Nodes::NEW));

fn key(header: NonNull<Header>, extent: Extent) -> Key {
    (
        usize::BITS - extent.len.leading_zeros(),
        extent.base,
        header.as_ptr() as usize,
    )
}

pub fn add(handle: &Handle, has_deleter: bool) -> Result<(), Error> {
    let node = heap::boxed(Node {
        link: RBTreeLink::new(),
        key: key(handle.0, handle.extent()),
    })?;
    if has_deleter {
        deleters::expect_one()?;
    }
    WRAPPED.lock().insert(node);
    Ok(())
}

#[inline(never)]
pub fn remove(header: NonNull<Header>, extent: Extent, deleter: Option<Deleter>) {
    WRAPPED.lock().find_mut(&key(header, extent)).remove();
    if let Some(deleter) = deleter {
        deleters::queue(deleter, extent.base);
    }
}

/// A new count on the largest wrapped range that holds `address`.
pub fn find(address: usize) -> Option<Handle> {
    let wrapped = WRAPPED.lock();
    // SAFETY: we hold the set's lock.
    around(&wrapped, address).find_map(|header| unsafe { revive(header) })
}

/// A new count on every wrapped range that holds `address`.
pub fn all(address: usize) -> Result<Vec<Handle>, Error> {
    let mut handles = Vec::new();
    let wrapped = WRAPPED.lock();
    handles.try_reserve_exact(around(&wrapped, address).count())?;
    // SAFETY: we hold the set's lock.
    handles.extend(around(&wrapped, address).filter_map(|header| unsafe { revive(header) }));
    Ok(handles)
}

/// The ranges that hold `address`, the largest first.
fn around(wrapped: &RBTree<Nodes>, address: usize) -> impl Iterator<Item = NonNull<Header>> {
    let smaller = |&bits: &u32| Some(wrapped.upper_bound(Excluded(&(bits, 0, 0))).get()?.key.0);
    std::iter::successors(wrapped.back().get().map(|node| node.key.0), smaller)
        .flat_map(move |bits| {
            wrapped
                .range(
                    Included(&(bits, address.saturating_sub(1 << bits), 0)),
                    Included(&(bits, address, usize::MAX)),
                )
                .rev()
        })
        .filter_map(move |node| {
            let (_, base, header) = node.key;
            let header = NonNull::new(header as *mut Header)?;
            // SAFETY: a record leaves the set before it is freed.
            (address - base < unsafe { header.as_ref() }.size.max(1)).then_some(header)
        })
}

/// A new count, unless the last one has just gone.
///
/// # Safety
/// The record is in the set, whose lock the caller holds.
unsafe fn revive(header: NonNull<Header>) -> Option<Handle> {
    // SAFETY: by the caller's promise.
    let count = &unsafe { header.as_ref() }.count;
    count.retain_unless_spent().then(|| Handle(header))
}
