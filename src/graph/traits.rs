//! What the graph and the evaluator must know of each primitive.
//!
//! The matches here have no wildcard, so a new primitive does not compile until it is declared.

use std::slice;
use std::sync::Arc;

use super::primitive::{Foreign, OpaqueFunction, Primitive};
use super::recurrence::Recurrence;
use super::routine::Routine;
use super::structure::Graph;

/// What it costs to compute a primitive's results again, which decides whether they are kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cost {
    /// The one result is the one operand's elements, rearranged or repeated.
    View,
    /// A view that may read only a part of its operand.
    Excerpt,
    /// Each element comes from a few of the operands', so its readers can compute it in passing.
    Formula,
    /// About one pass over the operands.
    Cheap,
    /// Worth keeping for a pullback, even if nothing holds the result yet.
    Costly,
}

/// The operands from which a result inherits derivatives, and so levels of differentiation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    All,
    Nothing,
    /// Result `i` from operand `i` alone.
    Pairwise,
}

impl Flow {
    pub fn links(self, operand: usize, result: usize) -> bool {
        match self {
            Self::All => true,
            Self::Nothing => false,
            Self::Pairwise => operand == result,
        }
    }
}

pub(crate) struct Traits<'p> {
    pub cost: Cost,
    pub flow: Flow,
    /// The graphs that it runs.
    pub bodies: &'p [Arc<Graph>],
    /// The user's function or the exchange that it calls itself. Such calls are never merged.
    pub opaque: Option<&'p Foreign<dyn OpaqueFunction>>,
}

impl Primitive {
    pub fn traits(&self) -> Traits<'_> {
        let plain = |cost| Traits { cost, flow: Flow::All, bodies: &[], opaque: None };
        match self {
            Self::Identity
            | Self::Reshape
            | Self::Expand
            | Self::Permute(_)
            | Self::Roll(_)
            | Self::Strided(_) => plain(Cost::View),
            Self::Slice(_) => plain(Cost::Excerpt),
            Self::Broadcast(_) | Self::Iota | Self::Overlay(_) | Self::Pack | Self::Gather(_) => {
                plain(Cost::Formula)
            }
            Self::Reduce(_)
            | Self::RunningSum(_)
            | Self::ScatterAdd(_)
            | Self::Update(_)
            | Self::Transfer
            | Self::Custom(_) => plain(Cost::Cheap),
            Self::Matmul(_)
            | Self::Convolution(_)
            | Self::Fft(_)
            | Self::Routine(Routine::Solve(_)) => plain(Cost::Costly),
            Self::Routine(_) => Traits { flow: Flow::Nothing, ..plain(Cost::Costly) },
            Self::Detach => Traits { flow: Flow::Nothing, ..plain(Cost::View) },
            Self::Barrier => Traits { flow: Flow::Pairwise, ..plain(Cost::Cheap) },
            Self::After => Traits { flow: Flow::Pairwise, ..plain(Cost::Formula) },
            Self::Checkpoint(body) => {
                Traits { bodies: slice::from_ref(body), ..plain(Cost::Cheap) }
            }
            Self::Loop(inner) => Traits {
                bodies: slice::from_ref(&inner.body),
                opaque: inner.control.progress.as_ref().map(|progress| &progress.report),
                ..plain(Cost::Costly)
            },
            Self::Opaque(function) | Self::Collective(function) => {
                Traits { opaque: Some(function), ..plain(Cost::Costly) }
            }
        }
    }

    /// Whether its one result is a literal at every position, which costs less to compute than to read.
    pub fn is_fill(&self) -> bool {
        matches!(self, Self::Broadcast(program) if program.inputs.is_empty() && program.outputs.len() == 1)
    }

    /// Whether `test` holds for this, or for a call in its bodies.
    fn any(&self, test: fn(&Self) -> bool) -> bool {
        let mut calls = self.traits().bodies.iter().flat_map(|body| &body.calls);
        test(self) || calls.any(|call| call.primitive.any(test))
    }

    pub fn has_effects(&self) -> bool {
        self.any(|own| own.traits().opaque.is_some())
    }

    pub fn calls_users_code(&self) -> bool {
        self.any(|own| own.traits().opaque.is_some() && !matches!(own, Self::Collective(_)))
    }

    /// Such a call is never dropped, merged, moved past another, or run again by a retry.
    pub fn communicates(&self) -> bool {
        self.any(|own| matches!(own, Self::Collective(_)))
    }

    /// Drops a user's closures, here and in the bodies, and gives each opaque function a `number`.
    pub(super) fn drop_foreign_code(&mut self, number: &mut dyn FnMut() -> usize) {
        match self {
            Self::Custom(rules) => *rules = Foreign::numbered(0),
            Self::Opaque(function) | Self::Collective(function) => {
                *function = Foreign::numbered(number())
            }
            Self::Checkpoint(body) => Arc::make_mut(body).drop_foreign_code(number),
            Self::Loop(inner) => {
                let Recurrence { body, control, .. } = Arc::make_mut(inner);
                if let Some(progress) = &mut control.progress {
                    progress.report = Foreign::numbered(number());
                }
                Arc::make_mut(body).drop_foreign_code(number);
            }
            Self::Identity
            | Self::Detach
            | Self::Barrier
            | Self::After
            | Self::Broadcast(_)
            | Self::Iota
            | Self::Reshape
            | Self::Expand
            | Self::Permute(_)
            | Self::Slice(_)
            | Self::Roll(_)
            | Self::Strided(_)
            | Self::Overlay(_)
            | Self::Pack
            | Self::Reduce(_)
            | Self::RunningSum(_)
            | Self::Matmul(_)
            | Self::Convolution(_)
            | Self::Fft(_)
            | Self::Routine(_)
            | Self::Gather(_)
            | Self::ScatterAdd(_)
            | Self::Update(_)
            | Self::Transfer => {}
        }
    }
}
