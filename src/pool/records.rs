//! Room for handles' records. Each thread keeps a few, since `malloc` would cost more than the block.

use super::cache::Entered;
use crate::error::Error;
use crate::sys::heap;
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

type Room = MaybeUninit<[usize; 8]>;

/// All zero is empty.
pub struct SpareRooms {
    count: Cell<usize>,
    rooms: [Cell<Option<NonNull<Room>>>; 32],
}

impl SpareRooms {
    #[inline(always)]
    fn pop(&self) -> Option<NonNull<Room>> {
        let top = self.count.get().wrapping_sub(1);
        self.rooms.get(top).inspect(|_| self.count.set(top))?.get()
    }

    #[inline(always)]
    fn push(&self, room: NonNull<Room>) -> Option<()> {
        self.rooms.get(self.count.get())?.set(Some(room));
        self.count.update(|count| count + 1);
        Some(())
    }
}

impl Drop for SpareRooms {
    fn drop(&mut self) {
        while let Some(room) = self.pop() {
            // SAFETY: a spare room came from `heap::place`, and holds nothing.
            unsafe { heap::reclaim(room) };
        }
    }
}

/// Room for a `T`. Building one first and moving it here would stall on its own stores.
#[inline(always)]
pub fn room<T>() -> Result<NonNull<T>, Error> {
    const { assert!(size_of::<T>() <= size_of::<Room>() && align_of::<T>() <= align_of::<Room>()) };
    let spare = Entered::own().and_then(|cache| cache.spare_rooms.pop());
    match spare {
        Some(room) => Ok(room.cast()),
        None => Ok(heap::place(Room::uninit())?.cast()),
    }
}

/// # Safety
/// `record` came from [`room`] and holds a `T`, and nothing uses it afterwards.
#[inline(always)]
pub unsafe fn reclaim<T>(record: NonNull<T>) {
    // SAFETY: by the caller's promise. The drop may enter the cache itself, so it comes first.
    unsafe {
        record.drop_in_place();
        if Entered::own()
            .and_then(|cache| cache.spare_rooms.push(record.cast()))
            .is_none()
        {
            heap::reclaim(record.cast::<Room>());
        }
    }
}
