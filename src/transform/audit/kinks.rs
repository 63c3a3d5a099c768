//! Where a step has no one slope.

use super::run::Step;
use super::variation::moves;
use crate::array::Array;
use crate::dtype::DType;
use crate::graph::{Primitive, Reduction};
use crate::scalar::complex::Holomorphic;
use crate::scalar::program::{Id, Op};
use crate::scalar::real::Compare;
use crate::scalar::table::{Binary, Unary};

/// The operations in which a test for equality is the user's. Elsewhere it chooses between equal
/// formulas.
const EQUALITIES: [&str; 4] = ["eq", "ne", "broadcast", "sign"];

/// Whether a step's result is constant but for its jumps, which then count wherever it is used.
pub(super) fn only_jumps(step: &Step) -> bool {
    matches!(step.instruction(), Some((Op::Compare(..) | Op::Unary(Unary::Sign, _), _)))
}

/// The elements of a step's result that are at a kink, a jump or a tie, and that the variations of
/// its operands lead across it.
pub(super) fn hits(step: &Step, variations: &[Option<Array>]) -> Option<Array> {
    let (call, y) = (&step.call, step.call.result(0)?);
    variations.iter().flatten().next()?;
    if let Primitive::Reduce(Reduction::Min | Reduction::Max) = call.primitive {
        let (is_reached, own) = (call.operands[0].eq(y), variations[0].as_ref()?);
        let shape = &call.results[0].shape;
        let top = is_reached.select(own, f64::NEG_INFINITY).reduced(Reduction::Max, shape);
        let count = |mask: Array| mask.cast(DType::I64).summed_to(shape);
        let parts = count(&is_reached & (own - top).ne(0.0)).gt(0);
        return Some(parts & count(is_reached).gt(1) & y.is_finite());
    }
    let (op, program) = step.instruction()?;
    let place = |id: Id| program.instructions[id.index()].op.input();
    let x = |id: Id| match (program.instructions[id.index()].op, place(id)) {
        (Op::Literal(literal), _) => Array::scalar(literal.float()),
        (_, place) => call.operands[place.expect("a step has one instruction")].clone(),
    };
    let variation = |id| place(id).and_then(|place| variations[place].clone());
    let leaves = |id, value: &Array| x(id).eq(value) & moves(&variation(id));
    let zero = &Array::scalar(0.0);
    let part = |a, b| {
        let gap = variation(a).unwrap_or(zero.clone()) - variation(b).unwrap_or(zero.clone());
        x(a).eq(x(b)) & x(a).is_finite() & gap.ne(0.0)
    };
    let at_origin = |a, b| leaves(a, zero) & x(b).eq(0.0) | leaves(b, zero) & x(a).eq(0.0);
    Some(match op {
        Op::Unary(Unary::Abs | Unary::Sign | Unary::Relu, a) => leaves(a, zero),
        Op::Unary(Unary::Floor | Unary::Ceil, a) => leaves(a, y),
        Op::Unary(Unary::Trunc, a) => leaves(a, y) & y.ne(0.0),
        Op::Unary(Unary::Round, a) => leaves(a, &(y + 0.5)) | leaves(a, &(y - 0.5)),
        // This function is smooth where its formula changes sides.
        _ if step.site.operation == "acosh" => return None,
        Op::Binary(Binary::CopySign, a, b) => leaves(a, zero) | leaves(b, zero),
        Op::Binary(Binary::Rem, a, b) => {
            y.eq(0.0) & x(a).ne(0.0) & (moves(&variation(a)) | moves(&variation(b)))
        }
        Op::Binary(Binary::Pow, a, b) => x(a).eq(0.0) & leaves(b, zero),
        Op::Binary(Binary::Hypot, a, b) => at_origin(a, b),
        Op::Binary(Binary::Atan2, a, b) => at_origin(a, b) | leaves(a, zero) & x(b).lt(0.0),
        Op::Binary(Binary::Minimum | Binary::Maximum, a, b) if a != b => part(a, b),
        Op::Compare(Compare::Lt | Compare::Le, a, b) if a != b => part(a, b),
        Op::Compare(_, a, b) if a != b && EQUALITIES.contains(&step.site.operation) => part(a, b),
        Op::Complex { function, operands: [re, im, ..], .. } => {
            let is_along_cut = match function {
                Holomorphic::Sqrt | Holomorphic::Ln => x(re).lt(0.0),
                Holomorphic::Ln1p => x(re).lt(-1.0),
                Holomorphic::Asin | Holomorphic::Acos | Holomorphic::Atanh => x(re).abs().gt(1.0),
                _ => return None,
            };
            is_along_cut & leaves(im, zero)
        }
        _ => return None,
    })
}
