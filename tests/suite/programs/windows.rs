//! Steps that read and write at offsets which are known only at run time.

use dualcast::*;

use super::kinds::Takes::Any;
use super::kinds::{Kind, kind};
use super::propose::{Proposer, Step, step};

/// One of the `room` places at which a window fits.
#[derive(Clone, Copy, Debug)]
struct Offset {
    stride: usize,
    first: usize,
    room: usize,
}

impl Offset {
    /// From a counter, or else from where the array is largest.
    fn by(self, source: &Array) -> Array {
        let count = match (source.dtype(), source.size()) {
            (Ok(DType::I64), Ok(1)) => source.clone(),
            _ => source.re().flatten().argmax(0),
        };
        ((count * self.stride + self.first) % self.room).abs()
    }
}

/// A value for an offset to depend on, and how it does, for windows of this length.
fn offset(p: &mut Proposer<'_>, axis: isize, len: usize) -> Option<(usize, Offset)> {
    let counter = p.counter().filter(|_| !p.dice.one_in(6));
    let source = counter.or_else(|| p.operand(|shape| !shape.contains(&0)))?;
    let (stride, first) = (p.dice.pick(&[1, 1, 2, 3]), p.dice.below(3));
    Some((source, Offset { stride, first, room: p.len(axis) - len + 1 }))
}

/// An axis of `x`, and the length of a window along it.
fn window(p: &mut Proposer<'_>) -> Option<(isize, usize)> {
    let axis = p.axis()?;
    let any = p.dice.below(p.len(axis) + 1);
    Some((axis, p.dice.pick(&[1, 2, any]).min(p.len(axis))))
}

pub fn set_one_slice(p: &mut Proposer<'_>) -> Option<Step> {
    let (axis, mut slice) = (p.filled_axis()?, p.own.to_vec());
    slice.remove(p.place(axis));
    let (source, at) = offset(p, axis, 1)?;
    step!(x = p.x, y = p.within(&slice)?, i = source; axis, at => x.set_slice_at(axis, at.by(i), y))
}

pub fn move_a_window(p: &mut Proposer<'_>) -> Option<Step> {
    let (axis, len) = window(p)?;
    let ((source, from), (other, to)) = (offset(p, axis, len)?, offset(p, axis, len)?);
    step!(x = p.x, y = p.twin()?, i = source, j = other; axis, len, from, to => {
        x.set_slice_at(axis, to.by(j), y.slice_at(axis, from.by(i), len).cos())
    })
}

pub fn add_to_one_slice(p: &mut Proposer<'_>) -> Option<Step> {
    let (axis, mut slice) = (p.filled_axis()?, p.own.to_vec());
    slice[p.place(axis)] = 1;
    let (source, at) = offset(p, axis, 1)?;
    step!(x = p.x, y = p.within(&slice)?, i = source; axis, at, ones = vec![1; slice.len()] => {
        x.scatter_add(axis, at.by(i).reshape(&ones), y)
    })
}

pub fn windows() -> Vec<Kind> {
    vec![
        kind("slice_at", Any, |p| {
            let (axis, len) = window(p)?;
            let (source, at) = offset(p, axis, len)?;
            step!(x = p.x, i = source; axis, len, at => x.slice_at(axis, at.by(i), len))
        }),
        kind("take at an offset", Any, |p| {
            let axis = p.filled_axis()?;
            let (source, at) = offset(p, axis, 1)?;
            step!(x = p.x, i = source; axis, at => x.take(axis, at.by(i)))
        }),
        kind("set_slice_at", Any, set_one_slice),
        kind("set_slice_at from slice_at", Any, move_a_window),
        kind("scatter_add at an offset", Any, add_to_one_slice),
    ]
}
