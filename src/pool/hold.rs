//! Keeps a block from being reused after its owner has freed it.

use super::Pool;
use super::blocks::{Blocks, Found};
use super::slot::{Block, Keeper};
use crate::error::Error;
use crate::kind::Kind;
use crate::sys::checker;

/// The holds on one block.
pub struct Holds {
    block: Block,
    size: usize,
    count: usize,
    /// How many of them end by themselves, when a device is done.
    in_flight: usize,
}

impl Holds {
    /// Whether the program can still use the block, through a handle, if its owner frees it.
    pub fn keeps_in_use(&self) -> bool {
        self.count > self.in_flight
    }
}

/// A claim on a live block. If the block is freed meanwhile, the last claim to go completes that.
pub struct Hold {
    kind: Kind,
    address: usize,
    in_flight: bool,
}

impl Hold {
    /// Claims the live block around `address`, which its owner must not free during this call.
    ///
    /// A request that meets a limit waits a while for freed blocks whose holds are `in_flight`.
    pub fn new(address: usize, in_flight: bool) -> Result<Option<(Hold, Found)>, Error> {
        let Some(pool) = Pool::around(address) else {
            return Ok(None);
        };
        let mut blocks = pool.blocks.lock();
        let Some((found, block)) = blocks.find(address) else {
            return Ok(None);
        };
        blocks.holds.try_reserve(1)?;
        let none = Holds {
            block,
            size: found.extent.len,
            count: 0,
            in_flight: 0,
        };
        let holds = blocks.holds.entry(block.address).or_insert(none);
        holds.count += 1;
        holds.in_flight += usize::from(in_flight);
        block.slot().set_held(true);
        Ok(Some((
            Hold {
                kind: pool.kind,
                address: block.address,
                in_flight,
            },
            found,
        )))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        Pool::of(self.kind).update(|blocks| {
            let holds = blocks
                .holds
                .get_mut(&self.address)
                .expect("a hold is counted");
            holds.count -= 1;
            holds.in_flight -= usize::from(self.in_flight);
            if holds.count > 0 {
                return;
            }
            let block = holds.block;
            blocks.holds.remove(&self.address);
            checker::free_if_empty(&mut blocks.holds);
            if block.slot().is_with(Keeper::HOLDS) {
                blocks.retire_held(block, self.in_flight);
            } else {
                // If it stays set, the block's free comes to `retire_held`.
                block.slot().set_held(self.in_flight);
            }
        });
    }
}

impl Blocks {
    pub fn bytes_freed_in_flight(&self) -> usize {
        let holds = self.holds.values().filter(|holds| !holds.keeps_in_use());
        holds
            .filter(|holds| holds.block.slot().is_with(Keeper::HOLDS))
            .map(|holds| holds.size.max(1))
            .sum()
    }
}
