//! What a child process may not touch of its parent's.

use std::{mem, process};

/// A value that, in a fleet, belongs to the process that made it. The fleet's thread may hold one
/// of its locks at the moment of a fork, and would never let go in the child. So there the value
/// can't be reached, and is never dropped.
pub struct ForkGuard<T> {
    value: Option<T>,
    /// `None` outside a fleet.
    owner: Option<u32>,
}

impl<T> ForkGuard<T> {
    pub fn new(value: T, in_fleet: bool) -> Self {
        Self { value: Some(value), owner: in_fleet.then(process::id) }
    }

    pub fn get(&mut self) -> Option<&mut T> {
        let is_own = self.is_own();
        self.value.as_mut().filter(|_| is_own)
    }

    pub fn take(&mut self) -> Option<T> {
        self.get()?;
        self.value.take()
    }

    fn is_own(&self) -> bool {
        self.owner.is_none_or(|owner| owner == process::id())
    }
}

impl<T> Drop for ForkGuard<T> {
    fn drop(&mut self) {
        if !self.is_own() {
            mem::forget(self.value.take());
        }
    }
}
