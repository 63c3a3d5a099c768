//! Reading and replacing a stretch of an axis that starts where an array says.

use smallvec::smallvec;

use super::gather::check_positions;
use super::rules::{Applied, Batch, Linear, Term};
use super::transfer::{common_device, common_meta};
use crate::array::Array;
use crate::error::{Result, Site, ensure};
use crate::graph::{Gather, Meta, Primitive, Update};
use crate::shape::{self, Shape};

impl Array {
    /// The `len` slices along `axis` from `start` on, where `start` is one `I64` that may be known
    /// only at run time, such as a loop's counter. For one slice without its axis, see
    /// [`take`](Self::take).
    ///
    /// A window that is not within the axis is an error, which the read or transform that runs this
    /// work returns. A negative start is never within it.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([1.0, 2.0, 3.0, 4.0], [4]);
    /// assert_eq!(x.slice_at(0, x.argmin(0) + 1, 2).to_vec::<f64>()?, [2.0, 3.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn slice_at(&self, axis: isize, start: impl Into<Self>, len: usize) -> Self {
        let (start, site) = (start.into(), Site::here("slice_at"));
        Self::operation("slice_at", [self, &start], |[table, offset]| {
            let axis = shape::axis(axis, &table.shape)?;
            check_window(table, axis, offset, len)?;
            let device = common_device(&[table, offset])?;
            Ok(self.moved(device).window(Update { axis, site }, &start.reshaped(&[]), len))
        })
    }

    /// A copy of this array in which `values` replace the window that
    /// [`slice_at`](Self::slice_at) would read. Their length along `axis` is the window's, and their
    /// other axes broadcast. If they have fewer axes than this array, they are one slice.
    ///
    /// A loop that carries the array updates it in place, and so does its pullback.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([1.0, 2.0, 3.0, 4.0], [4]);
    /// assert_eq!(x.set_slice_at(0, x.argmax(0), 0.0).to_vec::<f64>()?, [1.0, 2.0, 3.0, 0.0]);
    /// let pair = Array::new([8.0, 9.0], [2]);
    /// assert_eq!(x.set_slice_at(0, 1, pair).to_vec::<f64>()?, [1.0, 8.0, 9.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn set_slice_at(
        &self,
        axis: isize,
        start: impl Into<Self>,
        values: impl Into<Self>,
    ) -> Self {
        let (start, values, site) = (start.into(), values.into(), Site::here("set_slice_at"));
        Self::operation("set_slice_at", [self, &start, &values], |[table, offset, given]| {
            let (axis, mut window) = (shape::axis(axis, &table.shape)?, table.shape.clone());
            let values = if given.shape.len() < window.len() {
                window.remove(axis);
                let slice = values.broadcast_to(&window);
                window.insert(axis, 1);
                slice.reshaped(&window)
            } else {
                window[axis] = given.shape[axis];
                values.broadcast_to(&window)
            };
            let (len, width) = (table.shape[axis], window[axis]);
            check_window(table, axis, offset, width)?;
            let device = common_device(&[table, offset, given])?;
            let common = Meta { device, ..common_meta(&[table, given])? };
            values.meta()?;
            if width == 0 {
                return Ok(self.converted_like(&common));
            }

            // Looking both ends up checks them on the device.
            let (all, start) = (Self::iota(len, device), start.reshaped(&[]).moved(device));
            let checked = |end: &Self| {
                all.taken(Gather { axis: 0, wraps: false, are_classes: false, site }, end)
            };
            let start = match width - 1 {
                0 => checked(&start)?,
                more => checked(&start)?.minimum((checked(&(start + more))? - more).maximum(0)),
            };
            let [table, values] = [self, &values].map(|array| array.converted_like(&common));
            Ok(table.updated(Update { axis, site }, &start, &values))
        })
    }

    /// What `update` would replace, in windows of length `len`.
    pub(crate) fn window(&self, Update { axis, site }: Update, starts: &Self, len: usize) -> Self {
        let read = || {
            let (table, leading) = (self.meta()?, starts.shape()?);
            let mut line: Shape = smallvec![1; table.shape.len()];
            let mut spread = line.clone();
            line[axis] = len;
            spread[..leading.len()].copy_from_slice(leading);
            let starts = starts.moved(table.device).reshaped(&spread);
            let indices = starts + Self::iota(len, table.device).reshaped(&line);
            self.gathered(Gather { axis, wraps: false, are_classes: false, site }, &indices)
        };
        read().into()
    }

    /// `values` have this array's type and device, and its shape but along the axis.
    pub(crate) fn updated(&self, update: Update, starts: &Self, values: &Self) -> Self {
        self.then(|meta| {
            let operands = [self, &starts.moved(meta.device), values];
            Self::record(Primitive::Update(update), operands, meta.clone())
        })
    }
}

fn check_window(table: &Meta, axis: usize, start: &Meta, len: usize) -> Result<()> {
    let (shape, whole) = (&start.shape, table.shape[axis]);
    check_positions("a start", start.dtype())?;
    ensure!(start.count() == 1, Shape, "a start is one number, but has shape {shape:?}: use vmap");
    ensure!(len <= whole, Index, "a window of {len} does not fit an axis of length {whole}");
    Ok(())
}

impl Linear for Update {
    const INDICES: Option<usize> = Some(1);

    fn adjoint(&self, call: &Applied, operand: usize, cotangent: &Array) -> Term {
        let (starts, values) = (&call.operands[1], call.operand_meta(2));
        match operand {
            0 => Term::Table(cotangent.updated(*self, starts, &Array::filled(values, 0.0))),
            _ => Term::Dense(cotangent.window(*self, starts, values.shape[self.axis])),
        }
    }

    fn batched(&self, batch: &Batch<'_>) -> Array {
        let (starts, _) = &batch.operands[1];
        let is_shared = starts.shape().is_ok_and(<[usize]>::is_empty);
        let starts = if is_shared { starts.clone() } else { batch.operand(1) };
        batch.operand(0).updated(Self { axis: self.axis + 1, ..*self }, &starts, &batch.operand(2))
    }
}
