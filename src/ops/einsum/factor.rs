//! Arrays with labelled axes, and the product of two of them.

use smallvec::SmallVec;

use crate::array::Array;
use crate::error::Result;
use crate::shape::{self, MAX_RANK, Shape};

/// A bit for each label.
pub(in crate::ops) type LabelSet = u64;

/// Labels are the numbers below this.
pub(super) const LABELS: usize = LabelSet::BITS as usize;

pub(in crate::ops) type Labels = SmallVec<[usize; 4]>;

/// The most terms for each element read or written at which a long batch of products is still
/// bound by memory. Square matrices reach it at 12 rows.
const MAX_SHORT_INTENSITY: f64 = 4.0;

pub(in crate::ops) fn set_of(labels: &[usize]) -> LabelSet {
    labels.iter().fold(0, |set, label| set | 1 << label)
}

/// An array with another label on each axis. It has no axis of length 1, so that a label has the
/// same length in all factors that have it.
pub(in crate::ops) struct Factor {
    array: Array,
    labels: Labels,
}

impl Factor {
    /// Takes the diagonal of axes that share a label, and drops those of length 1.
    pub fn new(mut array: Array, mut labels: Labels) -> Result<Self> {
        let repeat = |labels: &Labels| {
            let earlier = |at: usize| labels[..at].iter().position(|&label| label == labels[at]);
            (0..labels.len()).find_map(|at| Some((earlier(at)?, at)))
        };
        while let Some((first, second)) = repeat(&labels) {
            let last = labels.len() - 1;
            let square = array.with_axis_moved(second, last).with_axis_moved(first, last - 1);
            array = square.diagonal(0).with_axis_moved(last - 1, first);
            labels.remove(second);
        }
        let axes = labels.into_iter().zip(array.shape()?.iter().copied());
        let (labels, shape): (Labels, Shape) = axes.filter(|&(_, len)| len != 1).unzip();
        Ok(Self { array: array.reshaped(&shape), labels })
    }

    pub fn set(&self) -> LabelSet {
        set_of(&self.labels)
    }

    /// Its labels that are in `set`, in its own order.
    fn among(&self, set: LabelSet) -> Labels {
        self.labels.iter().copied().filter(|label| set >> label & 1 == 1).collect()
    }

    fn axis(&self, label: usize) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    /// The length of each of `labels`, or 1 where it has none.
    fn lengths(&self, labels: &[usize]) -> Result<Shape> {
        let shape = self.array.shape()?;
        Ok(labels.iter().map(|&label| self.axis(label).map_or(1, |axis| shape[axis])).collect())
    }

    /// The array with its axes in the order of `labels`, which include all of its own.
    fn ordered(&self, labels: &[usize]) -> Array {
        self.array.permuted(&labels.iter().filter_map(|&label| self.axis(label)).collect::<Shape>())
    }

    /// The array with an axis for each of `labels`, which include all of its own.
    pub fn aligned(&self, labels: &[usize]) -> Result<Array> {
        Ok(self.ordered(labels).reshaped(&self.lengths(labels)?))
    }

    /// Summed over all labels but those that are `kept`.
    pub fn summed(&self, kept: LabelSet) -> Self {
        let axes: Shape = self.among(!kept).iter().filter_map(|&label| self.axis(label)).collect();
        Self { array: self.array.sum_axes(&axes[..]), labels: self.among(kept) }
    }

    /// The product, summed over the shared labels that are not `kept`. Both have one numeric type.
    pub fn times(&self, other: &Self, kept: LabelSet) -> Result<Self> {
        let shared = self.set() & other.set();
        let (batch, inner) = (self.among(shared & kept), self.among(shared & !kept));
        let (rows, columns) = (self.among(!shared), other.among(!shared));
        let count = |of: &Self, labels: &Labels| of.lengths(labels).map(|all| shape::count(&all));
        let (members, m) = (count(self, &batch)?, count(self, &rows)?);
        let (k, n) = (count(self, &inner)?, count(other, &columns)?);

        // A matrix product may have to move its operands first, and a fused sum never does. But
        // `vmap` turns a product with a vector into one of matrices, so that stays one if it can.
        let is_grouped =
            self.is_matrix(&batch, &rows, &inner) && other.is_matrix(&batch, &inner, &columns);
        let is_thin = k == 1 || (m == 1 || n == 1) && !is_grouped;
        let is_float = self.array.dtype()?.is_float();
        let fits = (self.set() | other.set()).count_ones() as usize <= MAX_RANK;
        if fits && (!is_float || is_thin || is_long_batch_of_short(members, [m, k, n])) {
            let is_larger = self.array.size()? >= other.array.size()?;
            let labels = if is_larger { self.merged(other) } else { other.merged(self) };
            let array = self.aligned(&labels)? * other.aligned(&labels)?;
            return Ok(Self { array, labels }.summed(kept));
        }

        let left = self.matrices([&batch, &rows, &inner], [members, m, k]);
        let right = other.matrices([&batch, &inner, &columns], [members, k, n]);
        let product = if is_float {
            left.matmul(right)
        } else {
            (left.unsqueeze(-1) * right.unsqueeze(1)).sum_axes(2)
        };
        let shape = [self.lengths(&batch)?, self.lengths(&rows)?, other.lengths(&columns)?];
        let labels = [batch, rows, columns].concat().into();
        Ok(Self { array: product.reshaped(&shape.concat()), labels })
    }

    /// The array with each group of labels merged into one axis. If that takes a copy, the axis
    /// that is last in memory stays last there, since a product reads transposes as they lie.
    fn matrices(
        &self,
        [batch, rows, columns]: [&[usize]; 3],
        [members, m, n]: [usize; 3],
    ) -> Array {
        if self.labels.last().is_some_and(|last| rows.contains(last)) {
            self.ordered(&[batch, columns, rows].concat()).reshaped(&[members, n, m]).transpose()
        } else {
            self.ordered(&[batch, rows, columns].concat()).reshaped(&[members, m, n])
        }
    }

    /// Whether its axes already make up a batch of these matrices, or of their transposes.
    fn is_matrix(&self, batch: &[usize], rows: &[usize], columns: &[usize]) -> bool {
        [[batch, rows, columns], [batch, columns, rows]]
            .iter()
            .any(|all| *self.labels == all.concat())
    }

    /// Its labels, with each new one of `other` before the label that follows it there. So both
    /// are read in the order of their memory, where that is possible.
    fn merged(&self, other: &Self) -> Labels {
        let (mut labels, mut place) = (self.labels.clone(), self.labels.len());
        for &label in other.labels.iter().rev() {
            match labels.iter().position(|&known| known == label) {
                Some(found) => place = found,
                None => labels.insert(place, label),
            }
        }
        labels
    }
}

/// Whether `members` products of m×k and k×n matrices gain nothing from a matrix product's reuse.
fn is_long_batch_of_short(members: usize, sides: [usize; 3]) -> bool {
    let [m, k, n] = sides.map(|side| side as f64);
    let is_short = m * k * n <= MAX_SHORT_INTENSITY * (m * k + k * n + m * n);
    is_short && sides.iter().all(|&side| side <= members)
}
