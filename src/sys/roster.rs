//! A list of records that a forked child can walk, even if the fork caught a thread changing it.
//!
//! A child sees each thread's stores up to some instant. One store links a record in or out, and
//! [`in_order`] keeps the compiler from moving others across it.

use super::heap;
use crate::error::Error;
use std::cell::Cell;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

/// A forked child that sees `store` sees all before it, and one that does not sees none after it.
#[inline(always)]
pub fn in_order(store: impl FnOnce()) {
    compiler_fence(SeqCst);
    store();
    compiler_fence(SeqCst);
}

/// Dropping it leaves its records where they are.
pub struct Roster<T>(Option<Member<T>>);

struct Node<T> {
    value: T,
    next: Cell<Option<Member<T>>>,
    previous: Cell<Option<Member<T>>>,
}

/// A pointer to a record, valid until [`Roster::remove`] and used only under the roster's lock.
pub struct Member<T>(NonNull<Node<T>>);

// SAFETY: the roster's lock guards the record.
unsafe impl<T> Send for Member<T> {}

impl<T> Roster<T> {
    pub const fn new() -> Self {
        Self(None)
    }

    pub fn add(&mut self, value: T) -> Result<Member<T>, Error> {
        let member = Member(heap::place(Node {
            value,
            next: Cell::new(self.0),
            previous: Cell::new(None),
        })?);
        if let Some(next) = self.0 {
            next.node().previous.set(Some(member));
        }
        in_order(|| self.0 = Some(member));
        Ok(member)
    }

    /// # Safety
    /// The record is in this roster, and no copy of `member` is used afterwards.
    pub unsafe fn remove(&mut self, member: Member<T>) -> T {
        let (previous, next) = (member.node().previous.get(), member.node().next.get());
        in_order(|| match previous {
            Some(previous) => previous.node().next.set(next),
            None => self.0 = next,
        });
        if let Some(next) = next {
            next.node().previous.set(previous);
        }
        // SAFETY: by the caller's promise.
        unsafe { heap::reclaim(member.0) }.value
    }

    /// The record that it has just given may be removed.
    pub fn iter(&self) -> impl Iterator<Item = Member<T>> + use<T> {
        std::iter::successors(self.0, |member| member.node().next.get())
    }

    /// Makes a torn roster fit to be changed again.
    pub fn mend(&mut self) {
        let mut previous = None;
        for member in self.iter() {
            member.node().previous.set(previous.replace(member));
        }
    }
}

impl<T> Member<T> {
    #[inline]
    fn node(&self) -> &Node<T> {
        // SAFETY: no pointer is used after its record is removed.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Deref for Member<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.node().value
    }
}

impl<T> Clone for Member<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Member<T> {}
