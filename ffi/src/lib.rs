//! The C library. Its conventions are at the top of include/dualcast.h.
//!
//! Each module with exported items is a section of that header, and its docs are the header's.
//! tests/header generates it.
//!
//! # Safety
//!
//! Handles are checked, so only pointers make a function `unsafe`. All such functions share one
//! contract, *the pointer rule*: a pointer that is not null is valid for the call, for as many
//! items as its count says or else for one, and a string ends in NUL.

#![expect(non_camel_case_types, reason = "types have their C names")]

mod argument;
mod arrange;
mod array;
mod at;
mod contract;
mod conv;
mod create;
mod device;
mod dlpack;
mod dual;
mod element;
mod elementwise;
mod fft;
mod files;
mod function;
mod handle;
mod index;
mod linalg;
mod loops;
mod optim;
mod order;
mod random;
mod ranks;
mod reduce;
mod registry;
mod sampling;
mod solver_options;
mod solvers;
mod spectral;
mod status;
mod transform;
mod truth;
mod view;
