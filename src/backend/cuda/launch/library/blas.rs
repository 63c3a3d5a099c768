//! Matrix products, triangular solves and batches of LU factors, by cuBLAS.

use super::{Factor, LETTERS, Libraries, data_type, float_number};
use crate::backend::cuda::launch::kernel::Place;
use crate::backend::cuda::load::library::{Status, Toolkits, Verdict, functions};
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::Precision;
use crate::plan::{Matmul, Matrices};

functions!(Common {
    cublasCreate_v2(&mut usize);
    cublasSetStream_v2(usize, usize);
    cublasSetWorkspace_v2(usize, usize, usize);
    cublasGemmEx_64(
        usize, i32, i32, i64, i64, i64, &Factor, usize, i32, i64, usize, i32, i64, &Factor, usize,
        i32, i64, i32, i32
    );
    cublasGemmStridedBatchedEx_64(
        usize, i32, i32, i64, i64, i64, &Factor, usize, i32, i64, i64, usize, i32, i64, i64, &Factor,
        usize, i32, i64, i64, i64, i32, i32
    );
});

functions!(
    /// `T` stands for the letter of a type. A batch is a table of its members' addresses.
    Typed {
        cublasTtrsm_v2(usize, i32, i32, i32, i32, i32, i32, &Factor, usize, i32, usize, i32);
        cublasTtrsmBatched(usize, i32, i32, i32, i32, i32, i32, &Factor, usize, i32, usize, i32, i32);
        cublasTgetrfBatched(usize, i32, usize, i32, usize, usize, i32);
        cublasTgetrsBatched(usize, i32, i32, i32, usize, i32, usize, usize, i32, &mut i32, i32);
    }
);

const DEFAULT_ALGORITHM: i32 = -1;

/// A `cublasComputeType_t`.
fn compute_type(dtype: DType, precision: Precision) -> i32 {
    match (dtype.real(), precision) {
        (DType::F32, Precision::Full) => 68,
        (DType::F32, Precision::Bf16) => 75,
        (DType::F32, Precision::Tf32) => 77,
        _ => 70,
    }
}

/// A column-major matrix, whose columns lie `stride` elements apart.
#[derive(Clone, Copy)]
pub(super) struct Columns {
    pub address: usize,
    pub stride: usize,
}

pub(super) struct Blas {
    common: Common,
    typed: Vec<Typed>,
    handle: usize,
}

pub(super) fn check(status: Status) -> Result<()> {
    super::check("cuBLAS", 3, status)
}

impl Blas {
    pub fn load(toolkits: Toolkits) -> Result<Self> {
        let mut blas = toolkits.load(("cuBLAS", "cublas", 0), |library| {
            let typed = |letter| Typed::of(library, |name| name.replacen('T', letter, 1));
            let typed = LETTERS.into_iter().map(typed).collect::<Verdict<_>>()?;
            Ok(Self { common: Common::of(library, str::to_owned)?, typed, handle: 0 })
        })?;
        // SAFETY: the context is current.
        check(unsafe { (blas.common.cublasCreate_v2)(&mut blas.handle) })?;
        Ok(blas)
    }

    /// The functions for a type, and a handle that works in `stream`.
    ///
    /// # Safety
    /// The stream is live.
    pub unsafe fn on(&self, stream: usize, dtype: DType) -> Result<(&Typed, usize)> {
        // SAFETY: the caller's promise.
        check(unsafe { (self.common.cublasSetStream_v2)(self.handle, stream) })?;
        Ok((&self.typed[float_number(dtype)], self.handle))
    }

    /// Takes the product of two factors from `c`, of `m` × `n`. The first may be given `transposed`.
    ///
    /// # Safety
    /// The stream is live, and the matrices have these sizes.
    pub unsafe fn subtract(
        &self,
        stream: usize,
        dtype: DType,
        ([a, b], transposed): ([Columns; 2], bool),
        c: Columns,
        sizes: [usize; 3],
    ) -> Result<()> {
        let ([m, n, k], t) = (sizes.map(|len| len as i64), data_type(dtype));
        let [alpha, beta] = &[-1, 1].map(|value| Factor::new(value, dtype));
        // SAFETY: the caller's promise. The factors are read before the call returns.
        #[rustfmt::skip]
        return check(unsafe {
            (self.common.cublasGemmEx_64)(
                self.on(stream, dtype)?.1, transposed.into(), 0, m, n, k, alpha, a.address, t, a.stride as i64,
                b.address, t, b.stride as i64, beta, c.address, t, c.stride as i64,
                compute_type(dtype, Precision::Full), DEFAULT_ALGORITHM,
            )
        });
    }
}

pub(crate) struct Product(Matmul);

impl Product {
    pub fn new(libraries: &Libraries, step: &Matmul) -> Result<Self> {
        libraries.blas().map(|_| Self(step.clone()))
    }

    /// Room for partial products along k, up to the 32 MiB that NVIDIA recommends. The size steers
    /// cuBLAS's choice of algorithm, so it depends on the step alone.
    pub fn scratch_bytes(&self) -> usize {
        let Matmul { dtype, batch, m, n, k, .. } = self.0;
        (batch * m * n * dtype.size()).saturating_mul(k.div_ceil(16)).clamp(64 << 10, 32 << 20)
    }

    /// # Safety
    /// `place` has the step's memory.
    pub unsafe fn submit(&self, libraries: &Libraries, place: &Place<'_>) -> Result<()> {
        const NOT_SUPPORTED: Status = 15;
        let Matmul { dtype, batch, members, m, n, k, left, right, output, .. } = self.0;
        let compute = compute_type(dtype, self.0.precision);
        let [alpha, beta] = &[1, self.0.accumulate.into()].map(|value| Factor::new(value, dtype));
        // A call takes one group, or one member of every group if that needs fewer calls.
        let lengths = [batch / members, members];
        let (outer, inner) = if lengths[0] <= members { (0, 1) } else { (1, 0) };
        let address = |of: Matrices, call: usize, at: usize| {
            let start = of.offset + call * of.batch_strides[outer] + at * of.batch_strides[inner];
            place.frame.address(of.slot) + start * dtype.size()
        };
        // cuBLAS is column-major, so it is asked for outputᵀ = rightᵀ · leftᵀ.
        let form = |of: Matrices, columns: usize| {
            let is_turned = of.column_stride != 1 || of.row_stride < columns;
            let leading = if is_turned { of.column_stride } else { of.row_stride };
            (i32::from(is_turned), leading as i64, of.batch_strides[inner] as i64)
        };
        let [(op_a, lda, stride_a), (op_b, ldb, stride_b), (_, ldc, stride_c)] =
            [form(right, n), form(left, k), form(output, n)];
        let (t, blas) = (data_type(dtype), libraries.blas()?);
        let [count, m, n, k] = [lengths[inner], m, n, k].map(|length| length as i64);
        // SAFETY: the caller's promise. The factors are read before the call returns.
        #[rustfmt::skip]
        return unsafe {
            let (handle, common) = (blas.on(place.stream, dtype)?.1, &blas.common);
            check((common.cublasSetWorkspace_v2)(handle, place.scratch, self.scratch_bytes()))?;
            (0..lengths[outer]).try_for_each(|call| {
                let addresses = |at: usize| [right, left, output].map(|of| address(of, call, at));
                let one = |[a, b, c]: [usize; 3]| check((common.cublasGemmEx_64)(
                    handle, op_a, op_b, n, m, k, alpha, a, t, lda, b, t, ldb,
                    beta, c, t, ldc, compute, DEFAULT_ALGORITHM,
                ));
                let all = |[a, b, c]: [usize; 3]| (common.cublasGemmStridedBatchedEx_64)(
                    handle, op_a, op_b, n, m, k, alpha, a, t, lda, stride_a, b, t, ldb, stride_b,
                    beta, c, t, ldc, stride_c, count, compute, DEFAULT_ALGORITHM,
                );
                // It refuses some strides between the members of a `C64` batch.
                match (count > 1).then(|| all(addresses(0))) {
                    None | Some(NOT_SUPPORTED) => (0..lengths[inner]).map(addresses).try_for_each(one),
                    Some(status) => check(status),
                }
            })
        };
    }
}
