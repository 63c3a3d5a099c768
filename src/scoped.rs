//! Sets a thread-local for the length of a scope.

use std::cell::Cell;
use std::thread::LocalKey;

/// Puts the earlier value back when it is dropped, even by a panic.
#[must_use]
pub(crate) struct Restore<T: Copy + 'static>(&'static LocalKey<Cell<T>>, T);

impl<T: Copy> Drop for Restore<T> {
    fn drop(&mut self) {
        self.0.set(self.1);
    }
}

pub(crate) fn set<T: Copy>(key: &'static LocalKey<Cell<T>>, value: T) -> Restore<T> {
    Restore(key, key.replace(value))
}
