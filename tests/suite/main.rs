//! The integration tests, with a module for each topic.

mod common;
mod duals;
mod tour;
mod trees;
