//! Operations whose result has a length that depends on values. They read that length, so they
//! cannot be traced.

use super::order::check_order;
use crate::array::Array;
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::shape;

/// The distinct elements of an array, from [`Array::unique`]. Positions count in row-major order.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unique {
    /// The distinct elements, ascending. Each takes its slope from its first occurrence.
    pub values: Array,
    /// The position at which each first occurs.
    pub positions: Array,
    /// How often each occurs.
    pub counts: Array,
    /// For each element of the array, its position in `values`.
    pub inverse: Array,
}

impl Array {
    /// The positions of the elements that are not zero, in row-major order: an `I64` matrix with a
    /// row for each, and a column for each axis.
    ///
    /// This waits for their number, so it is an error on a traced value, as under
    /// [`compile`](crate::compile), [`vmap`](crate::vmap) or a loop. There, use [`select`](Self::select).
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// assert_eq!(Array::new([0, 5, 7, 0], [2, 2]).nonzero().to_vec::<i64>()?, [0, 1, 1, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn nonzero(&self) -> Self {
        Self::operation("nonzero", [self], |[meta]| {
            let flat = self.ne(0).flatten().true_positions()?;
            let mut rest = flat.unsqueeze(1);
            let mut columns = vec![rest.slice_axis(1, ..0)];
            for &len in meta.shape.iter().rev() {
                let own = &rest % len;
                // No array in memory has 2⁵³ elements, so this quotient is exact.
                rest = ((rest - &own) / len).cast(DType::I64);
                columns.insert(0, own);
            }
            Ok(Self::concat(&columns, 1))
        })
    }

    /// The elements, or slices, where a `Bool` mask over this array's first axes is true, along one
    /// axis in their place. It is NumPy's `x[mask]`, and waits as [`nonzero`](Self::nonzero) does.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([1.0, -2.0, 3.0], [3]);
    /// assert_eq!(x.filter(x.gt(0.0)).to_vec::<f64>()?, [1.0, 3.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn filter(&self, mask: impl Into<Self>) -> Self {
        let mask = mask.into();
        Self::operation("filter", [self, &mask], |[meta, given]| {
            let (own, dtype, given) = (&meta.shape, given.dtype(), &given.shape);
            ensure!(
                dtype == DType::Bool,
                Type,
                "the mask must be Bool, but is {dtype}: compare first"
            );
            ensure!(
                own.starts_with(given),
                Shape,
                "a mask of shape {given:?} does not match the first axes of shape {own:?}"
            );
            let rows = self.reshaped(&[&[shape::count(given)], &own[given.len()..]].concat());
            Ok(rows.take(0, mask.flatten().true_positions()?))
        })
    }

    /// The distinct elements, and where and how often they occur. Each NaN is distinct, and 0 is −0.
    /// It waits as [`nonzero`](Self::nonzero) does.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let Unique { values, counts, .. } = Array::new([7, 2, 7], [3]).unique();
    /// assert_eq!((values.to_vec::<i64>()?, counts.to_vec::<i64>()?), (vec![2, 7], vec![1, 2]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn unique(&self) -> Unique {
        let [values, positions, counts, inverse] = Self::operations("unique", [self], |[meta]| {
            let (flat, len) = (self.flatten(), meta.count());
            check_order(meta.dtype())?;
            let order = flat.argsort(0);
            let sorted = flat.take(0, &order);
            let is_first = sorted.ne(sorted.roll(0, 1)) | Self::iota(len, meta.device).eq(0);
            let starts = is_first.true_positions()?;
            let (positions, ends) = (order.take(0, &starts), starts.pad(0, 0, 1, len).slice(1..));
            let inverse = order.zeros_like().scatter_add(0, &order, is_first.cumsum(0) - 1);
            Ok([flat.take(0, &positions), positions, ends - starts, inverse.reshaped(&meta.shape)])
        });
        Unique { values, positions, counts, inverse }
    }

    /// Where this vector of `Bool`s is true.
    fn true_positions(&self) -> Result<Self> {
        let (meta, totals) = (self.meta()?, self.cumsum(0));
        ensure!(
            !self.node()?.is_traced(),
            Tracing,
            "the result's length depends on values, which a trace does not have: use select"
        );
        let count = self.sum().item::<i64>()? as usize;
        // Each position adds itself, or nothing, to the last place that is filled so far.
        let (all, places) = (Self::iota(meta.count(), meta.device), Self::iota(count, meta.device));
        if count == 0 {
            return Ok(places);
        }
        Ok(places.zeros_like().scatter_add(0, (totals - 1).maximum(0), all.masked(self)))
    }
}
