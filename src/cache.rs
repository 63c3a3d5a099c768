//! A bounded cache that threads share.

use std::hash::Hash;

use hashlink::LruCache;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;

/// Drops its least recently used entries once their weights add up to more than a limit.
pub(crate) struct Cache<K, V> {
    limit: usize,
    state: Mutex<State<K, V>>,
}

struct State<K, V> {
    entries: LruCache<K, (V, usize), FxBuildHasher>,
    weight: usize,
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    pub fn new(limit: usize) -> Self {
        let entries = LruCache::with_hasher(usize::MAX, FxBuildHasher);
        Self { limit, state: Mutex::new(State { entries, weight: 0 }) }
    }

    pub fn get(&self, key: &K) -> Option<V> {
        self.state.lock().entries.get(key).map(|(value, _)| value.clone())
    }

    /// An entry that alone outweighs the limit is not kept.
    pub fn insert(&self, key: K, value: V, weight: usize) {
        if weight > self.limit {
            return;
        }
        // Declared first, so that what is evicted drops after the lock is released.
        let mut evicted = Vec::new();
        let mut state = self.state.lock();
        let replaced = state.entries.insert(key, (value, weight));
        state.weight = state.weight + weight - replaced.as_ref().map_or(0, |(_, weight)| *weight);
        while state.weight > self.limit
            && let Some((key, (value, weight))) = state.entries.remove_lru()
        {
            state.weight -= weight;
            evicted.push((key, value));
        }
        drop(state);
    }

    /// The cached value, or a new one of weight 1. `make` runs unlocked, so it may use the cache.
    pub fn get_or_make<E>(&self, key: K, make: impl FnOnce(&K) -> Result<V, E>) -> Result<V, E> {
        if let Some(value) = self.get(&key) {
            return Ok(value);
        }
        let value = make(&key)?;
        self.insert(key, value.clone(), 1);
        Ok(value)
    }

    pub fn clear(&self) {
        let mut state = self.state.lock();
        let evicted: Vec<_> = state.entries.drain().collect();
        state.weight = 0;
        drop(state);
        drop(evicted);
    }
}
