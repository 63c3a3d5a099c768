//! Factorisations and solves, as calls of cuSOLVER and cuBLAS with kernels/chores.cuh between them.
//!
//! Many small matrices go to the batched functions, and others a member at a time. A step's scratch
//! memory holds a status for each member, two tables of their addresses, a spare array, and then the
//! library's workspace.

use std::sync::Arc;

use parking_lot::Mutex;

use super::solver::{Solver, check};
use super::{Factor, Libraries, blas, data_type};
use crate::backend::cuda::launch::chores::Chore;
use crate::backend::cuda::launch::kernel::{Late, Launch, Place};
use crate::backend::cuda::load::modules::Function;
use crate::error::{Result, ensure};
use crate::graph::{Form, Routine, Solve};
use crate::plan::Routines;

/// The most members of one batched call, which may take a block of a grid's y for each.
const MAX_BATCH: usize = 1 << 15;

/// The most rows that the batched Jacobi methods take.
const MAX_JACOBI: usize = 32;

/// The other batched functions win once there is a member for every so many rows.
const ROWS_PER_MEMBER: usize = 128;

/// `CUBLAS_FILL_MODE_LOWER`, `CUBLAS_SIDE_LEFT` and `CUBLAS_DIAG_NON_UNIT`.
const LOWER: i32 = 0;
const LEFT: i32 = 0;
const NON_UNIT: i32 = 0;

pub(crate) enum Part {
    Chore(Launch),
    Library(Factoring),
}

/// Where the tables, the spare array and the workspace start.
fn offsets(step: &Routines) -> [usize; 4] {
    let [statuses, table, spare] =
        [4, 8, spare_bytes(step)].map(|bytes| (step.batch * bytes).next_multiple_of(256));
    [statuses, statuses + table, statuses + 2 * table, statuses + 2 * table + spare]
}

/// For each member: the matrix that an SVD destroys, the factors of reflections, or pivots.
fn spare_bytes(step @ &Routines { routine, dtype, rows, columns, .. }: &Routines) -> usize {
    match routine {
        Routine::Svd => rows * columns * dtype.size(),
        Routine::Qr => columns * dtype.size(),
        Routine::Solve(_) if !is_batched(step) => rows * size_of::<i64>(),
        _ => rows * size_of::<i32>(),
    }
}

fn is_batched(&Routines { routine, batch, rows, .. }: &Routines) -> bool {
    match routine {
        Routine::Qr => false,
        Routine::Eigh | Routine::Svd => batch > 1 && rows <= MAX_JACOBI,
        _ => batch > 1 && rows <= ROWS_PER_MEMBER * batch,
    }
}

/// The calls of a step, in order. `chores` is that kernel.
pub(crate) fn parts(
    libraries: &Libraries,
    step: &Routines,
    chores: &Arc<Function>,
) -> Result<Vec<Part>> {
    let &Routines { routine, dtype, batch, rows, columns, .. } = step;
    let longest = rows.max(columns);
    ensure!(i32::try_from(longest).is_ok(), Limit, "a side of {longest} is too long for cuSOLVER");
    let ([first, second, spare, _], [operands, results]) = (offsets(step), step.member_bytes());
    // All of these count words of 4 bytes.
    let chore = |chore: Chore, places: [Late; 2], [lines, width, stride]: [usize; 3]| {
        Part::Chore(chore.launch(chores, places, [lines * width, width, stride]))
    };
    let (at, spare, words) =
        (|(slot, _)| Late::Address(slot, 0), Late::Scratch(spare), dtype.size() / 4);
    let point = |array: (usize, usize), table| {
        chore(Chore::Point, [at(array), Late::Scratch(table)], [batch, 1, array.1 / 4])
    };
    // A float whose upper word is this NaN's is a NaN, in either precision.
    let fail = |(slot, bytes): (usize, usize)| {
        let upper = Late::Address(slot, dtype.real().size() as isize - 4);
        chore(Chore::Fail, [Late::Scratch(0), upper], [batch, 1, bytes / 4])
    };
    let pivots = |words| chore(Chore::Clamp, [at(operands[2]), spare], [batch, rows, words]);
    let call = |expands| Factoring::new(libraries, step, expands).map(Part::Library);
    Ok(match (routine, is_batched(step)) {
        (Routine::Cholesky, true) => vec![point(results[0], first), call(false)?, fail(results[0])],
        (Routine::Cholesky, false) => vec![call(false)?, fail(results[0])],
        (Routine::Lu, true) => {
            let widen = chore(Chore::Widen, [spare, at(results[1])], [batch * rows, 1, 1]);
            vec![point(results[0], first), call(false)?, widen]
        }
        (Routine::Solve(Solve { form, .. }), true) => {
            let tables = [point(results[0], first), point(operands[1], second)];
            tables
                .into_iter()
                .chain((form == Form::Lu).then(|| pivots(1)))
                .chain([call(false)?])
                .collect()
        }
        (Routine::Solve(Solve { form: Form::Lu, .. }), false) => vec![pivots(2), call(false)?],
        (Routine::Qr, _) => {
            let top = [batch * columns, columns * words, rows * words];
            vec![
                call(false)?,
                chore(Chore::Copy, [at(results[0]), at(results[1])], top),
                call(true)?,
            ]
        }
        (Routine::Eigh, _) => vec![call(false)?, fail(results[1])],
        (Routine::Svd, _) => {
            let all = [batch * columns, rows * words, rows * words];
            vec![chore(Chore::Copy, [at(operands[0]), spare], all), call(false)?, fail(results[1])]
        }
        (Routine::Lu | Routine::Solve(_) | Routine::Sort, _) => vec![call(false)?],
    })
}

/// The addresses of one call's members. To ask for the size of the workspace, they are null.
#[derive(Default)]
struct Members {
    count: i32,
    operands: [usize; 3],
    results: [usize; 3],
    status: usize,
    tables: [usize; 2],
    spare: usize,
    workspace: usize,
}

pub(crate) struct Factoring {
    step: Routines,
    /// Whether it is the second half of a QR factorisation, which makes `Q` of the reflections.
    expands: bool,
    /// The most members of one call.
    stride: usize,
    device_bytes: usize,
    host_workspace: Mutex<Vec<u8>>,
}

impl Factoring {
    fn new(libraries: &Libraries, step: &Routines, expands: bool) -> Result<Self> {
        let stride = if is_batched(step) { step.batch.min(MAX_BATCH) } else { 1 };
        let (step, host_workspace) = (step.clone(), Mutex::default());
        let mut own = Self { step, expands, stride, device_bytes: 0, host_workspace };
        if own.is_in_blas() {
            libraries.blas()?;
            return Ok(own);
        }
        let members = Members { count: stride as i32, ..Members::default() };
        // SAFETY: a query reads no array.
        let [on_device, on_host] = unsafe { own.by_solver(libraries.solver()?, &members, true)? };
        (own.device_bytes, own.host_workspace) = (on_device, vec![0; on_host].into());
        Ok(own)
    }

    fn is_in_blas(&self) -> bool {
        match self.step.routine {
            Routine::Solve(Solve { form: Form::Lower, .. }) => true,
            Routine::Lu | Routine::Solve(_) => self.stride > 1,
            _ => false,
        }
    }

    pub fn scratch_bytes(&self) -> usize {
        offsets(&self.step)[3] + self.device_bytes
    }

    /// # Safety
    /// `place` has the step's memory.
    pub unsafe fn submit(&self, libraries: &Libraries, place: &Place<'_>) -> Result<()> {
        let (step, [operands, results]) = (&self.step, self.step.member_bytes());
        let [first, second, spare, workspace] = offsets(step).map(|at| place.scratch + at);
        (0..step.batch).step_by(self.stride).try_for_each(|at| {
            let addresses = |all: &[(usize, usize)]| {
                let own = |&(slot, bytes): &(usize, usize)| place.frame.address(slot) + at * bytes;
                std::array::from_fn(|n| all.get(n).map_or(0, own))
            };
            let members = Members {
                count: self.stride.min(step.batch - at) as i32,
                operands: addresses(&operands),
                results: addresses(&results),
                status: place.scratch + at * size_of::<i32>(),
                tables: [first, second].map(|table| table + at * size_of::<u64>()),
                spare: spare + at * spare_bytes(step),
                workspace,
            };
            // SAFETY: the caller's promise, and these are the members' own addresses.
            unsafe {
                if self.is_in_blas() {
                    return self.by_blas(libraries.blas()?.on(place.stream, step.dtype)?, &members);
                }
                let solver = libraries.solver()?;
                check((solver.generic.cusolverDnSetStream)(solver.handle, place.stream))?;
                self.by_solver(solver, &members, false).map(drop)
            }
        })
    }

    /// # Safety
    /// The addresses are those of so many members. The plan's verifier has checked their sizes.
    #[rustfmt::skip]
    unsafe fn by_blas(&self, (f, handle): (&blas::Typed, usize), members: &Members) -> Result<()> {
        let &Members { count, operands, results, status, tables: [first, second], spare, .. } = members;
        let (m, n) = (self.step.rows as i32, self.step.columns as i32);
        let one = &Factor::new(1, self.step.dtype);
        // SAFETY: the caller's promise.
        blas::check(unsafe {
            match self.step.routine {
                Routine::Solve(Solve { form: Form::Lu, transposed }) => (f.cublasTgetrsBatched)(
                    handle, transposed.into(), m, n, second, m, spare, first, m, &mut 0, count,
                ),
                Routine::Solve(Solve { transposed, .. }) if self.stride > 1 => (f.cublasTtrsmBatched)(
                    handle, LEFT, LOWER, transposed.into(), NON_UNIT, m, n, one, second, m, first, m, count,
                ),
                Routine::Solve(Solve { transposed, .. }) => (f.cublasTtrsm_v2)(
                    handle, LEFT, LOWER, transposed.into(), NON_UNIT, m, n, one, operands[1], m, results[0], m,
                ),
                _ => (f.cublasTgetrfBatched)(handle, m, first, m, spare, status, count),
            }
        })
    }

    /// Makes the call. A query only returns the bytes of workspace on the device and on the host.
    ///
    /// # Safety
    /// As for `by_blas`, unless it is a query.
    #[rustfmt::skip]
    unsafe fn by_solver(&self, solver: &Solver, members: &Members, is_query: bool) -> Result<[usize; 2]> {
        let Routines { routine, dtype, wants_vectors, rows, columns, .. } = self.step;
        let &Members { count, operands, results: [a, second, third], status, spare, workspace, .. } = members;
        let (g, f, handle) = (&solver.generic, solver.typed(dtype), solver.handle);
        let ([options, for_eigh, for_svd], job) = (solver.options, i32::from(wants_vectors));
        let (t, real, is_batched) = (data_type(dtype), data_type(dtype.real()), self.stride > 1);
        let ([m, n], [i, j]) = ([rows as i64, columns as i64], [rows as i32, columns as i32]);
        let ([mut on_device, mut on_host], mut host) = ([0; 2], self.host_workspace.lock());
        let mut len = (self.device_bytes / dtype.size()) as i32;

        // A function and its query share their first arguments.
        macro_rules! generic {
            ($call:ident, $query:ident; $($shared:expr),+ $(; $pivots:expr)?) => {
                match is_query {
                    true => (g.$query)(handle, options, $($shared,)+ t, &mut on_device, &mut on_host),
                    false => (g.$call)(
                        handle, options, $($shared,)+ $($pivots,)? t, workspace, self.device_bytes,
                        host.as_mut_ptr(), host.len(), status,
                    ),
                }
            };
        }
        macro_rules! typed {
            ($call:ident, $query:ident; $($shared:expr),+ $(; $($last:expr),+)?) => {
                match is_query {
                    true => (f.$query)(handle, $($shared,)+ &mut len, $($($last),+)?),
                    false => (f.$call)(handle, $($shared,)+ workspace, len, status, $($($last),+)?),
                }
            };
        }
        // SAFETY: the caller's promise.
        check(unsafe {
            match routine {
                Routine::Cholesky if !is_batched => {
                    generic!(cusolverDnXpotrf, cusolverDnXpotrf_bufferSize; LOWER, m, t, a, m)
                }
                Routine::Lu => {
                    generic!(cusolverDnXgetrf, cusolverDnXgetrf_bufferSize; m, m, t, a, m; second)
                }
                Routine::Qr if self.expands => {
                    typed!(cusolverDnTorgqr, cusolverDnTorgqr_bufferSize; i, j, j, a, i, spare)
                }
                Routine::Qr => {
                    generic!(cusolverDnXgeqrf, cusolverDnXgeqrf_bufferSize; m, n, t, a, m, t, spare)
                }
                Routine::Eigh if is_batched => typed!(
                    cusolverDnTsyevjBatched, cusolverDnTsyevjBatched_bufferSize;
                    job, LOWER, i, a, i, second; for_eigh, count
                ),
                Routine::Eigh => generic!(
                    cusolverDnXsyevd, cusolverDnXsyevd_bufferSize; job, LOWER, m, t, a, m, real, second
                ),
                Routine::Svd if is_batched => typed!(
                    cusolverDnTgesvdjBatched, cusolverDnTgesvdjBatched_bufferSize;
                    job, i, i, spare, i, second, a, i, third, i; for_svd, count
                ),
                Routine::Svd => typed!(
                    cusolverDnTgesvdj, cusolverDnTgesvdj_bufferSize;
                    job, 1, i, i, spare, i, second, a, i, third, i; for_svd
                ),
                _ if is_query => 0,
                Routine::Solve(Solve { transposed, .. }) => (g.cusolverDnXgetrs)(
                    handle, options, transposed.into(), m, n, t, operands[1], m, spare, t, a, m, status,
                ),
                _ => (f.cusolverDnTpotrfBatched)(handle, LOWER, i, members.tables[0], i, status, count),
            }
        })?;
        Ok([on_device.max(len as usize * dtype.size()), on_host])
    }
}
