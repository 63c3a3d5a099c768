//! Factorisations and solves, by faer.

use std::mem::MaybeUninit;

use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::cholesky::llt::factor as llt;
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::lu::partial_pivoting::factor as lu;
use faer::linalg::matmul::matmul;
use faer::linalg::svd::{self, ComputeSvdVectors};
use faer::linalg::{householder, temp_mat_scratch, temp_mat_zeroed, triangular_solve};
use faer::mat::AsMatMut;
use faer::prelude::{Reborrow, ReborrowMut};
use faer::traits::ComplexField;
use faer::traits::math_utils::{eps, from_f64, from_real, mul, nan, one, real, zero};
use faer::{Accum, Col, ColRef, Conj, MatMut, MatRef, Par, Spec};
use num_complex::{Complex32, Complex64};
use rayon::iter::ParallelIterator;

use super::memory::{slice, slice_mut, with_scratch};
use super::threads;
use crate::backend::interface::Frame;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::{Form, Routine, Solve};
use crate::plan::Routines;

/// The fewest multiplications for which threads share one matrix, in place of the batch.
const MIN_SHARED: usize = 1 << 23;

/// The fewest right-hand sides for which a thread solves alone, which keeps them in its own cache.
const MIN_SIDES: usize = 64;

/// How many reflections of a QR are applied as one.
const BLOCK: usize = 32;

/// # Safety
/// As for `Executable::run`.
pub(super) unsafe fn run(step: &Routines, frame: Frame<'_>) -> Result<()> {
    let each = match step.dtype {
        DType::F32 => member::<f32>,
        DType::F64 => member::<f64>,
        DType::C64 => member::<Complex32>,
        DType::C128 => member::<Complex64>,
        DType::I64 | DType::Bool => unreachable!("only floats are factorised"),
    };
    let side = if step.routine == Routine::Qr { step.columns } else { step.rows };
    let work = (step.rows * step.columns).saturating_mul(side);
    // SAFETY: the caller's promise, and each member has one task.
    let each = |at: usize, par: Par| unsafe { each(step, frame, at, par) };
    if work >= MIN_SHARED && threads::available() > 1 {
        return (0..step.batch).try_for_each(|at| each(at, Par::rayon(0)));
    }
    threads::for_ranges(step.batch, step.batch.saturating_mul(work + 500), |mut members| {
        members.try_for_each(|at| each(at, Par::Seq))
    })
}

/// # Safety
/// As for `Executable::run`, and no other thread has the member `at`.
unsafe fn member<T: ComplexField + Copy>(
    step: &Routines,
    frame: Frame<'_>,
    at: usize,
    par: Par,
) -> Result<()> {
    let &Routines { routine, rows, columns, wants_vectors, .. } = step;
    let address = |slot, bytes: usize| frame.address(slot) + at * bytes;
    // SAFETY: the caller's promise. The plan's verifier has checked these sizes, and that what is
    // written is in slots of its own.
    unsafe {
        let matrix = |result: usize, rows: usize| {
            let start = address(step.results[result], rows * columns * size_of::<T>());
            MatMut::<T>::from_column_major_slice_mut(
                slice_mut(start, rows * columns),
                rows,
                columns,
            )
        };
        let square = |operand: usize| {
            let start = address(step.operands[operand], rows * rows * size_of::<T>());
            MatRef::<T>::from_column_major_slice(slice(start, rows * rows), rows, rows)
        };
        let values = || slice_mut(address(step.results[1], rows * size_of::<T::Real>()), rows);
        let first = matrix(0, rows);
        match routine {
            Routine::Cholesky => cholesky(first, par),
            Routine::Lu => lu(first, slice_mut(address(step.results[1], rows * 8), rows), par),
            Routine::Qr => qr(first, matrix(1, columns), par),
            Routine::Eigh => eigh(first, values(), wants_vectors, par),
            Routine::Svd => {
                svd(square(0), wants_vectors.then(|| (first, matrix(2, rows))), values(), par)
            }
            Routine::Solve(how) => {
                let pivots = step.operands.get(2).map(|&slot| slice(address(slot, rows * 8), rows));
                let (a, pivots) = (square(1), pivots.unwrap_or_default());
                if par.degree() > 1 && columns >= MIN_SIDES * par.degree() {
                    let shares = first.par_col_partition_mut(par.degree());
                    shares.for_each(|share| solve(how, a, pivots, share, Par::Seq));
                } else {
                    solve(how, a, pivots, first, par);
                }
                Ok(())
            }
            Routine::Sort => unreachable!("a sort is no factorisation"),
        }
    }
}

fn with_stack(needs: &[StackReq], body: impl FnOnce(&mut MemStack)) -> Result<()> {
    let bytes = StackReq::all_of(needs).unaligned_bytes_required();
    with_scratch(bytes, |at| {
        // SAFETY: the scratch memory has this size, and is lent to this call.
        body(MemStack::new(unsafe { slice_mut::<MaybeUninit<u8>>(at, bytes) }))
    })
}

fn cholesky<T: ComplexField>(mut a: MatMut<'_, T>, par: Par) -> Result<()> {
    with_stack(
        &[llt::cholesky_in_place_scratch::<T>(a.nrows(), par, Default::default())],
        |stack| {
            let (exact, tuning) = Default::default();
            if llt::cholesky_in_place(a.rb_mut(), exact, par, stack, tuning).is_err() {
                a[(0, 0)] = nan();
            }
        },
    )
}

fn lu<T: ComplexField>(a: MatMut<'_, T>, pivots: &mut [i64], par: Par) -> Result<()> {
    let len = a.nrows();
    let own = lu::lu_in_place_scratch::<usize, T>(len, len, par, Default::default());
    with_stack(&[StackReq::new::<usize>(3 * len), own], |stack| {
        let (mut lists, stack) = stack.make_with(3 * len, |at| at % len);
        let (order, rest) = lists.split_at_mut(len);
        let (rows, places) = rest.split_at_mut(len);
        lu::lu_in_place(a, order, places, par, stack, Default::default());
        // The swaps that bring the rows into that order.
        places.copy_from_slice(rows);
        for (k, pivot) in pivots.iter_mut().enumerate() {
            let from = places[order[k]];
            rows.swap(k, from);
            (places[rows[from]], *pivot) = (from, from as i64 + 1);
        }
    })
}

fn solve<T: ComplexField>(
    Solve { form, transposed }: Solve,
    a: MatRef<'_, T>,
    pivots: &[i64],
    mut x: MatMut<'_, T>,
    par: Par,
) {
    let swap = |x: MatMut<'_, T>| {
        for column in x.col_iter_mut() {
            let column = column.try_as_col_major_mut().expect("it is column-major").as_slice_mut();
            let swap = |(k, &pivot): (usize, &i64)| column.swap(k, pivot as usize - 1);
            let swaps = pivots.iter().enumerate();
            if transposed { swaps.rev().for_each(swap) } else { swaps.for_each(swap) }
        }
    };
    match (form, transposed) {
        (Form::Lower, false) => triangular_solve::solve_lower_triangular_in_place(a, x, par),
        (Form::Lower, true) => {
            triangular_solve::solve_upper_triangular_in_place(a.transpose(), x, par);
        }
        (Form::Lu, false) => {
            swap(x.rb_mut());
            triangular_solve::solve_unit_lower_triangular_in_place(a, x.rb_mut(), par);
            triangular_solve::solve_upper_triangular_in_place(a, x, par);
        }
        (Form::Lu, true) => {
            triangular_solve::solve_lower_triangular_in_place(a.transpose(), x.rb_mut(), par);
            triangular_solve::solve_unit_upper_triangular_in_place(a.transpose(), x.rb_mut(), par);
            swap(x);
        }
    }
}

/// From faer's reflections. Its own QR drops what is left of a column below `16·rows·ε` of its norm,
/// which in a tall `F32` matrix is all of it.
fn qr<T: ComplexField>(mut q: MatMut<'_, T>, mut r: MatMut<'_, T>, par: Par) -> Result<()> {
    let ((rows, columns), block) = (q.shape(), BLOCK.min(q.ncols()));
    let strip = temp_mat_scratch::<T>(block, columns);
    with_stack(&[temp_mat_scratch::<T>(rows, columns), strip, strip], |stack| {
        let (mut a, stack) = temp_mat_zeroed::<T, _, _>(rows, columns, stack);
        let (mut factors, stack) = temp_mat_zeroed::<T, _, _>(block, columns, stack);
        let (mut a, mut factors) = (a.as_mat_mut(), factors.as_mat_mut());
        a.copy_from(q.rb());
        for k in (0..columns).step_by(block) {
            let width = block.min(columns - k);
            let factor = factors.rb_mut().get_mut(..width, k..k + width);
            reflect(a.rb_mut().get_mut(k.., k..), factor, par, stack);
        }
        r.copy_from(a.rb().get(..columns, ..));
        q.fill(zero());
        q.rb_mut().diagonal_mut().fill(one());
        householder::apply_block_householder_sequence_on_the_left_in_place_with_conj(
            a.rb(),
            factors.rb(),
            Conj::No,
            q,
            par,
            stack,
        );
    })
}

/// Replaces as many first columns as `factor` has by their reflections, and applies those to the rest.
fn reflect<T: ComplexField>(
    a: MatMut<'_, T>,
    mut factor: MatMut<'_, T>,
    par: Par,
    stack: &mut MemStack,
) {
    let (width, half) = (factor.ncols(), factor.ncols() / 2);
    let (mut panel, rest) = a.split_at_col_mut(width);
    if width == 1 {
        let (mut head, tail) = panel.rb_mut().col_mut(0).split_at_row_mut(1);
        factor[(0, 0)] = from_real(&householder::make_householder_in_place(&mut head[0], tail).tau);
    } else {
        reflect(panel.rb_mut(), factor.rb_mut().get_mut(..half, ..half), par, stack);
        let corner = factor.rb_mut().get_mut(half.., half..);
        reflect(panel.rb_mut().get_mut(half.., half..), corner, par, stack);
        householder::upgrade_householder_factor(factor.rb_mut(), panel.rb(), width, 1, par);
    }
    householder::apply_block_householder_transpose_on_the_left_in_place_with_conj(
        panel.rb(),
        factor.rb(),
        Conj::Yes,
        rest,
        par,
        stack,
    );
}

/// Has `decompose` find values, which are real though faer keeps them as `T`.
fn spectrum<T: ComplexField>(
    values: &mut [T::Real],
    needs: StackReq,
    decompose: impl FnOnce(faer::diag::DiagMut<'_, T>, &mut MemStack) -> bool,
) -> Result<()> {
    with_stack(&[temp_mat_scratch::<T>(values.len(), 1), needs], |stack| {
        let (mut found, stack) = temp_mat_zeroed::<T, _, _>(values.len(), 1, stack);
        let mut found = found.as_mat_mut().col_mut(0);
        let has_converged = decompose(found.rb_mut().as_diagonal_mut(), stack);
        for (value, found) in values.iter_mut().zip(found.iter()) {
            *value = if has_converged { real(found) } else { nan() };
        }
    })
}

fn eigh<T: ComplexField>(
    a: MatMut<'_, T>,
    values: &mut [T::Real],
    wants_vectors: bool,
    par: Par,
) -> Result<()> {
    let len = a.nrows();
    let wanted = if wants_vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
    let mut tuning: Spec<evd::SelfAdjointEvdParams, T> = Default::default();
    // Where faer divides at all, smaller pieces are faster and more accurate.
    if len >= tuning.recursion_threshold {
        tuning.recursion_threshold = 32;
    }
    let own = evd::self_adjoint_evd_scratch::<T>(len, wanted, par, tuning);
    spectrum::<T>(values, temp_mat_scratch::<T>(len, len).and(own), |values, stack| {
        let (mut copy, stack) = temp_mat_zeroed::<T, _, _>(len, len, stack);
        let mut copy = copy.as_mat_mut();
        copy.copy_from(a.rb());
        let vectors = wants_vectors.then_some(a);
        evd::self_adjoint_evd(copy.rb(), values, vectors, par, stack, tuning).is_ok()
    })
}

/// The vectors are `U` and `Vᴴ`.
///
/// faer's divide and conquer can miss a zero singular value by 1e-4 of the largest, and not say so. So it always
/// finds vectors too, for a probe. QR iteration, which is slower and rounds more, redoes what fails that.
fn svd<T: ComplexField>(
    a: MatRef<'_, T>,
    vectors: Option<(MatMut<'_, T>, MatMut<'_, T>)>,
    values: &mut [T::Real],
    par: Par,
) -> Result<()> {
    let (len, fast) = (a.nrows(), Spec::<svd::SvdParams, T>::default());
    let (divides, mut sound) = (len >= fast.recursion_threshold, fast);
    sound.recursion_threshold = usize::MAX;
    let thin = ComputeSvdVectors::Thin;
    let own = [fast, sound].map(|how| svd::svd_scratch::<T>(len, len, thin, thin, par, how));
    let spare = if divides && vectors.is_none() { len } else { 0 };
    let needs = temp_mat_scratch::<T>(len, 2 * spare).and(StackReq::any_of(&own));
    spectrum::<T>(values, needs, |mut values, stack| {
        let (mut both, stack) = temp_mat_zeroed::<T, _, _>(len, 2 * spare, stack);
        let (mut u, mut v) = vectors.unzip();
        if divides {
            let (left, right) = both.as_mat_mut().split_at_col_mut(spare);
            let (mut u, mut v) = (u.rb_mut().unwrap_or(left), v.rb_mut().unwrap_or(right));
            let found =
                svd::svd(a, values.rb_mut(), Some(u.rb_mut()), Some(v.rb_mut()), par, stack, fast);
            if found.is_ok() && is_svd_of(a, u.rb(), values.rb().column_vector(), v.rb()) {
                return true;
            }
        }
        svd::svd(a, values, u, v, par, stack, sound).is_ok()
    })
}

/// Whether `A·V = U·S` to rounding, along one irregular direction.
fn is_svd_of<T: ComplexField>(
    a: MatRef<'_, T>,
    u: MatRef<'_, T>,
    s: ColRef<'_, T>,
    v: MatRef<'_, T>,
) -> bool {
    let len = a.nrows();
    let probe = Col::<T>::from_fn(len, |at| from_f64(2.0 + ((at * at) as f64).sin()));
    let scaled = Col::<T>::from_fn(len, |at| mul(&s[at], &probe[at]));
    let (mut turned, mut residual) = (Col::zeros(len), Col::zeros(len));
    matmul(&mut turned, Accum::Replace, v, &probe, one(), Par::Seq);
    matmul(&mut residual, Accum::Replace, a, &turned, one(), Par::Seq);
    matmul(&mut residual, Accum::Add, u, &scaled, from_f64(-1.0), Par::Seq);
    let share = from_f64::<T::Real>(len as f64) * eps::<T::Real>();
    residual.norm_l2() <= share * real(&s[0]) * probe.norm_l2()
}
