//! The integration tests, with a module for each topic.

mod common;
mod duals;
mod files;
mod printing;
mod tour;
mod trees;
