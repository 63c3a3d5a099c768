//! Convolution, pooling, layers, the training recipe and other people's files.

mod files;
mod layers;
mod precision;
mod recipe;
mod sliding;

use dualcast::Array;

#[track_caller]
fn assert_reference(name: &str, found: &Array) {
    crate::checks::assert_listed(include_str!("networks/reference.txt"), name, found);
}
