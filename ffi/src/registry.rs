//! The table behind handles, and each thread's stack of scopes.
//!
//! A handle is a slot and its generation, so a stale one is an error, not a wild pointer. Dropping
//! an object may run a caller's destructor, which may call back in: so objects are dropped only
//! after the table's lock and the stack's borrow have ended.

use std::any::Any;
use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use dualcast::{Error, Loop, Result};
use parking_lot::Mutex;
use slotmap::{DefaultKey, Key, KeyData, SlotMap};

use crate::element::Value;
use crate::status::error;

#[derive(Clone)]
pub(crate) enum Object {
    Value(Value),
    /// A `Function`, which makes handles itself and so lies above this module.
    Function(Opaque),
    Loop(Loop),
    /// A solver's `Options`, likewise.
    Solver(Opaque),
    /// The result of a call that failed, of whichever type.
    Failed(Error),
}

type Opaque = Arc<dyn Any + Send + Sync>;

impl Object {
    /// The error that this carries, or else that of passing it in the place of `wanted`.
    pub fn given_for(self, wanted: &str) -> Error {
        let given = match self {
            Self::Value(_) => "an array was",
            Self::Function(_) => "a function was",
            Self::Loop(_) => "loop options were",
            Self::Solver(_) => "solver options were",
            Self::Failed(error) => return error,
        };
        error!(Argument, "{given} given for {wanted}")
    }
}

static TABLE: LazyLock<Mutex<SlotMap<DefaultKey, Object>>> = LazyLock::new(Mutex::default);

struct Scope {
    id: u64,
    /// A callback's scope, which its code can neither close nor reach past.
    is_barrier: bool,
    keys: Vec<DefaultKey>,
}

thread_local! {
    static SCOPES: RefCell<Vec<Scope>> = const { RefCell::new(Vec::new()) };
}

fn key(id: u64) -> DefaultKey {
    KeyData::from_ffi(id).into()
}

fn stale(id: u64) -> Error {
    match id {
        0 => error!(Argument, "a handle is null"),
        _ => error!(Argument, "a handle was freed, or its scope has closed"),
    }
}

/// A new handle that belongs to no scope.
pub(crate) fn insert_unscoped(object: Object) -> u64 {
    TABLE.lock().insert(object).data().as_ffi()
}

/// A new handle that belongs to this thread's innermost scope, if it has one.
pub(crate) fn insert(object: Object) -> u64 {
    let id = insert_unscoped(object);
    // A thread that is ending has no scopes.
    let _ = SCOPES.try_with(|scopes| {
        let mut scopes = scopes.borrow_mut();
        let Some(Scope { keys, .. }) = scopes.last_mut() else { return };
        // Forgetting freed handles before growing keeps a long loop in one scope bounded.
        if keys.len() == keys.capacity() {
            let table = TABLE.lock();
            keys.retain(|&key| table.contains_key(key));
            keys.reserve(keys.len());
        }
        keys.push(key(id));
    });
    id
}

pub(crate) fn get(id: u64) -> Result<Object> {
    TABLE.lock().get(key(id)).cloned().ok_or_else(|| stale(id))
}

pub(crate) fn replace(id: u64, mut object: Object) -> Result<()> {
    let found = TABLE.lock().get_mut(key(id)).map(|slot| std::mem::swap(slot, &mut object));
    found.ok_or_else(|| stale(id))
}

pub(crate) fn remove(id: u64) -> Result<()> {
    let object = TABLE.lock().remove(key(id));
    object.map(drop).ok_or_else(|| stale(id))
}

pub(crate) fn len() -> usize {
    TABLE.lock().len()
}

pub(crate) fn open(is_barrier: bool) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let id = NEXT.fetch_add(1, Ordering::Relaxed);
    let scope = Scope { id, is_barrier, keys: Vec::new() };
    let _ = SCOPES.try_with(|scopes| scopes.borrow_mut().push(scope));
    id
}

/// Closes a scope that was opened with the same `is_barrier`, and those within it.
pub(crate) fn close(id: u64, is_barrier: bool) -> Result<()> {
    let closed = SCOPES.try_with(|scopes| {
        let mut scopes = scopes.borrow_mut();
        let place = scopes.iter().rposition(|scope| scope.id == id || scope.is_barrier)?;
        let is_found = scopes[place].id == id && scopes[place].is_barrier == is_barrier;
        is_found.then(|| scopes.split_off(place))
    });
    let closed = closed.ok().flatten().ok_or_else(|| {
        error!(
            Argument,
            "the scope is closed, or was opened on another thread or outside this callback"
        )
    })?;
    let mut table = TABLE.lock();
    let keys = closed.into_iter().flat_map(|scope| scope.keys);
    let objects: Vec<Object> = keys.filter_map(|key| table.remove(key)).collect();
    drop(table);
    drop(objects);
    Ok(())
}

/// Runs a callback in a scope of its own.
pub(crate) fn scoped<T>(body: impl FnOnce() -> T) -> T {
    struct Open(u64);

    impl Drop for Open {
        fn drop(&mut self) {
            // This fails only on a thread that is ending, where nothing was opened.
            let _ = close(self.0, true);
        }
    }

    let _open = Open(open(true));
    body()
}
