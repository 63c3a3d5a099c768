//! Keeps include/dualcast.h in step with this crate, and this crate with dualcast.

mod generate;
mod methods;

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

/// The C function that does the work of a method, where it is not `dc_` and the method's name.
const COUNTERPARTS: &[(&str, &str)] = &[
    ("Array::new", "dc_array_new"),
    ("Array::to_vec", "dc_read"),
    ("Array::shape", "dc_get_shape"),
    ("Array::size", "dc_get_size"),
    ("Array::dtype", "dc_get_dtype"),
    ("Array::device", "dc_get_device"),
    ("Array::at", "dc_at_get"),
    ("Array::at_along", "dc_at_along_get"),
    ("Array::hfft", "dc_hfft_axes"),
    ("Array::ihfft", "dc_ihfft_axes"),
    ("Array::dct", "dc_dct_axes"),
    ("Array::idct", "dc_idct_axes"),
    ("Array::split_lengths", "dc_split"),
    ("Array::from_device_buffer", "dc_from_dlpack"),
    ("Array::lend", "dc_to_dlpack"),
    ("Array::lend_copy", "dc_to_dlpack_copy"),
    ("Array::concat_iter", "dc_concat"),
    ("Array::stack_iter", "dc_stack"),
    ("Array::lend_to", "dc_to_dlpack"),
    ("Key::new", "dc_key_new"),
    ("Key::split", "dc_key_split"),
    ("Key::split_iter", "dc_key_split"),
    ("Key::fold_in", "dc_key_fold_in"),
];

#[test]
fn every_public_method_of_array_and_key_is_in_the_header() {
    let header = generate::header();
    let methods = methods::public_methods(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../src"));
    for known in COUNTERPARTS.iter().map(|row| row.0).chain(["Array::sum_axes", "Array::powi"]) {
        assert!(methods.iter().any(|method| method == known), "{known} was not found");
    }
    let counterpart = |method: &str| match COUNTERPARTS.iter().find(|row| row.0 == method) {
        Some((_, function)) => (*function).to_owned(),
        None => method.replace("Array::", "dc_").replace("Key::", "dc_random_"),
    };
    let is_missing = |method: &&String| !header.contains(&format!(" {}(", counterpart(method)));
    let missing: Vec<_> = methods.iter().filter(is_missing).collect();
    assert!(missing.is_empty(), "export these, or name their counterparts here: {missing:?}");
}
