//! Fourier transforms by cuFFT, and the steps around it that give NumPy's results.

use std::sync::{Arc, OnceLock};

use smallvec::smallvec;

use crate::backend::cuda::launch::kernel::{Arguments, Late, Launch, Place};
use crate::backend::cuda::load::context::Context;
use crate::backend::cuda::load::library::{Status, Toolkits, functions};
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

functions!(Cufft {
    cufftCreate(&mut i32);
    cufftDestroy(i32);
    cufftSetAutoAllocation(i32, i32);
    cufftMakePlanMany64(i32, i32, *mut i64, usize, i64, i64, usize, i64, i64, i32, i64, &mut usize);
    cufftSetStream(i32, usize);
    cufftSetWorkArea(i32, usize);
    cufftXtExec(i32, usize, usize, i32);
});

fn check(status: Status) -> Result<()> {
    super::check("cuFFT", 2, status)
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    /// A `cufftType`.
    of: i32,
    lengths: Shape,
    batch: usize,
}

/// A plan without a work area.
pub(crate) struct Plan {
    context: &'static Context,
    cufft: Arc<Cufft>,
    handle: i32,
    work_bytes: usize,
}

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: the handle is this value's own, and its transforms have finished.
        self.context.retire(|| unsafe { (self.cufft.cufftDestroy)(self.handle) });
    }
}

/// Plans hold device memory, so executables look them up at each run and keep none.
pub(crate) struct Plans {
    context: &'static Context,
    toolkits: Toolkits,
    cufft: OnceLock<Arc<Cufft>>,
    cache: Cache<Key, Arc<Plan>>,
}

impl Plans {
    pub fn new(context: &'static Context, toolkits: Toolkits) -> Self {
        Self { context, toolkits, cufft: OnceLock::new(), cache: Cache::new(MAX_PLANS) }
    }

    pub fn clear(&self) {
        self.cache.clear();
    }

    fn get(&self, key: &Key) -> Result<Arc<Plan>> {
        self.cache.get_or_make(key.clone(), |key| self.make(key).map(Arc::new))
    }

    fn make(&self, key: &Key) -> Result<Plan> {
        let table = |library: &_| Cufft::of(library, str::to_owned).map(Arc::new);
        let cufft =
            super::loaded(&self.cufft, || self.toolkits.load(("cuFFT", "cufft", 1), table))?;
        let mut lengths: Vec<_> = key.lengths.iter().map(|&length| length as i64).collect();
        let (rank, lengths, mut handle) = (lengths.len() as i32, lengths.as_mut_ptr(), 0);
        // SAFETY: the list has that many lengths, and null layouts stand for packed row-major data.
        unsafe {
            check((cufft.cufftCreate)(&mut handle))?;
            let mut plan =
                Plan { context: self.context, cufft: cufft.clone(), handle, work_bytes: 0 };
            check((cufft.cufftSetAutoAllocation)(handle, 0))?;
            let (make, batch) = (cufft.cufftMakePlanMany64, key.batch as i64);
            check(make(
                handle,
                rank,
                lengths,
                0,
                1,
                0,
                0,
                1,
                0,
                key.of,
                batch,
                &mut plan.work_bytes,
            ))?;
            Ok(plan)
        }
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
    /// The last axis must be longer than 1.
    pub fn new(plans: &Plans, fft: &Fft) -> Result<Self> {
        let [single, double] = match fft.kind {
            FftKind::Forward | FftKind::Inverse => [0x29, 0x69],
            FftKind::RealToComplex => [0x2a, 0x6a],
            FftKind::ComplexToReal => [0x2c, 0x6c],
        };
        let key = Key {
            of: if fft.dtype == DType::C64 { single } else { double },
            lengths: fft.lengths.iter().copied().filter(|&length| length > 1).collect(),
            batch: fft.batch,
        };
        let sign = if let FftKind::Forward | FftKind::RealToComplex = fft.kind { -1 } else { 1 };
        let scratch_bytes = plans.get(&key)?.work_bytes;
        Ok(Self { key, sign, input: fft.input, output: fft.output, scratch_bytes })
    }

    pub fn plan(&self, plans: &Plans) -> Result<Arc<Plan>> {
        plans.get(&self.key)
    }

    /// # Safety
    /// `plan` is this transform's, and `place` has the step's memory.
    pub unsafe fn submit(&self, plan: &Plan, place: &Place<'_>) -> Result<()> {
        ensure!(plan.work_bytes <= self.scratch_bytes, Backend, "a cuFFT plan's work area grew");
        let (from, to) = (place.frame.address(self.input), place.frame.address(self.output));
        let Plan { handle, ref cufft, .. } = *plan;
        // SAFETY: the caller's promise, and the work area is large enough.
        unsafe {
            check((cufft.cufftSetStream)(handle, place.stream))?;
            if plan.work_bytes > 0 {
                check((cufft.cufftSetWorkArea)(handle, place.scratch))?;
            }
            check((cufft.cufftXtExec)(handle, from, to, self.sign))
        }
    }
}
