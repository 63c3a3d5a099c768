//! The integration tests, with a module for each topic.

mod duals;
