//! The foreign memory that handles wrap, by address. Ranges may overlap.

use super::deleters::{self, Deleter, Job};
use super::{Handle, Header};
use crate::error::Error;
use crate::sys::lock::Lock;
use crate::sys::memory::Extent;
use crate::sys::roster::{Member, Roster};
use intrusive_collections::Bound::{Excluded, Included};
use intrusive_collections::{KeyAdapter, RBTree, RBTreeLink, UnsafeRef, intrusive_adapter};
use std::cell::Cell;
use std::ptr::NonNull;

/// The bits in the size, the base, and the header's address. Among ranges of like size, only
/// those that start shortly before an address can hold it.
type Key = (u32, usize, usize);

struct Node {
    link: RBTreeLink,
    key: Key,
    deleter: Option<Deleter>,
    job: Cell<Option<Box<Job>>>,
}

// SAFETY: the set's lock guards all that changes.
unsafe impl Sync for Node {}

/// A handle's place in the set.
pub struct Listing(Member<Node>);

impl Listing {
    pub fn deleter(&self) -> Option<Deleter> {
        self.0.deleter
    }
}

intrusive_adapter!(Nodes = UnsafeRef<Node>: Node { link => RBTreeLink });

impl KeyAdapter<'_> for Nodes {
    type Key = Key;

    fn get_key(&self, node: &Node) -> Key {
        node.key
    }
}

/// The roster has the nodes, and the tree is an index that a forked child can make again.
struct Wrapped {
    roster: Roster<Node>,
    tree: RBTree<Nodes>,
}

static WRAPPED: Lock<Wrapped> = Lock::new(Wrapped {
    roster: Roster::new(),
    tree: RBTree::new(Nodes::NEW),
});

fn key(header: NonNull<Header>, extent: Extent) -> Key {
    (
        usize::BITS - extent.len.leading_zeros(),
        extent.base,
        header.as_ptr() as usize,
    )
}

/// Lists a range. `note` gets the listing before any lookup can find it.
pub fn add(
    header: NonNull<Header>,
    extent: Extent,
    deleter: Option<Deleter>,
    note: impl FnOnce(Listing),
) -> Result<(), Error> {
    let job = deleter
        .map(|deleter| deleters::start_thread().and_then(|()| Job::new(deleter, extent.base)));
    let job = Cell::new(job.transpose()?);
    let mut wrapped = WRAPPED.lock();
    let node = wrapped.roster.add(Node {
        link: RBTreeLink::new(),
        key: key(header, extent),
        deleter,
        job,
    })?;
    note(Listing(node));
    wrapped.index(node);
    Ok(())
}

/// # Safety
/// The listing is not used afterwards.
#[inline(never)]
pub unsafe fn remove(Listing(node): &Listing) {
    let mut wrapped = WRAPPED.lock();
    wrapped.tree.find_mut(&node.key).remove();
    // SAFETY: by the caller's promise.
    let node = unsafe { wrapped.roster.remove(*node) };
    drop(wrapped);
    node.job.take().into_iter().for_each(Job::queue);
}

impl Wrapped {
    fn index(&mut self, node: Member<Node>) {
        // SAFETY: a node leaves the tree before it leaves the roster.
        self.tree.insert(unsafe { UnsafeRef::from_raw(&*node) });
    }
}

/// # Safety
/// This is a forked child's handler.
pub unsafe fn reset_in_child() {
    // SAFETY: by the caller's promise. The old tree is forgotten before its links are.
    unsafe {
        if WRAPPED.reset_in_child() {
            let mut wrapped = WRAPPED.lock();
            wrapped.roster.mend();
            wrapped.tree.fast_clear();
            for node in wrapped.roster.iter() {
                node.link.force_unlink();
                wrapped.index(node);
            }
        }
    }
}

/// A new count on the largest wrapped range that holds `address`.
pub fn find(address: usize) -> Option<Handle> {
    let wrapped = WRAPPED.lock();
    // SAFETY: we hold the set's lock.
    around(&wrapped.tree, address).find_map(|header| unsafe { revive(header) })
}

/// A new count on every wrapped range that holds `address`.
pub fn all(address: usize) -> Result<Vec<Handle>, Error> {
    let mut handles = Vec::new();
    let wrapped = WRAPPED.lock();
    handles.try_reserve_exact(around(&wrapped.tree, address).count())?;
    // SAFETY: we hold the set's lock.
    handles.extend(around(&wrapped.tree, address).filter_map(|header| unsafe { revive(header) }));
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
