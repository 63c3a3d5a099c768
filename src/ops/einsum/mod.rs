//! Einstein summation, as diagonals, sums and products of pairs.

pub(super) mod factor;
mod order;
mod subscripts;

use self::factor::Factor;
use self::subscripts::Subscripts;
use super::transfer::common_meta;
use crate::array::Array;
use crate::error::ensure;
use crate::shape::Shape;

/// The search for an order takes time that is cubic in the number of operands.
const MAX_OPERANDS: usize = 256;

impl Array {
    /// A sum of products in Einstein's notation, as NumPy's `einsum`. Nothing is conjugated.
    ///
    /// `subscripts` gives each axis of each operand a letter, with commas between operands, and
    /// after `->` those of the result. All other letters are summed over.
    ///
    /// - Without `->`, the result has the letters that appear once, in ASCII order.
    /// - `...` stands for an operand's other axes, which broadcast. Without `->` they come first.
    /// - A letter that one operand repeats takes a diagonal.
    /// - An axis of length 1 broadcasts against other operands' axes of its letter.
    ///
    /// Up to 8 operands are multiplied in the order with the fewest terms, and up to 256 in an
    /// order that keeps each next product small.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let a = Array::new([1.0, 2.0, 3.0, 4.0], [2, 2]);
    /// let x = Array::new([1.0, 0.0, 1.0, -1.0, 0.0, 2.0], [3, 2]);
    /// let forms = Array::einsum("...i,ij,...j->...", [&x, &a, &x]);
    /// assert_eq!(forms.to_vec::<f64>()?, [1.0, 0.0, 16.0]);
    /// assert_eq!(Array::einsum("ii", [&a]).item::<f64>()?, 5.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn einsum(subscripts: &str, operands: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        let operands: Vec<Self> =
            operands.into_iter().take(MAX_OPERANDS + 1).map(Into::into).collect();
        Self::operation_on("einsum", &operands, |metas| {
            ensure!(!metas.is_empty(), Argument, "needs at least one array");
            ensure!(metas.len() <= MAX_OPERANDS, Limit, "takes at most {MAX_OPERANDS} arrays");
            let shapes: Vec<&[usize]> = metas.iter().map(|meta| &*meta.shape).collect();
            let Subscripts { inputs, output, lengths } = Subscripts::parse(subscripts, &shapes)?;
            let common = common_meta(metas)?;
            let common = common.with_type(common.ty.numeric());

            let mut factors = Vec::new();
            for (operand, labels) in operands.iter().zip(inputs) {
                factors.push(Factor::new(operand.converted_like(&common), labels)?);
            }
            // A label that is only in one factor is summed there, before any product.
            let wanted = factor::set_of(&output);
            let needed_beside =
                |factors: &[Factor]| factors.iter().fold(wanted, |set, factor| set | factor.set());
            for _ in 0..factors.len() {
                let factor = factors.remove(0);
                factors.push(factor.summed(needed_beside(&factors)));
            }
            let sets = factors.iter().map(Factor::set).collect();
            for (first, second) in order::pairs(sets, wanted, &lengths) {
                let (right, left) = (factors.remove(second), factors.remove(first));
                factors.push(left.times(&right, needed_beside(&factors))?);
            }
            let shape: Shape = output.iter().map(|&label| lengths[label]).collect();
            Ok(factors[0].aligned(&output)?.reshaped(&shape))
        })
    }
}
