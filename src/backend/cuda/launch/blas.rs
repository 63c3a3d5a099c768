//! Matrix products and triangular solves by cuBLAS.

use std::ffi::c_void;
use std::ptr::null_mut;

use cudarc::cublas::sys::{self, cublasOperation_t as Operation, cublasStatus_t as Status};
use parking_lot::Mutex;

use super::gpu::Gpu;
use super::kernel::Place;
use crate::backend::cuda::load::context::{Handle, missing_library};
use crate::dtype::DType;
use crate::error::{Result, error};
use crate::graph::Precision;
use crate::plan::{Matmul, Matrices};

/// cuBLAS on one card, loaded at first need.
#[derive(Default)]
pub(crate) struct Blas(Mutex<Option<Handle<sys::cublasHandle_t>>>);

impl Blas {
    /// The context must be current.
    pub fn handle(&self) -> Result<Handle<sys::cublasHandle_t>> {
        let mut slot = self.0.lock();
        if let Some(handle) = *slot {
            return Ok(handle);
        }
        let mut handle = null_mut();
        // SAFETY: no function is called unless the library is there and has the newest that is
        // needed, which is only looked up here. The pointer is to a local.
        unsafe {
            if !sys::is_culib_present() || sys::culib().get::<fn()>(b"cublasGemmEx_64").is_err() {
                return Err(missing_library("cuBLAS", "cublas", "nvidia-cublas"));
            }
            check(sys::cublasCreate_v2(&mut handle))?;
        }
        Ok(*slot.insert(Handle(handle)))
    }
}

fn check(status: Status) -> Result<()> {
    match status {
        Status::CUBLAS_STATUS_SUCCESS => Ok(()),
        Status::CUBLAS_STATUS_ALLOC_FAILED => Err(error!(OutOfMemory, "out of memory in cuBLAS")),
        _ => Err(error!(Backend, "cuBLAS failed: {status:?}")),
    }
}

pub(crate) struct Product {
    pub handle: Handle<sys::cublasHandle_t>,
    pub step: Matmul,
}

impl Product {
    /// Room for partial products along k, up to the 32 MiB that NVIDIA recommends. The size steers
    /// cuBLAS's choice of algorithm, so it depends on the step alone.
    pub fn scratch_bytes(&self) -> usize {
        let Matmul { dtype, batch, m, n, k, .. } = self.step;
        (batch * m * n * dtype.size()).saturating_mul(k.div_ceil(16)).clamp(64 << 10, 32 << 20)
    }

    /// # Safety
    /// The context is current, the submission lock is held, and `place` has the step's memory.
    pub unsafe fn submit(&self, place: &Place<'_>) -> Result<()> {
        use sys::cublasComputeType_t::{
            CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F_FAST_16BF, CUBLAS_COMPUTE_32F_FAST_TF32,
            CUBLAS_COMPUTE_64F,
        };
        use sys::cudaDataType::{CUDA_C_32F, CUDA_C_64F, CUDA_R_32F, CUDA_R_64F};

        let Matmul { dtype, precision, batch, m, n, k, left, right, output, accumulate } =
            self.step;
        let single = match precision {
            Precision::Full => CUBLAS_COMPUTE_32F,
            Precision::Tf32 => CUBLAS_COMPUTE_32F_FAST_TF32,
            Precision::Bf16 => CUBLAS_COMPUTE_32F_FAST_16BF,
        };
        let (element, compute) = match dtype {
            DType::F32 => (CUDA_R_32F, single),
            DType::F64 => (CUDA_R_64F, CUBLAS_COMPUTE_64F),
            DType::C64 => (CUDA_C_32F, single),
            DType::C128 => (CUDA_C_64F, CUBLAS_COMPUTE_64F),
            DType::I64 | DType::Bool => return Err(error!(Type, "cuBLAS cannot multiply {dtype}")),
        };
        let (alpha, beta) = (Factor::new(true, dtype), Factor::new(accumulate, dtype));
        let (alpha, beta) = ((&raw const alpha).cast(), (&raw const beta).cast());
        // cuBLAS is column-major, so it is asked for outputᵀ = rightᵀ · leftᵀ.
        let operand = |matrices: Matrices, columns: usize| {
            let address = place.frame.address(matrices.slot) + matrices.offset * dtype.size();
            let (operation, leading) = match matrices {
                Matrices { column_stride: 1, row_stride, .. } if row_stride >= columns => {
                    (Operation::CUBLAS_OP_N, row_stride)
                }
                _ => (Operation::CUBLAS_OP_T, matrices.column_stride),
            };
            (operation, address as *const c_void, leading as i64, matrices.batch_stride as i64)
        };
        let (op_a, a, lda, stride_a) = operand(right, n);
        let (op_b, b, ldb, stride_b) = operand(left, k);
        let c = place.frame.address(output) as *mut c_void;
        let [batch, m, n, k] = [batch, m, n, k].map(|length| length as i64);
        let (handle, algorithm) = (self.handle.0, sys::cublasGemmAlgo_t::CUBLAS_GEMM_DFALT);
        // SAFETY: the caller's promise. The factors are read before the call returns.
        unsafe {
            check(sys::cublasSetStream_v2(handle, place.stream.cast()))?;
            check(sys::cublasSetWorkspace_v2(handle, place.scratch as _, self.scratch_bytes()))?;
            check(if batch == 1 {
                sys::cublasGemmEx_64(
                    handle, op_a, op_b, n, m, k, alpha, a, element, lda, b, element, ldb, beta, c,
                    element, n, compute, algorithm,
                )
            } else {
                let stride_c = m * n;
                sys::cublasGemmStridedBatchedEx_64(
                    handle, op_a, op_b, n, m, k, alpha, a, element, lda, stride_a, b, element, ldb,
                    stride_b, beta, c, element, n, stride_c, batch, compute, algorithm,
                )
            })
        }
    }
}

/// Overwrites the column-major `sides`, of so many rows and columns, with their solutions for a lower
/// triangle or its transpose.
///
/// # Safety
/// As for [`Product::submit`].
pub(super) unsafe fn solve_lower(
    gpu: &Gpu,
    place: &Place<'_>,
    dtype: DType,
    (triangle, transposed): (usize, bool),
    (sides, shape): (usize, [usize; 2]),
) -> Result<()> {
    let (handle, one, [m, n]) =
        (gpu.blas.handle()?.0, Factor::new(true, dtype), shape.map(|n| n as i64));
    let operation = if transposed { Operation::CUBLAS_OP_T } else { Operation::CUBLAS_OP_N };
    macro_rules! solve {
        ($call:ident) => {
            sys::$call(
                handle,
                sys::cublasSideMode_t::CUBLAS_SIDE_LEFT,
                sys::cublasFillMode_t::CUBLAS_FILL_MODE_LOWER,
                operation,
                sys::cublasDiagType_t::CUBLAS_DIAG_NON_UNIT,
                m,
                n,
                (&raw const one).cast(),
                triangle as _,
                m,
                sides as _,
                m,
            )
        };
    }
    // SAFETY: the caller's promise. The factor is read before the call returns.
    unsafe {
        check(sys::cublasSetStream_v2(handle, place.stream.cast()))?;
        check(match dtype {
            DType::F32 => solve!(cublasStrsm_v2_64),
            DType::C64 => solve!(cublasCtrsm_v2_64),
            DType::C128 => solve!(cublasZtrsm_v2_64),
            _ => solve!(cublasDtrsm_v2_64),
        })
    }
}

/// Zero or one, in any of the four float types: a real one is the start of a complex one.
#[repr(C, align(16))]
struct Factor([u8; 16]);

impl Factor {
    fn new(one: bool, dtype: DType) -> Self {
        Self(match dtype.real() {
            DType::F32 => bytemuck::cast([f32::from(one), 0.0, 0.0, 0.0]),
            _ => bytemuck::cast([f64::from(one), 0.0]),
        })
    }
}
