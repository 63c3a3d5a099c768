//! Factorisations and solves by cuSOLVER and cuBLAS, a member at a time.
//!
//! A step's scratch memory holds a status for each member, then a spare array, and then the library's
//! workspace.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::cusolver::sys::{self, cudaDataType as Kind, cusolverStatus_t as Status};
use cudarc::driver::sys as cuda;
use parking_lot::Mutex;

use super::blas;
use super::gpu::Gpu;
use super::kernel::{Arguments, Late, Launch, Place};
use crate::backend::cuda::load::context::{Handle, driver, missing_library};
use crate::backend::cuda::load::modules::Function;
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::graph::{Form, Routine, Solve};
use crate::plan::Routines;

const ALIGNMENT: usize = 256;

type Handles = (Handle<sys::cusolverDnHandle_t>, Handle<sys::cusolverDnParams_t>);

/// cuSOLVER on one card, loaded at first need.
#[derive(Default)]
pub(crate) struct Solver(Mutex<Option<Handles>>);

impl Solver {
    /// The context must be current.
    fn handles(&self) -> Result<Handles> {
        let mut slot = self.0.lock();
        if let Some(handles) = *slot {
            return Ok(handles);
        }
        let (mut handle, mut options) = (null_mut(), null_mut());
        // SAFETY: no function is called unless the library is there. The pointers are to locals.
        unsafe {
            if !sys::is_culib_present() || sys::culib().get::<fn()>(b"cusolverDnXgesvd").is_err() {
                return Err(missing_library("cuSOLVER", "cusolver", "nvidia-cusolver"));
            }
            check(sys::cusolverDnCreate(&mut handle))?;
            check(sys::cusolverDnCreateParams(&mut options))?;
        }
        Ok(*slot.insert((Handle(handle), Handle(options))))
    }
}

fn check(status: Status) -> Result<()> {
    match status {
        Status::CUSOLVER_STATUS_SUCCESS => Ok(()),
        Status::CUSOLVER_STATUS_ALLOC_FAILED => {
            Err(error!(OutOfMemory, "out of memory in cuSOLVER"))
        }
        _ => Err(error!(Backend, "cuSOLVER failed: {status:?}")),
    }
}

fn kind(dtype: DType) -> Kind {
    match dtype {
        DType::F32 => Kind::CUDA_R_32F,
        DType::C64 => Kind::CUDA_C_32F,
        DType::C128 => Kind::CUDA_C_64F,
        _ => Kind::CUDA_R_64F,
    }
}

/// The launch of kernels/failures.cuh that follows the step's calls.
pub(crate) fn failures(step: &Routines, function: Arc<Function>) -> Launch {
    let (result, stride) = match step.routine {
        Routine::Cholesky => (0, step.rows * step.rows * step.dtype.parts()),
        _ => (1, step.rows),
    };
    let mut arguments = Arguments::default();
    arguments.late(Late::Scratch(0));
    arguments.late(Late::Address(step.results[result], 0));
    arguments.sizes(&[step.batch, stride]);
    Launch::over(step.batch, function, arguments)
}

/// The addresses of one member's call. To ask for the size of the workspace, they are null.
#[derive(Default)]
struct Member {
    operands: [usize; 3],
    results: [usize; 3],
    status: usize,
    spare: usize,
    workspace: usize,
}

pub(crate) struct Factoring {
    step: Routines,
    handles: Handles,
    device_bytes: usize,
    host_workspace: Mutex<Vec<u8>>,
}

impl Factoring {
    /// The context must be current, and the submission lock held.
    pub fn new(gpu: &Gpu, step: &Routines) -> Result<Self> {
        let rows = step.rows.max(step.columns);
        ensure!(i32::try_from(rows).is_ok(), Limit, "a side of {rows} is too long for cuSOLVER");
        let (handles, mut sizes) = (gpu.solver.handles()?, [0; 2]);
        let mut own =
            Self { step: step.clone(), handles, device_bytes: 0, host_workspace: Mutex::default() };
        // SAFETY: the caller's promise, and a query reads no array.
        unsafe { own.factor(&Member::default(), null_mut(), Some(&mut sizes))? };
        (own.device_bytes, own.host_workspace) = (sizes[0], vec![0; sizes[1]].into());
        Ok(own)
    }

    /// Where the spare array starts, and the workspace.
    fn offsets(&self) -> [usize; 2] {
        let Routines { routine, dtype, batch, rows, columns, .. } = self.step;
        let spare = dtype.size() * if routine == Routine::Svd { rows * columns } else { columns };
        let start = (batch * size_of::<i32>()).next_multiple_of(ALIGNMENT);
        [start, start + spare.next_multiple_of(ALIGNMENT)]
    }

    pub fn scratch_bytes(&self) -> usize {
        self.offsets()[1] + self.device_bytes
    }

    /// # Safety
    /// The context is current, the submission lock is held, and `place` has the step's memory.
    pub unsafe fn submit(&self, gpu: &Gpu, place: &Place<'_>) -> Result<()> {
        let (step, [spare, workspace]) = (&self.step, self.offsets().map(|at| place.scratch + at));
        let [operands, results] = step.member_bytes();
        // SAFETY: the caller's promise.
        unsafe { check(sys::cusolverDnSetStream(self.handles.0.0, place.stream.cast()))? };
        (0..step.batch).try_for_each(|at| {
            let addresses = |all: &[(usize, usize)]| {
                let address =
                    |&(slot, bytes): &(usize, usize)| place.frame.address(slot) + at * bytes;
                std::array::from_fn(|n| all.get(n).map_or(0, address))
            };
            let (operands, results) = (addresses(&operands), addresses(&results));
            let status = place.scratch + at * size_of::<i32>();
            let member = Member { operands, results, status, spare, workspace };
            // SAFETY: the caller's promise, and these are the member's own addresses.
            unsafe {
                match step.routine {
                    Routine::Solve(Solve { form: Form::Lower, transposed }) => {
                        let sides = (results[0], [step.rows, step.columns]);
                        blas::solve_lower(gpu, place, step.dtype, (operands[1], transposed), sides)
                    }
                    _ => self.factor(&member, place.stream, None),
                }
            }
        })
    }

    /// Makes one member's calls, or only raises `sizes` to the bytes of workspace that they need on the
    /// device and on the host.
    ///
    /// # Safety
    /// As for `submit`.
    unsafe fn factor(
        &self,
        member: &Member,
        stream: cuda::CUstream,
        sizes: Option<&mut [usize; 2]>,
    ) -> Result<()> {
        let Routines { routine, dtype, wants_vectors, .. } = self.step;
        let ((Handle(handle), Handle(options)), mut host) =
            (self.handles, self.host_workspace.lock());
        let (m, n, t, real) =
            (self.step.rows as i64, self.step.columns as i64, kind(dtype), kind(dtype.real()));
        let [a, second, third] = member.results.map(|address| address as *mut c_void);
        let [spare, workspace] = [member.spare, member.workspace].map(|at| at as *mut c_void);
        let (status, lower) =
            (member.status as *mut i32, sys::cublasFillMode_t::CUBLAS_FILL_MODE_LOWER);
        let (is_query, [mut on_device, mut on_host]) = (sizes.is_some(), [0; 2]);

        // The generic functions and their queries share their first arguments.
        macro_rules! generic {
            ($call:ident, $query:ident; $($argument:expr),+ $(; $pivots:expr)?) => {
                check(match is_query {
                    true => sys::$query(handle, options, $($argument,)+ t, &mut on_device, &mut on_host),
                    false => sys::$call(
                        handle, options, $($argument,)+ $($pivots,)? t, workspace, self.device_bytes,
                        host.as_mut_ptr().cast(), host.len(), status,
                    ),
                })?
            };
        }
        macro_rules! expand_reflections {
            ($call:ident, $query:ident) => {{
                let (m, n, mut len) = (m as i32, n as i32, 0);
                check(sys::$query(handle, m, n, n, a.cast(), m, spare.cast(), &mut len))?;
                on_device = on_device.max(len as usize * dtype.size());
                if !is_query {
                    let (a, factors, workspace) = (a.cast(), spare.cast(), workspace.cast());
                    check(sys::$call(handle, m, n, n, a, m, factors, workspace, len, status))?;
                }
            }};
        }
        // SAFETY: the caller's promise. The plan's verifier has checked the sizes of the arrays.
        unsafe {
            let (column, columns) = (self.step.rows * dtype.size(), self.step.columns);
            match routine {
                Routine::Cholesky => {
                    generic!(cusolverDnXpotrf, cusolverDnXpotrf_bufferSize; lower, m, t, a, m);
                }
                Routine::Lu => {
                    generic!(cusolverDnXgetrf, cusolverDnXgetrf_bufferSize; m, m, t, a, m; second.cast());
                }
                Routine::Qr => {
                    generic!(cusolverDnXgeqrf, cusolverDnXgeqrf_bufferSize; m, n, t, a, m, t, spare);
                    if !is_query {
                        let top = [columns * dtype.size(), columns];
                        copy((member.results[0], column), member.results[1], top, stream)?;
                    }
                    match dtype {
                        DType::F32 => {
                            expand_reflections!(cusolverDnSorgqr, cusolverDnSorgqr_bufferSize)
                        }
                        DType::C64 => {
                            expand_reflections!(cusolverDnCungqr, cusolverDnCungqr_bufferSize)
                        }
                        DType::C128 => {
                            expand_reflections!(cusolverDnZungqr, cusolverDnZungqr_bufferSize)
                        }
                        _ => expand_reflections!(cusolverDnDorgqr, cusolverDnDorgqr_bufferSize),
                    }
                }
                Routine::Eigh => {
                    let job = match wants_vectors {
                        true => sys::cusolverEigMode_t::CUSOLVER_EIG_MODE_VECTOR,
                        false => sys::cusolverEigMode_t::CUSOLVER_EIG_MODE_NOVECTOR,
                    };
                    generic!(cusolverDnXsyevd, cusolverDnXsyevd_bufferSize; job, lower, m, t, a, m, real, second);
                }
                Routine::Svd => {
                    if !is_query {
                        copy(
                            (member.operands[0], column),
                            member.spare,
                            [column, columns],
                            stream,
                        )?;
                    }
                    let job = if wants_vectors { b'S' } else { b'N' } as i8;
                    generic!(cusolverDnXgesvd, cusolverDnXgesvd_bufferSize;
                        job, job, m, m, t, spare, m, real, second, t, a, m, t, third, m);
                }
                Routine::Solve(Solve { transposed, .. }) if !is_query => {
                    use sys::cublasOperation_t::{CUBLAS_OP_N, CUBLAS_OP_T};
                    let how = if transposed { CUBLAS_OP_T } else { CUBLAS_OP_N };
                    let (lu, swaps) = (member.operands[1] as _, member.operands[2] as _);
                    check(sys::cusolverDnXgetrs(
                        handle, options, how, m, n, t, lu, m, swaps, t, a, m, status,
                    ))?;
                }
                Routine::Solve(_) | Routine::Argsort => {}
            }
        }
        sizes.into_iter().for_each(|sizes| *sizes = [on_device, on_host]);
        Ok(())
    }
}

/// Packs so many bytes of so many columns, which lie `pitch` bytes apart, at `to`.
///
/// # Safety
/// The context is current, and both ranges are the device's memory.
unsafe fn copy(
    (from, pitch): (usize, usize),
    to: usize,
    [bytes, columns]: [usize; 2],
    stream: cuda::CUstream,
) -> Result<()> {
    let device = cuda::CUmemorytype::CU_MEMORYTYPE_DEVICE;
    let copy = cuda::CUDA_MEMCPY2D {
        srcXInBytes: 0,
        srcY: 0,
        srcMemoryType: device,
        srcHost: null_mut(),
        srcDevice: from as u64,
        srcArray: null_mut(),
        srcPitch: pitch,
        dstXInBytes: 0,
        dstY: 0,
        dstMemoryType: device,
        dstHost: null_mut(),
        dstDevice: to as u64,
        dstArray: null_mut(),
        dstPitch: bytes,
        WidthInBytes: bytes,
        Height: columns,
    };
    // SAFETY: the caller's promise.
    unsafe { driver!(cuMemcpy2DAsync_v2(&copy, stream)) }
}
