//! Calls of cuBLAS, cuFFT, cuSOLVER and cuDNN, each of which is loaded at first need.
//!
//! Everything here needs the context to be current and the submission lock to be held.

pub(super) mod blas;
pub(super) mod dnn;
pub(crate) mod fft;
pub(super) mod routines;
mod solver;
pub(super) mod triangle;

use std::sync::OnceLock;

use self::blas::Blas;
use self::dnn::Dnn;
use self::fft::Plans;
use self::solver::Solver;
use crate::backend::cuda::load::context::Context;
use crate::backend::cuda::load::library::{Status, Toolkits};
use crate::dtype::DType;
use crate::error::{Result, ensure};

/// The libraries of one card.
pub(crate) struct Libraries {
    pub toolkits: Toolkits,
    pub plans: Plans,
    blas: OnceLock<Blas>,
    solver: OnceLock<Solver>,
    dnn: OnceLock<Option<Dnn>>,
}

impl Libraries {
    pub fn new(context: &'static Context, toolkits: Toolkits) -> Self {
        let (blas, solver, dnn) = Default::default();
        Self { toolkits, plans: Plans::new(context, toolkits), blas, solver, dnn }
    }

    fn blas(&self) -> Result<&Blas> {
        loaded(&self.blas, || Blas::load(self.toolkits))
    }

    fn solver(&self) -> Result<&Solver> {
        loaded(&self.solver, || Solver::load(self.toolkits))
    }

    /// Convolutions can do without it.
    pub fn dnn(&self) -> Option<&Dnn> {
        self.dnn.get_or_init(|| Dnn::load(self.toolkits).ok()).as_ref()
    }
}

/// A failure is not kept, since it may be for lack of memory.
fn loaded<T>(cell: &OnceLock<T>, load: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(library) => Ok(library),
        None => load().map(|library| cell.get_or_init(|| library)),
    }
}

/// For a library whose status for a failed allocation is `no_memory`.
fn check(name: &str, no_memory: Status, status: Status) -> Result<()> {
    ensure!(status != no_memory, OutOfMemory, "out of memory in {name}");
    ensure!(status == 0, Backend, "{name} failed with status {status}");
    Ok(())
}

/// The letters of LAPACK's names, in the order of [`float_number`].
const LETTERS: [&str; 4] = ["S", "D", "C", "Z"];

fn float_number(dtype: DType) -> usize {
    2 * usize::from(dtype.is_complex()) + usize::from(dtype.real() != DType::F32)
}

/// Its `cudaDataType`.
fn data_type(dtype: DType) -> i32 {
    [0, 1, 4, 5][float_number(dtype)]
}

/// Zero or one, in any of the four float types: a real one is the start of a complex one.
#[repr(C, align(16))]
pub(crate) struct Factor([u8; 16]);

impl Factor {
    fn new(value: i8, dtype: DType) -> Self {
        Self(match dtype.real() {
            DType::F32 => bytemuck::cast([f32::from(value), 0.0, 0.0, 0.0]),
            _ => bytemuck::cast([f64::from(value), 0.0]),
        })
    }
}
