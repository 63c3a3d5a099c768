//! A convolution that a back end's library computes.
//!
//! `Σ output · conv(input, weight)` is linear in each of the three arrays. The primitive takes two of
//! them, and gives that form's derivative in the third, so its adjoints are the other two choices.

use smallvec::SmallVec;

use super::precision::Precision;

/// The arrays are real, with the shapes `[batch, lengths.., channels]` for the input and the output,
/// and `[outputs, sizes.., inputs / groups]` for the weight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Role {
    Input,
    Weight,
    Output,
}

/// How windows move along one axis. Both ends have the same padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sweep {
    pub stride: usize,
    pub dilation: usize,
    pub padding: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Convolution {
    pub result: Role,
    pub sweeps: SmallVec<[Sweep; 2]>,
    pub groups: usize,
    pub precision: Precision,
}

impl Convolution {
    /// Those of the two operands, which are in order, and then the result's.
    pub fn roles(&self) -> [Role; 3] {
        let mut roles = [Role::Input, Role::Weight, Role::Output];
        roles[self.result as usize..].rotate_left(1);
        roles
    }

    /// Whether the operands and the result may have these shapes.
    pub fn fits(&self, shapes: [&[usize]; 3]) -> bool {
        let mut shapes = shapes;
        shapes[self.result as usize..].rotate_right(1);
        let ([x, w, y], last) = (shapes, self.sweeps.len() + 1);
        let slides = |(at, &Sweep { stride, dilation, padding }): (usize, &Sweep)| {
            let room = (x[at] + 2 * padding).checked_sub((w[at] - 1) * dilation + 1);
            room.is_some_and(|room| y[at] == room / stride + 1)
        };
        shapes.iter().all(|shape| shape.len() == last + 1 && !shape.contains(&0))
            && [x[0], x[last], w[0], w[0] % self.groups]
                == [y[0], w[last] * self.groups, y[last], 0]
            && (1..).zip(&self.sweeps).all(slides)
    }
}
