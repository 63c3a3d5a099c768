//! Keeps include/dualcast.h in step with this crate, and this crate with dualcast.

mod generate;

use std::path::Path;
use std::{env, fs};

#[test]
fn the_committed_header_is_the_generated_one() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("include/dualcast.h");
    let generated = generate::header();
    if env::var_os("UPDATE_HEADER").is_some() {
        fs::write(&path, &generated).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == generated,
        "the header is stale: run UPDATE_HEADER=1 cargo test -p dualcast-ffi --test header"
    );
}
