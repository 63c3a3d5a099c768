//! Prints arrays as NumPy does. This file picks the elements and lays them out in brackets.

mod numbers;

use std::fmt;

use num_complex::{Complex32, Complex64};

use self::numbers::Spell;
use super::{Array, evaluate};
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::{Node, Primitive, Region};
use crate::shape::{self, Shape};

const LINE_WIDTH: usize = 75;

/// An array of more elements than this shows only [`EDGE`] of them at each end of each axis.
const SUMMARY_THRESHOLD: usize = 1000;
const EDGE: usize = 3;

/// Prints the elements as NumPy's `print` does, and so runs the work behind them.
///
/// A precision, as in `{:.3}`, fixes the number of decimals. Of more than 1,000 elements, only
/// those near the corners are copied to the host and shown. An array that has failed shows its
/// error, and one that is being traced shows `<traced>`.
///
/// ```
/// use dualcast::*;
///
/// let x = Array::new([1.0, 2.5, -3.0, 40.0], [2, 2]);
/// assert_eq!(format!("{x}"), "[[ 1.   2.5]\n [-3.  40. ]]");
/// assert_eq!(format!("{:.2}", x.mean()), "10.12");
/// assert_eq!(format!("{:?}", x.slice(0)), "Array([1. , 2.5], shape=[2], dtype=F64, device=cpu)");
/// ```
impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.text(f.precision(), "", 0);
        // Unlike `pad`, this does not take the precision for a length to cut the text to.
        let sign = text.strip_prefix('-');
        f.pad_integral(sign.is_none(), "", sign.unwrap_or(&text))
    }
}

/// Prints the elements as `Display` does but with commas, and then the shape, type and device.
impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const OPENING: &str = "Array(";
        write!(f, "{OPENING}{}", self.text(f.precision(), ",", OPENING.len()))?;
        if let Ok(meta) = self.meta() {
            write!(f, ", shape={:?}, dtype={}, device={}", meta.shape, meta.dtype(), meta.device)?;
        }
        f.write_str(")")
    }
}

impl Array {
    /// The elements with `comma` after each but the last, for a text that starts at `column`.
    fn text(&self, precision: Option<usize>, comma: &str, column: usize) -> String {
        let attempt = || -> Result<String> {
            let meta = self.meta()?;
            if self.node()?.is_traced() {
                return Ok("<traced>".into());
            }
            let is_summary = meta.count() > SUMMARY_THRESHOLD;
            let is_cut = Vec::from_iter(meta.shape.iter().map(|&len| is_summary && len > 2 * EDGE));
            let shown = Shown { whole: &meta.shape, is_cut };
            let words = match meta.dtype() {
                DType::F32 => shown.words::<f32>(self, precision),
                DType::F64 => shown.words::<f64>(self, precision),
                DType::C64 => shown.words::<Complex32>(self, precision),
                DType::C128 => shown.words::<Complex64>(self, precision),
                DType::I64 => shown.words::<i64>(self, precision),
                DType::Bool => shown.words::<bool>(self, precision),
            }?;
            Ok(if words.is_empty() { "[]".into() } else { shown.nest(&words, 0, comma, column) })
        };
        attempt().unwrap_or_else(|error| format!("<failed in {error}>"))
    }
}

/// The part of an array that is printed.
struct Shown<'a> {
    whole: &'a [usize],
    /// For each axis, whether its middle is left out.
    is_cut: Vec<bool>,
}

impl Shown<'_> {
    fn len(&self, axis: usize) -> usize {
        if self.is_cut[axis] { 2 * EDGE } else { self.whole[axis] }
    }

    /// A word for each element that is shown, in row-major order.
    fn words<T: Spell>(&self, array: &Array, precision: Option<usize>) -> Result<Vec<String>> {
        if self.whole.is_empty() {
            return Ok(vec![array.read::<T>()?[0].alone(precision)]);
        }
        let is_whole = !self.is_cut.contains(&true);
        let elements = if is_whole { array.read()? } else { self.corners(array)? };
        Ok(T::aligned(&elements, precision))
    }

    fn corners<T: Spell>(&self, array: &Array) -> Result<Vec<T>> {
        let cut = Vec::from_iter((0..self.whole.len()).filter(|&axis| self.is_cut[axis]));
        let mut block = Shape::from_slice(self.whole);
        cut.iter().for_each(|&axis| block[axis] = EDGE);
        let meta = array.meta()?.with_shape(block.clone());
        // Bit k of a corner's number tells at which end of the k-th cut axis it lies.
        let corner = |number: usize| {
            let mut start: Shape = block.iter().map(|_| 0).collect();
            for (bit, &axis) in cut.iter().enumerate() {
                start[axis] = (number >> bit & 1) * (self.whole[axis] - EDGE);
            }
            let region =
                Region { start, step: block.iter().map(|_| 1).collect(), shape: block.clone() };
            Array::record(Primitive::Slice(region), [array], meta.clone())
        };
        let corners = Vec::from_iter((0..1 << cut.len()).map(corner));
        let nodes: Vec<Node> = corners.iter().map(|c| c.node().cloned()).collect::<Result<_>>()?;
        evaluate::evaluate(&nodes)?;
        let corners: Vec<Vec<T>> = corners.iter().map(Array::read).collect::<Result<_>>()?;

        let element = |mut place: usize| {
            let (mut corner, mut offset, mut stride) = (0, 0, 1);
            for axis in (0..block.len()).rev() {
                let index = place % self.len(axis);
                place /= self.len(axis);
                if self.is_cut[axis] {
                    corner = corner << 1 | (index / EDGE);
                }
                offset += index % block[axis] * stride;
                stride *= block[axis];
            }
            corners[corner][offset]
        };
        Ok((0..shape::count(&block) << cut.len()).map(element).collect())
    }

    /// The brackets of `axis` and of those after it, around `words`.
    fn nest(&self, words: &[String], axis: usize, comma: &str, column: usize) -> String {
        let Some(axes_within) = self.whole.len().checked_sub(axis + 1) else {
            return words[0].clone();
        };
        let members = words.chunks(words.len() / self.len(axis));
        let mut members =
            Vec::from_iter(members.map(|member| self.nest(member, axis + 1, comma, column + 1)));
        if self.is_cut[axis] {
            members.insert(EDGE, "...".into());
        }
        let indent = " ".repeat(column + 1);
        if axes_within > 0 {
            let between = format!("{comma}{}{indent}", "\n".repeat(axes_within));
            return format!("[{}]", members.join(&between));
        }
        // Each line leaves room for all the closing brackets.
        let width = LINE_WIDTH - self.whole.len();
        let (mut text, mut end) = (format!("[{}", members[0]), indent.len() + members[0].len());
        for word in &members[1..] {
            text += comma;
            end += comma.len() + 1 + word.len();
            if end > width {
                text.truncate(text.trim_end().len());
                text += &format!("\n{indent}{word}");
                end = indent.len() + word.len();
            } else {
                text += &format!(" {word}");
            }
        }
        text + "]"
    }
}
