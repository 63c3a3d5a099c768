//! Searching sorted tables, and interpolating in them.

use super::order::ordered_axis;
use super::transfer::common_meta;
use crate::array::Array;
use crate::dtype::{DType, Type};
use crate::error::{Result, ensure, error};
use crate::graph::Meta;
use crate::shape::{self, Shape};

impl Array {
    /// For each query, the first `I64` position at which it could enter this table and leave it
    /// [sorted](Self::sort) along its last axis.
    ///
    /// One table serves queries of any shape. A batch of tables takes its queries along their last
    /// axis, and the leading axes broadcast.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let (table, queries) = (Array::new([1, 3, 3], [3]), Array::new([0, 3, 4], [3]));
    /// assert_eq!(table.searchsorted(&queries).to_vec::<i64>()?, [0, 1, 3]);
    /// assert_eq!(table.searchsorted_right(&queries).to_vec::<i64>()?, [0, 3, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn searchsorted(&self, queries: impl Into<Self>) -> Self {
        let queries = queries.into();
        Self::operation("searchsorted", [self, &queries], |_| {
            self.count_while(&queries, |x, query| x.lt(query) | query.is_nan() & !x.is_nan())
        })
    }

    /// [`searchsorted`](Self::searchsorted) for the last such position.
    #[track_caller]
    pub fn searchsorted_right(&self, queries: impl Into<Self>) -> Self {
        let queries = queries.into();
        Self::operation("searchsorted_right", [self, &queries], |_| {
            self.count_while(&queries, |x, query| x.le(query) | query.is_nan())
        })
    }

    /// At these points, the piecewise linear function that has `values` at the ascending `knots`, and
    /// is constant beyond them. It is differentiable in all three.
    ///
    /// Knots and values lie along their last axes, and batches are as for
    /// [`searchsorted`](Self::searchsorted). At a repeated knot, the last value counts.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let (knots, values) = (Array::new([0.0, 2.0], [2]), Array::new([10.0, 20.0], [2]));
    /// let y = Array::new([-1.0, 0.5, 3.0], [3]).interp(&knots, &values);
    /// assert_eq!(y.to_vec::<f64>()?, [10.0, 12.5, 20.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn interp(&self, knots: impl Into<Self>, values: impl Into<Self>) -> Self {
        let (knots, values) = (knots.into(), values.into());
        Self::operation("interp", [self, &knots, &values], |[_, table, given]| {
            let (own, given) = (&table.shape, &given.shape);
            let len = own[ordered_axis(-1, table)?];
            ensure!(
                len > 0 && given.last() == Some(&len),
                Shape,
                "knots of shape {own:?} need a value each, and one at least, but got {given:?}"
            );
            let after = knots.searchsorted_right(self);
            let (low, high) = ((&after - 1).maximum(0), after.minimum(len - 1));
            let (left, right) = (knots.entries(&low)?, knots.entries(&high)?);
            let weight = (low.ne(&high) | self.is_nan()).select((self - &left) / (right - left), 0);
            Ok(values.entries(&low)?.blend(&values.entries(&high)?, &weight))
        })
    }

    /// The elements at `positions` along the last axis, with batches as for a search.
    fn entries(&self, positions: &Self) -> Result<Self> {
        let (own, given) = (self.shape()?, positions.shape()?);
        if own.len() == 1 {
            return Ok(self.take(0, positions));
        }
        let aligned = |x: &Self, shape: &[usize]| {
            let ones = std::iter::repeat_n(1, own.len().max(given.len()) - shape.len());
            x.reshaped(&ones.chain(shape.iter().copied()).collect::<Shape>())
        };
        Ok(aligned(self, own).gather(-1, aligned(positions, given)))
    }

    /// How many first elements come before each query, by bisection.
    fn count_while(&self, queries: &Self, is_before: fn(&Self, &Self) -> Self) -> Result<Self> {
        let (table, given) = (self.meta()?, queries.meta()?);
        let common = common_meta(&[table, given])?;
        let (last, own, given) = (ordered_axis(-1, &common)?, &table.shape, &given.shape);
        let lines: Shape = own[..last].iter().copied().chain((last > 0).then_some(1)).collect();
        let shape = shape::broadcast(&lines, given).map_err(|_| {
            error!(Shape, "the leading axes of shapes {own:?} and {given:?} do not broadcast")
        })?;
        let (table, queries) = (self.stop_gradient(), queries.stop_gradient());
        let mut count = Self::filled(&Meta { shape, ty: Type::strong(DType::I64), ..common }, 0.0);
        let mut left = own[last];
        // The answer lies within `count..=count + left`.
        while left > 0 {
            let step = left.div_ceil(2);
            let probe = table.entries(&(&count + (step - 1)))?;
            count = is_before(&probe, &queries).select(&count + step, count);
            left -= step;
        }
        Ok(count)
    }
}
