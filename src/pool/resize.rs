//! Changing a block's size without moving it.

use super::cache::Entered;
use super::central::InPlace;
use super::class::Class;
use super::front::{Pool, find};
use super::hot::NotOwned;
use super::map::{Block, Entry, Owner};
use super::supply::{self, Request};
use crate::error::{Error, error};
use crate::kind::Kind;
use crate::layout::Layout;
use crate::policy;

pub enum Resized {
    InPlace,
    /// The block is as it was, with this size.
    MustMove(usize),
}

/// The kind of the block at `address`, if one starts in its unit.
#[inline]
pub fn kind_of(address: usize) -> Option<Kind> {
    Some(Entry::at(address)?.bin().kind())
}

/// Tries to make the block at `address` a block of this kind and layout.
#[inline]
pub fn resize(kind: Kind, address: usize, layout: Layout, owner: Owner) -> Result<Resized, Error> {
    resize_unlocked(kind, address, layout, owner)
        .map_or_else(|| resize_locked(kind, address, layout, owner), Ok)
}

/// Decides for a plainly valid block that stays in its class, or is part of a slab.
#[inline]
fn resize_unlocked(kind: Kind, address: usize, layout: Layout, owner: Owner) -> Option<Resized> {
    let (cache, entry) = (Entered::own()?, Entry::at(address)?);
    // SAFETY: as for a free from the cache.
    let (slot, bin) = (unsafe { entry.slot(address) }, entry.bin());
    if !slot.can_free(address, owner) || bin.class() == Class::UNCACHED {
        return None;
    }
    let is_alike = bin.kind() == kind && address.is_multiple_of(layout.align());
    if is_alike && policy::stays_in_block(layout.size(), bin.class().size()) {
        cache.resize(bin, Block::new(address, slot), layout.size(), owner);
        return Some(Resized::InPlace);
    }
    bin.class()
        .is_in_slabs()
        .then(|| Resized::MustMove(slot.size()))
}

fn resize_locked(
    kind: Kind,
    address: usize,
    layout: Layout,
    owner: Owner,
) -> Result<Resized, Error> {
    let found = match find(address) {
        Some(found) if found.extent.base == address && found.owner == owner => {
            found.unless_gone()?
        }
        other => {
            let cause = NotOwned(address, other);
            return Err(error!(
                InvalidArgument,
                "cannot reallocate {address:#x}: {cause}"
            ));
        }
    };
    let (pool, supply, old_size) = (Pool::of(kind), supply::of(kind), found.extent.len);
    let shape = supply.usual_shape(layout);
    let attempt = pool.update(|central| {
        let (_, block) = central.find(address)?;
        Some((block, central.resize(block, shape, layout.size(), owner)))
    });
    let is_done = match attempt {
        Some((_, Ok(InPlace::Done))) => true,
        Some((block, Ok(InPlace::Short(_)))) => {
            // A new block is then tried for, which uses what is cached and gives the true error.
            let grown = supply.grow_in_place(
                block,
                shape,
                Request {
                    layout,
                    owner,
                    is_growing: true,
                },
            );
            pool.note_growth();
            grown == Ok(true)
        }
        _ => false,
    };
    Ok(if is_done {
        Resized::InPlace
    } else {
        Resized::MustMove(old_size)
    })
}
