//! The bounded store of one compiled function's traces.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;

/// This many of the most recently used entries stay, whatever they weigh.
const MIN_ENTRIES: usize = 32;
const MAX_ENTRIES: usize = 1024;
const MAX_BYTES: usize = 256 << 20;

/// Entries whose keys can be compared in full, but hashed only in part.
pub(super) struct Recent<T> {
    /// The most recently used comes last.
    entries: Vec<Entry<T>>,
    evictions: u64,
}

struct Entry<T> {
    value: T,
    hash: u64,
    bytes: usize,
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), evictions: 0 }
    }
}

impl<T> Recent<T> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// The entry that `fits`, which was inserted under `key`. The latest is found without that.
    pub fn get<K: Hash>(
        &mut self,
        key: impl FnOnce() -> K,
        fits: impl Fn(&T) -> bool,
    ) -> Option<&T> {
        if !fits(&self.entries.last()?.value) {
            let hash = FxBuildHasher.hash_one(key());
            let place = self.entries.iter().rposition(|x| x.hash == hash && fits(&x.value))?;
            self.entries[place..].rotate_left(1);
        }
        self.entries.last().map(|entry| &entry.value)
    }

    /// Evicts old entries at random. Evicting the oldest would make every call of a cycle miss, as
    /// soon as that is one entry too long.
    pub fn insert(&mut self, key: impl Hash, value: T, bytes: usize) {
        self.entries.push(Entry { value, hash: FxBuildHasher.hash_one(key), bytes });
        let mut total = self.entries.iter().fold(0, |sum, entry| entry.bytes.saturating_add(sum));
        while self.len() > if total > MAX_BYTES { MIN_ENTRIES } else { MAX_ENTRIES } {
            self.evictions += 1;
            let place =
                FxBuildHasher.hash_one(self.evictions) as usize % (self.len() - MIN_ENTRIES);
            total -= self.entries.remove(place).bytes;
        }
    }
}
