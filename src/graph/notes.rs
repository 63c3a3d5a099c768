//! What recording notes for an audit on this thread: the user's call behind each operation, and the
//! reads that cut a derivative. Outside an audit nothing is noted.

use std::cell::{Cell, RefCell};

use crate::error::Site;
use crate::scoped::{self, Restore};

thread_local! {
    static SITE: Cell<Option<Site>> = const { Cell::new(None) };
    static READS: RefCell<Vec<Site>> = const { RefCell::new(Vec::new()) };
}

/// Runs `body` under the audit that `site` asked for, and also returns the reads that it made.
pub(crate) fn taking<T>(site: Site, body: impl FnOnce() -> T) -> (T, Vec<Site>) {
    let (_scope, outer) = (scoped::set(&SITE, Some(site)), READS.take());
    let result = body();
    (result, READS.replace(outer))
}

/// The user's innermost call, if an audit is running.
pub(crate) fn site() -> Option<Site> {
    SITE.get()
}

/// Blames what is recorded from now on on `site`, unless that is a call within this crate.
pub(crate) fn enter(site: Site) -> Option<Restore<Option<Site>>> {
    (SITE.get().is_some() && site.is_users()).then(|| scoped::set(&SITE, Some(site)))
}

/// Notes that a differentiated value was copied to the host.
pub(crate) fn read(site: Site) {
    if let Some(outer) = SITE.get() {
        READS.with_borrow_mut(|reads| reads.push(if site.is_users() { site } else { outer }));
    }
}
