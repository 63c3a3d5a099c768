//! Convolutions of `F32` arrays by cuDNN, with the channels last.

use super::{Factor, Libraries};
use crate::backend::cuda::launch::kernel::Place;
use crate::backend::cuda::load::library::{Status, Toolkits, Verdict, functions};
use crate::error::{Result, ensure, error};
use crate::graph::{Precision, Role, Sweep};
use crate::plan::Convolve;

/// `CUDNN_DATA_FLOAT`, `CUDNN_TENSOR_NHWC`, `CUDNN_CROSS_CORRELATION`, `CUDNN_DEFAULT_MATH` and `CUDNN_FMA_MATH`.
const FLOAT: i32 = 0;
const CHANNELS_LAST: i32 = 1;
const UNFLIPPED: i32 = 1;
const MAY_ROUND: i32 = 0;
const EXACT: i32 = 3;

/// The algorithms up to this one are products. Later ones use transforms, which round more, and
/// spread a NaN beyond its windows.
const LAST_PRODUCT: i32 = 1;

/// `cudnnConvolutionFwdAlgoPerf_t`, and its like for the other two.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Candidate {
    algorithm: i32,
    status: Status,
    milliseconds: f32,
    workspace: usize,
    is_deterministic: i32,
    math: i32,
    reserved: [i32; 3],
}

functions!(Common {
    cudnnCreate(&mut usize);
    cudnnSetStream(usize, usize);
    cudnnSetTensorNdDescriptorEx(usize, i32, i32, i32, *const i32);
    cudnnSetFilterNdDescriptor(usize, i32, i32, i32, *const i32);
    cudnnSetConvolutionNdDescriptor(usize, i32, *const i32, *const i32, *const i32, i32, i32);
    cudnnSetConvolutionGroupCount(usize, i32);
    cudnnSetConvolutionMathType(usize, i32);
});

functions!(
    /// For one `Kind` of descriptor.
    Describing {
        cudnnCreateKindDescriptor(&mut usize);
        cudnnDestroyKindDescriptor(usize);
    }
);

functions!(
    /// For one `Way`. Each takes the descriptors of the operands, the convolution and the result.
    Directed {
        cudnnGetConvolutionWayAlgorithm_v7(usize, usize, usize, usize, usize, i32, &mut i32, *mut Candidate);
        cudnnGetConvolutionWayWorkspaceSize(usize, usize, usize, usize, usize, i32, &mut usize);
        cudnnConvolutionWay(usize, &Factor, usize, usize, usize, usize, usize, i32, usize, usize, &Factor, usize, usize);
    }
);

pub(crate) struct Dnn {
    common: Common,
    /// For tensors, filters and convolutions.
    describing: Vec<Describing>,
    /// For each [`Role`] of the result.
    directed: Vec<Directed>,
    handle: usize,
}

fn check(status: Status) -> Result<()> {
    super::check("cuDNN", 4004, status)
}

impl Dnn {
    pub(super) fn load(toolkits: Toolkits) -> Result<Self> {
        let names = ("cuDNN", "cudnn", "nvidia-cudnn");
        let mut dnn = toolkits.search(names, "cudnnGetVersion", |_| 9).first(|library| {
            let number = |name| {
                // SAFETY: the functions have this type.
                let found = unsafe { library.symbol::<unsafe extern "C" fn() -> usize>(name)?() };
                Ok::<_, String>(found as i32)
            };
            let (own, toolkit) = (number("cudnnGetVersion")?, number("cudnnGetCudartVersion")?);
            toolkits.admit([own / 10_000, own / 100 % 100], toolkit / 1000)?;
            let describing = |kind| Describing::of(library, |name| name.replace("Kind", kind));
            let directed = |way| Directed::of(library, |name| name.replace("Way", way));
            let (kinds, ways) = (
                ["Tensor", "Filter", "Convolution"],
                ["BackwardData", "BackwardFilter", "Forward"],
            );
            Ok(Self {
                common: Common::of(library, str::to_owned)?,
                describing: kinds.into_iter().map(describing).collect::<Verdict<_>>()?,
                directed: ways.into_iter().map(directed).collect::<Verdict<_>>()?,
                handle: 0,
            })
        })?;
        // SAFETY: the context is current.
        check(unsafe { (dnn.common.cudnnCreate)(&mut dnn.handle) })?;
        Ok(dnn)
    }

    fn descriptor(&self, kind: usize) -> Result<Descriptor> {
        let (functions, mut handle) = (&self.describing[kind], 0);
        // SAFETY: this has no conditions.
        check(unsafe { (functions.cudnnCreateKindDescriptor)(&mut handle) })?;
        Ok(Descriptor { handle, destroy: functions.cudnnDestroyKindDescriptor })
    }

    /// cuDNN names the channels second whatever their place, and takes two sliding axes at least.
    fn array(&self, role: Role, shape: &[usize]) -> Result<Descriptor> {
        let count: usize = shape.iter().product();
        ensure!(count < 1 << 31, Limit, "shape {shape:?} has too many elements for cuDNN");
        let (lengths, last) = (&shape[1..shape.len() - 1], shape[shape.len() - 1]);
        let all = [&[shape[0], last], &[1][..usize::from(lengths.len() == 1)], lengths].concat();
        let all: Vec<i32> = all.into_iter().map(|len| len as i32).collect();
        let (own, rank) = (self.descriptor((role == Role::Weight).into())?, all.len() as i32);
        let Common {
            cudnnSetTensorNdDescriptorEx: tensor, cudnnSetFilterNdDescriptor: filter, ..
        } = self.common;
        // SAFETY: the descriptor is of this kind, and the list has this length.
        check(unsafe {
            match role {
                Role::Weight => filter(own.handle, FLOAT, CHANNELS_LAST, rank, all.as_ptr()),
                _ => tensor(own.handle, CHANNELS_LAST, FLOAT, rank, all.as_ptr()),
            }
        })?;
        Ok(own)
    }
}

struct Descriptor {
    handle: usize,
    destroy: unsafe extern "C" fn(usize) -> Status,
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the handle is this value's own, and calls have copied what they need of it.
        unsafe { (self.destroy)(self.handle) };
    }
}

pub(crate) struct Convolving {
    step: Convolve,
    /// Of the operands, the convolution and the result.
    descriptors: [Descriptor; 4],
    algorithm: i32,
    pub scratch_bytes: usize,
}

fn library(libraries: &Libraries) -> Result<&Dnn> {
    libraries.dnn().ok_or_else(|| error!(Unavailable, "cuDNN does not serve this card"))
}

impl Convolving {
    /// The algorithm is chosen by cuDNN's rules and not by timing, so that every run has the same bits.
    pub fn new(libraries: &Libraries, step: &Convolve) -> Result<Self> {
        let (dnn, kind) = (library(libraries)?, &step.kind);
        let array = |at: usize| dnn.array(kind.roles()[at], &step.shapes[at]);
        let descriptors = [array(0)?, array(1)?, dnn.descriptor(2)?, array(2)?];
        let [a, b, own, result] = descriptors.each_ref().map(|each| each.handle);
        let unit =
            (kind.sweeps.len() == 1).then_some(&Sweep { stride: 1, dilation: 1, padding: 0 });
        let list = |field: fn(&Sweep) -> usize| -> Vec<i32> {
            unit.into_iter().chain(&kind.sweeps).map(|sweep| field(sweep) as i32).collect()
        };
        let lists = [list(|x| x.padding), list(|x| x.stride), list(|x| x.dilation)];
        let (rank, [paddings, strides, dilations]) =
            (lists[0].len() as i32, lists.each_ref().map(|x| x.as_ptr()));
        let math = if kind.precision == Precision::Full { EXACT } else { MAY_ROUND };
        let (common, way, handle) = (&dnn.common, &dnn.directed[kind.result as usize], dnn.handle);
        let (mut candidates, mut count, mut scratch_bytes) = ([Candidate::default(); 16], 0, 0);
        // SAFETY: the descriptors are of these kinds, and each list has the length that is given.
        let algorithm = unsafe {
            let describe = common.cudnnSetConvolutionNdDescriptor;
            check(describe(own, rank, paddings, strides, dilations, UNFLIPPED, FLOAT))?;
            check((common.cudnnSetConvolutionGroupCount)(own, kind.groups as i32))?;
            check((common.cudnnSetConvolutionMathType)(own, math))?;
            let (list, size) =
                (way.cudnnGetConvolutionWayAlgorithm_v7, way.cudnnGetConvolutionWayWorkspaceSize);
            check(list(handle, a, b, own, result, 16, &mut count, candidates.as_mut_ptr()))?;
            candidates[..count as usize].iter().find(|each| {
                (each.status, each.is_deterministic) == (0, 1)
                    && each.algorithm <= LAST_PRODUCT
                    && size(handle, a, b, own, result, each.algorithm, &mut scratch_bytes) == 0
            })
        };
        let algorithm =
            algorithm.ok_or_else(|| error!(Backend, "cuDNN has no algorithm for {step:?}"))?;
        Ok(Self { step: step.clone(), descriptors, algorithm: algorithm.algorithm, scratch_bytes })
    }

    /// # Safety
    /// `place` has the step's memory.
    pub unsafe fn submit(&self, libraries: &Libraries, place: &Place<'_>) -> Result<()> {
        let (dnn, step) = (library(libraries)?, &self.step);
        let [of_a, of_b, own, of_c] = self.descriptors.each_ref().map(|each| each.handle);
        let [a, b, c] = step.slots.map(|slot| place.frame.address(slot));
        let [zero, one] = &[0, 1].map(|value| Factor::new(value, step.dtype));
        let (run, how) =
            (dnn.directed[step.kind.result as usize].cudnnConvolutionWay, self.algorithm);
        let (handle, work, bytes) = (dnn.handle, place.scratch, self.scratch_bytes);
        // SAFETY: the caller's promise. The factors are read before the call returns.
        unsafe {
            check((dnn.common.cudnnSetStream)(handle, place.stream))?;
            check(run(handle, one, of_a, a, of_b, b, own, how, work, bytes, zero, of_c, c))
        }
    }
}
