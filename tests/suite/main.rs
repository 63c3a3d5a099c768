//! The integration tests, with a module for each topic.

mod cases;
mod closures;
mod common;
mod composites;
mod counters;
mod duals;
mod errors;
mod files;
mod foreign;
mod fourier;
mod functions;
mod layouts;
mod limits;
mod linear;
mod matrices;
mod motivating;
mod nvrtc;
mod planning;
mod printing;
mod programs;
mod promotion;
mod surface;
mod toolkit;
mod tour;
mod transforms;
mod trees;
