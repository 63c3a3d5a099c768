//! Fourier transforms by cuFFT, and the steps around it that give NumPy's results.

use std::ptr::null_mut;
use std::sync::{Arc, OnceLock};

use cudarc::cufft::sys::{self, cufftResult as Status, cufftType as Type};
use smallvec::smallvec;

use super::kernel::{Arguments, Late, Launch, Place};
use crate::backend::cuda::load::context::{Context, missing_library};
use crate::backend::cuda::load::modules::Function;
use crate::cache::Cache;
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::graph::FftKind;
use crate::plan::{Fft, Kernel, Layout, Sink, SinkKind, SlotId, Source, Step, View};
use crate::scalar::builder::Builder;
use crate::scalar::program::{Kind, Output};
use crate::shape::{Shape, count};

const MAX_PLANS: usize = 128;

/// Steps that do the work of `fft`, in which no transform's last axis has length 1.
pub(crate) fn without_unit_axis(fft: &Fft) -> Vec<Step> {
    let Some((&1, others)) = fft.lengths.split_last() else {
        return vec![Step::Fft(fft.clone())];
    };
    let &Fft { dtype, input, output, .. } = fft;
    let rest = |kind, input, output| {
        without_unit_axis(&Fft { kind, lengths: others.into(), input, output, ..fft.clone() })
    };
    let elements = fft.batch * count(others);
    let convert = |from, to| vec![conversion(elements, (input, from), (output, to))];
    match fft.kind {
        FftKind::RealToComplex if count(others) == 1 => convert(dtype.real(), dtype),
        FftKind::ComplexToReal if count(others) == 1 => convert(dtype, dtype.real()),
        _ if count(others) == 1 => convert(dtype, dtype),
        FftKind::RealToComplex => {
            [convert(dtype.real(), dtype), rest(FftKind::Forward, output, output)].concat()
        }
        FftKind::ComplexToReal => {
            [rest(FftKind::Inverse, input, input), convert(dtype, dtype.real())].concat()
        }
        kind => rest(kind, input, output),
    }
}

/// Copies elements, adding a zero imaginary part or dropping one as the types require.
fn conversion(elements: usize, from: (SlotId, DType), to: (SlotId, DType)) -> Step {
    let builder = Builder::default();
    let mut parts = builder.input(0, from.1);
    parts.resize(to.1.parts(), builder.literal(0.0, Kind::of(to.1)));
    let (program, _) = builder.finish(&[from.1], vec![Output { dtype: to.1, parts }]);
    let view = |slot| View { slot, layout: Layout::row_major(&[elements]) };
    Step::Kernel(Kernel {
        dims: smallvec![elements],
        reduced: smallvec![false],
        program: Arc::new(program),
        sources: vec![Source::Array(view(from.0))],
        sinks: vec![Sink::new(view(to.0), SinkKind::Store)],
    })
}

/// Launches kernels/hermitian.cuh on the input of a complex-to-real transform of several axes.
pub(crate) fn symmetrise(fft: &Fft, function: Arc<Function>) -> Launch {
    let (others, last) = fft.lengths.split_at(fft.lengths.len() - 1);
    let planes = 2 - last[0] % 2;
    let items = fft.batch * count(others) * planes;
    let mut arguments = Arguments::default();
    arguments.late(Late::Address(fft.input, 0));
    arguments.sizes(&[others[0], count(&others[1..]), last[0] / 2 + 1, planes, items]);
    Launch::over(items, function, arguments)
}

fn check(status: Status) -> Result<()> {
    ensure!(status != Status::CUFFT_ALLOC_FAILED, OutOfMemory, "out of memory in cuFFT");
    ensure!(status == Status::CUFFT_SUCCESS, Backend, "cuFFT failed with status {}", status as u32);
    Ok(())
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    of: Type,
    lengths: Shape,
    batch: usize,
}

/// A plan without a work area. It is used under the submission lock only.
pub(crate) struct Plan {
    context: &'static Context,
    handle: sys::cufftHandle,
    work_bytes: usize,
}

impl Plan {
    /// The context must be current.
    fn new(context: &'static Context, key: &Key) -> Result<Self> {
        static PRESENT: OnceLock<bool> = OnceLock::new();
        let mut lengths: Vec<_> = key.lengths.iter().map(|&length| length as i64).collect();
        let (rank, lengths, packed) = (lengths.len() as i32, lengths.as_mut_ptr(), null_mut());
        let mut handle = 0;
        // SAFETY: no function is called unless the library is there. The pointers are to locals,
        // and null layouts stand for packed row-major data.
        unsafe {
            if !PRESENT.get_or_init(|| sys::is_culib_present()) {
                return Err(missing_library("cuFFT", "cufft", "nvidia-cufft"));
            }
            check(sys::cufftCreate(&mut handle))?;
            let mut plan = Self { context, handle, work_bytes: 0 };
            check(sys::cufftSetAutoAllocation(handle, 0))?;
            let (batch, bytes) = (key.batch as i64, &mut plan.work_bytes);
            check(sys::cufftMakePlanMany64(
                handle, rank, lengths, packed, 1, 0, packed, 1, 0, key.of, batch, bytes,
            ))?;
            Ok(plan)
        }
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: the handle is this value's own, and its transforms have finished.
        self.context.retire(|| unsafe { sys::cufftDestroy(self.handle) });
    }
}

/// Plans hold device memory, so executables look them up at each run and keep none.
pub(crate) struct Plans {
    context: &'static Context,
    cache: Cache<Key, Arc<Plan>>,
}

impl Plans {
    pub fn new(context: &'static Context) -> Self {
        Self { context, cache: Cache::new(MAX_PLANS) }
    }

    pub fn clear(&self) {
        self.cache.clear();
    }

    fn get(&self, key: &Key) -> Result<Arc<Plan>> {
        self.cache.get_or_make(key.clone(), |key| Plan::new(self.context, key).map(Arc::new))
    }
}

pub(crate) struct Transform {
    key: Key,
    /// The sign of the exponent, which is how cuFFT names a direction.
    sign: i32,
    input: SlotId,
    output: SlotId,
    pub scratch_bytes: usize,
}

impl Transform {
    /// The context must be current, and the last axis longer than 1.
    pub fn new(plans: &Plans, fft: &Fft) -> Result<Self> {
        let [single, double] = match fft.kind {
            FftKind::Forward | FftKind::Inverse => [Type::CUFFT_C2C, Type::CUFFT_Z2Z],
            FftKind::RealToComplex => [Type::CUFFT_R2C, Type::CUFFT_D2Z],
            FftKind::ComplexToReal => [Type::CUFFT_C2R, Type::CUFFT_Z2D],
        };
        let key = Key {
            of: if fft.dtype == DType::C64 { single } else { double },
            lengths: fft.lengths.iter().copied().filter(|&length| length > 1).collect(),
            batch: fft.batch,
        };
        let sign = if fft.kind == FftKind::Forward { -1 } else { 1 };
        let scratch_bytes = plans.get(&key)?.work_bytes;
        Ok(Self { key, sign, input: fft.input, output: fft.output, scratch_bytes })
    }

    /// The context must be current.
    pub fn plan(&self, plans: &Plans) -> Result<Arc<Plan>> {
        plans.get(&self.key)
    }

    /// # Safety
    /// The context is current, the submission lock is held, `plan` is this transform's, and
    /// `place` has the step's memory.
    pub unsafe fn submit(&self, plan: &Plan, place: &Place<'_>) -> Result<()> {
        ensure!(plan.work_bytes <= self.scratch_bytes, Backend, "a cuFFT plan's work area grew");
        let (from, to) = (place.frame.address(self.input), place.frame.address(self.output));
        let handle = plan.handle;
        // SAFETY: the caller's promise, and the work area is large enough.
        unsafe {
            check(sys::cufftSetStream(handle, place.stream.cast()))?;
            if plan.work_bytes > 0 {
                check(sys::cufftSetWorkArea(handle, place.scratch as _))?;
            }
            check(match self.key.of {
                Type::CUFFT_C2C => sys::cufftExecC2C(handle, from as _, to as _, self.sign),
                Type::CUFFT_Z2Z => sys::cufftExecZ2Z(handle, from as _, to as _, self.sign),
                Type::CUFFT_R2C => sys::cufftExecR2C(handle, from as _, to as _),
                Type::CUFFT_D2Z => sys::cufftExecD2Z(handle, from as _, to as _),
                Type::CUFFT_C2R => sys::cufftExecC2R(handle, from as _, to as _),
                Type::CUFFT_Z2D => sys::cufftExecZ2D(handle, from as _, to as _),
            })
        }
    }
}
