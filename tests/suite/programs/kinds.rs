//! The kinds of step, in families, and how often each family is drawn.

use std::sync::LazyLock;

use dualcast::DType;

use super::dice::Dice;
use super::propose::{Proposer, Step};
use super::{idioms, linalg, loops, networks, solvers, steps, vocabulary, windows};

type Propose = dyn Fn(&mut Proposer<'_>) -> Option<Step> + Send + Sync;

pub struct Kind {
    pub name: &'static str,
    pub takes: Takes,
    /// Gives nothing if no values so far have the shapes that it needs.
    pub propose: Box<Propose>,
}

pub fn kind(
    name: &'static str,
    takes: Takes,
    propose: impl Fn(&mut Proposer<'_>) -> Option<Step> + Send + Sync + 'static,
) -> Kind {
    Kind { name, takes, propose: Box::new(propose) }
}

/// The types of a step's operands.
#[derive(Clone, Copy)]
pub enum Takes {
    Any,
    /// All but complex numbers.
    Ordered,
    /// Real or complex.
    Floats,
    RealFloats,
}

impl Takes {
    pub fn allows(self, dtype: DType) -> bool {
        match self {
            Self::Any => true,
            Self::Ordered => !dtype.is_complex(),
            Self::Floats => dtype.is_float(),
            Self::RealFloats => dtype.is_float() && !dtype.is_complex(),
        }
    }
}

/// What a program is mostly made of.
#[derive(Clone, Copy)]
pub enum Mix {
    Operations,
    Formulas,
    Idioms,
    Rows,
    /// Views, shifts, joins and lookups of each other.
    Moves,
    /// Loops and branches, and transforms of them.
    Loops,
    /// The body of a loop, rich in lookups and windows.
    Body,
    /// A body whose positions seldom meet, so that they can be the members of a serial kernel.
    ElementwiseBody,
}

/// Each family, with its weight in each [`Mix`].
static FAMILIES: LazyLock<[([usize; 8], Vec<Kind>); 17]> = LazyLock::new(|| {
    [
        ([16, 260, 4, 1, 4, 2, 16, 16], steps::formulas()),
        ([16, 220, 2, 1, 2, 1, 8, 8], steps::table_functions()),
        ([16, 8, 4, 1, 10, 1, 6, 0], steps::views()),
        ([8, 4, 4, 2, 3, 1, 4, 1], steps::reductions()),
        ([8, 4, 4, 1, 14, 0, 8, 0], steps::rearrangements()),
        ([8, 4, 2, 0, 1, 0, 2, 0], steps::library_calls()),
        ([8, 4, 4, 1, 1, 6, 2, 1], steps::transforms()),
        ([1, 1, 7, 1, 2, 0, 1, 0], idioms::stencils()),
        ([1, 1, 7, 16, 1, 0, 1, 0], idioms::rows()),
        ([1, 1, 7, 2, 1, 0, 1, 0], idioms::short_axes()),
        ([1, 1, 7, 1, 1, 0, 3, 0], idioms::lookups()),
        ([10, 0, 1, 0, 3, 0, 3, 0], vocabulary::vocabulary()),
        (
            [6, 0, 1, 0, 1, 0, 2, 0],
            [linalg::matrices(), linalg::order()].into_iter().flatten().collect(),
        ),
        ([1, 0, 0, 0, 0, 1, 0, 0], solvers::solvers()),
        ([2, 0, 1, 0, 1, 0, 0, 0], networks::networks()),
        ([3, 0, 0, 0, 3, 1, 10, 1], windows::windows()),
        ([1, 0, 0, 0, 0, 16, 5, 2], loops::loops()),
    ]
});

pub fn all() -> impl Iterator<Item = &'static Kind> {
    FAMILIES.iter().flat_map(|(_, family)| family)
}

pub fn named(name: &str) -> &'static Kind {
    all().find(|kind| kind.name == name).unwrap()
}

pub fn draw(dice: &mut Dice, mix: Mix) -> &'static Kind {
    let lots = FAMILIES
        .iter()
        .flat_map(|(weights, family)| std::iter::repeat_n(family, weights[mix as usize]));
    let family = dice.pick(&lots.collect::<Vec<_>>());
    &family[dice.below(family.len())]
}
