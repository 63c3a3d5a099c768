//! The integration tests, with a module for each topic.

mod common;
mod duals;
mod files;
mod motivating;
mod printing;
mod toolkit;
mod tour;
mod trees;
