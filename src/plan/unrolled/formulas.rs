//! The routines as straight-line scalar code, in which selects stand for branches.

use std::ops::{Add, Div, Mul, Sub};

use crate::dtype::{DType, Type};
use crate::graph::{Form, Routine, Solve};
use crate::scalar::builder::Builder;
use crate::scalar::function::{Function, Typed};
use crate::scalar::integer::Bitwise;
use crate::scalar::program::{Kind, Output};
use crate::scalar::real::Compare;
use crate::scalar::table::{Binary, Unary};

/// A value of any type in a program under construction.
#[derive(Clone, Copy)]
pub(in crate::plan) struct Number<'b>(&'b Builder, Typed);

/// Its columns.
pub(super) type Matrix<'b> = Vec<Vec<Number<'b>>>;

impl<'b> Number<'b> {
    pub fn input(builder: &'b Builder, index: usize, dtype: DType) -> Self {
        Self(builder, Typed::input(builder, index, Type::strong(dtype)))
    }

    pub fn constant(builder: &'b Builder, value: f64, dtype: DType) -> Self {
        let part = |value| builder.literal(value, Kind::of(dtype));
        let im = dtype.is_complex().then(|| part(0.0));
        Self(builder, Typed { re: part(value), im, ty: Type::strong(dtype) })
    }

    pub fn output(self) -> Output {
        self.1.output()
    }

    fn like(self, value: f64) -> Self {
        Self::constant(self.0, value, self.1.ty.dtype)
    }

    fn integer(self, value: usize) -> Self {
        Self::constant(self.0, value as f64, DType::I64)
    }

    fn apply(self, function: Function, others: &[Self]) -> Self {
        let operands: Vec<Typed> = [self].iter().chain(others).map(|number| number.1).collect();
        Self(self.0, function.apply(self.0, &operands).expect("these formulas are well typed"))
    }

    fn unary(self, function: Unary) -> Self {
        self.apply(Function::Unary(function), &[])
    }

    fn conj(self) -> Self {
        self.apply(Function::Conj, &[])
    }

    fn is(self, comparison: Compare, other: Self) -> Self {
        self.apply(Function::Compare(comparison), &[other])
    }

    pub fn select(self, then: Self, otherwise: Self) -> Self {
        self.apply(Function::Select, &[then, otherwise])
    }

    /// `|re| + |im|`, by which LAPACK too chooses its pivots.
    fn size(self) -> Self {
        let part = |part| self.apply(part, &[]).unary(Unary::Abs);
        if self.1.im.is_some() {
            part(Function::Re) + part(Function::Im)
        } else {
            part(Function::Re)
        }
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl $operator for Number<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.apply(Function::Binary(Binary::$operator), &[other])
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

/// A solve has one right-hand side.
pub(super) fn apply(routine: Routine, mut operands: Vec<Matrix<'_>>) -> Vec<Matrix<'_>> {
    let mut first = operands.remove(0);
    match routine {
        Routine::Cholesky => vec![cholesky(first)],
        Routine::Lu => lu(first),
        Routine::Qr => qr(first),
        Routine::Solve(how) => vec![vec![solve(how, first.remove(0), &operands)]],
        Routine::Sort => sort(&first[0]),
        Routine::Eigh | Routine::Svd => unreachable!("these iterate, and do not unroll"),
    }
}

/// A pivot that is not positive gives zero or NaN on the diagonal.
fn cholesky(mut a: Matrix<'_>) -> Matrix<'_> {
    for j in 0..a.len() {
        for i in j..a.len() {
            a[j][i] = (0..j).fold(a[j][i], |rest, k| rest - a[k][i] * a[k][j].conj());
        }
        let (root, zero) = (a[j][j].apply(Function::Re, &[]).unary(Unary::Sqrt), a[j][j].like(0.0));
        a[j][..j].fill(zero);
        a[j][j] = root.apply(Function::Cast(zero.1.ty), &[]);
        a[j][j + 1..].iter_mut().for_each(|below| *below = *below / root);
    }
    a
}

/// Exchanges element `k` with the one that `pivot` names, which is not before it.
fn swap<'b>(column: &mut [Number<'b>], k: usize, pivot: Number<'b>) {
    let own = column[k];
    for i in k + 1..column.len() {
        let is_named = pivot.is(Compare::Eq, pivot.integer(i + 1));
        column[k] = is_named.select(column[i], column[k]);
        column[i] = is_named.select(own, column[i]);
    }
}

fn lu(mut a: Matrix<'_>) -> Vec<Matrix<'_>> {
    let (len, mut pivots) = (a.len(), Vec::new());
    for k in 0..len {
        let (mut pivot, mut largest) = (a[k][k].integer(k + 1), a[k][k].size());
        for (i, candidate) in a[k].iter().enumerate().skip(k + 1) {
            let is_larger = largest.is(Compare::Lt, candidate.size());
            pivot = is_larger.select(pivot.integer(i + 1), pivot);
            largest = is_larger.select(candidate.size(), largest);
        }
        a.iter_mut().for_each(|column| swap(column, k, pivot));
        pivots.push(pivot);
        for i in k + 1..len {
            a[k][i] = a[k][i] / a[k][k];
            (k + 1..len).for_each(|j| a[j][i] = a[j][i] - a[k][i] * a[j][k]);
        }
    }
    vec![a, vec![pivots]]
}

fn solve<'b>(how: Solve, mut x: Vec<Number<'b>>, system: &[Matrix<'b>]) -> Vec<Number<'b>> {
    let (len, is_lu) = (x.len(), how.form == Form::Lu);
    let entry = |i: usize, j: usize| if how.transposed { system[0][i][j] } else { system[0][j][i] };
    // Substitutes through the stored lower triangle, or the upper.
    let substitute = |x: &mut Vec<Number<'b>>, is_lower: bool| {
        let place = |step: usize| if is_lower != how.transposed { step } else { len - 1 - step };
        for (step, i) in (0..len).map(place).enumerate() {
            let rest = (0..step).map(place).fold(x[i], |rest, j| rest - entry(i, j) * x[j]);
            x[i] = if is_lu && is_lower { rest } else { rest / entry(i, i) };
        }
    };
    if !is_lu {
        substitute(&mut x, true);
    } else if how.transposed {
        [false, true].into_iter().for_each(|is_lower| substitute(&mut x, is_lower));
        (0..len).rev().for_each(|k| swap(&mut x, k, system[1][0][k]));
    } else {
        (0..len).for_each(|k| swap(&mut x, k, system[1][0][k]));
        [true, false].into_iter().for_each(|is_lower| substitute(&mut x, is_lower));
    }
    x
}

/// By Givens rotations, each of which clears one element below the diagonal.
fn qr(mut a: Matrix<'_>) -> Vec<Matrix<'_>> {
    let (columns, rows, one) = (a.len(), a[0].len(), a[0][0].like(1.0));
    let mut rotations = Vec::new();
    for (k, i) in (0..columns).flat_map(|k| (k + 1..rows).map(move |i| (k, i))) {
        let [top, low] = [k, i].map(|row| a[k][row].unary(Unary::Abs));
        let radius = top.apply(Function::Binary(Binary::Hypot), &[low]);
        let is_clear = radius.is(Compare::Eq, radius.like(0.0));
        let c = is_clear.select(one, a[k][k] / radius);
        let s = is_clear.select(one.like(0.0), a[k][i] / radius);
        for x in &mut a[k..] {
            (x[k], x[i]) = (c.conj() * x[k] + s.conj() * x[i], c * x[i] - s * x[k]);
        }
        rotations.push((k, i, c, s));
    }
    let column = |j: usize| {
        let mut x: Vec<_> = (0..rows).map(|i| one.like(f64::from(i == j))).collect();
        for &(k, i, c, s) in rotations.iter().rev().filter(|rotation| rotation.0 <= j) {
            (x[k], x[i]) = (c * x[k] - s.conj() * x[i], s * x[k] + c.conj() * x[i]);
        }
        x
    };
    let q = (0..columns).map(column).collect();
    a.iter_mut().for_each(|column| column.truncate(columns));
    vec![q, a]
}

/// Each element's rank is the count of those that come before it.
fn sort<'b>(x: &[Number<'b>]) -> Vec<Matrix<'b>> {
    let integer = |value| x[0].integer(value);
    let comes_first = |i: usize, j: usize| {
        let (early, late) = (x[i.min(j)], x[i.max(j)]);
        let is_nan = late.is(Compare::Ne, late);
        let stays = early.is(Compare::Le, late).apply(Function::Bitwise(Bitwise::Or), &[is_nan]);
        stays.select(integer(usize::from(i < j)), integer(usize::from(i > j)))
    };
    let others = |j: usize| (0..x.len()).filter(move |&i| i != j);
    let rank = |j: usize| others(j).fold(integer(0), |rank, i| rank + comes_first(i, j));
    let moved = |items: &[Number<'b>]| {
        let at = |place: usize| {
            let has_place = |j: usize| rank(j).is(Compare::Eq, integer(place));
            (1..x.len()).fold(items[0], |found, j| has_place(j).select(items[j], found))
        };
        vec![(0..x.len()).map(at).collect()]
    };
    vec![moved(x), moved(&Vec::from_iter((0..x.len()).map(integer)))]
}
