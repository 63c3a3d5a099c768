//! Linear algebra: each result against the identity that defines it, at sizes that unroll and sizes
//! that go to a library.

mod derivatives;
mod failures;
mod identities;
mod plans;

use dualcast::*;

use crate::common::{device, noise};

const FLOATS: [DType; 4] = [DType::F32, DType::F64, DType::C64, DType::C128];

fn eye(len: usize, dtype: DType) -> Array {
    Array::eye(len, dtype, &device())
}

/// A batch of two well-conditioned matrices, whose rows need swapping.
fn regular(len: usize, dtype: DType) -> Array {
    (noise(1, [2, len, len], dtype) + (2.0 + len as f64).sqrt() * 2.0 * eye(len, dtype)).roll(-2, 1)
}

fn positive(len: usize, dtype: DType) -> Array {
    let root = noise(2, [2, len, len], dtype);
    root.matmul(root.adjoint()) / len.max(1) as f64 + eye(len, dtype)
}
