//! A computation's structure, without its data.

use std::sync::Arc;

use smallvec::SmallVec;

use super::node::Meta;
use super::notes;
use super::primitive::{OpaqueFunction, Primitive};
use crate::error::Site;

/// A function from arrays to arrays. Its values are numbered: first the inputs, then each call's
/// results in turn.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Graph {
    pub inputs: Vec<Meta>,
    pub calls: Vec<Call>,
    pub outputs: Vec<usize>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Call {
    pub primitive: Primitive,
    pub operands: SmallVec<[usize; 3]>,
    pub results: SmallVec<[Meta; 1]>,
    /// The user's call, if an audit [noted](notes) it.
    pub site: Option<Site>,
}

impl Graph {
    /// Each value's shape, type and device, by number.
    pub fn metas(&self) -> Vec<&Meta> {
        self.inputs.iter().chain(self.calls.iter().flat_map(|call| &call.results)).collect()
    }

    /// Runs through the calls with a `T` for each value, and returns those of the outputs. Each
    /// other one is dropped at its last use.
    pub fn interpret<T: Clone, R: IntoIterator<Item = T>, E>(
        &self,
        inputs: Vec<T>,
        mut apply: impl FnMut(&Call, SmallVec<[T; 3]>) -> Result<R, E>,
    ) -> Result<Vec<T>, E> {
        let results = self.calls.iter().map(|call| call.results.len());
        let mut uses = vec![0_usize; inputs.len() + results.sum::<usize>()];
        let operands = self.calls.iter().flat_map(|call| &call.operands);
        operands.chain(&self.outputs).for_each(|&value| uses[value] += 1);
        let mut take = |values: &mut Vec<Option<T>>, value: usize| {
            uses[value] -= 1;
            let own = if uses[value] == 0 { values[value].take() } else { values[value].clone() };
            own.expect("a value lives until its last use")
        };
        let mut values: Vec<Option<T>> = inputs.into_iter().map(Some).collect();
        for call in &self.calls {
            let _scope = call.site.and_then(notes::enter);
            let operands = call.operands.iter().map(|&value| take(&mut values, value)).collect();
            values.extend(apply(call, operands)?.into_iter().map(Some));
        }
        Ok(self.outputs.iter().map(|&value| take(&mut values, value)).collect())
    }

    /// The same function of other inputs. `places` says which of those each old one has become.
    pub fn with_inputs(mut self, inputs: Vec<Meta>, places: &[usize]) -> Self {
        let operands = self.calls.iter_mut().flat_map(|call| &mut call.operands);
        for value in operands.chain(&mut self.outputs) {
            *value =
                places.get(*value).copied().unwrap_or_else(|| *value - places.len() + inputs.len());
        }
        Self { inputs, ..self }
    }

    /// The number of calls, those inside bodies included.
    pub fn size(&self) -> usize {
        let bodies = self.calls.iter().flat_map(|call| call.primitive.traits().bodies);
        self.calls.len() + bodies.map(|body| body.size()).sum::<usize>()
    }

    /// The opaque functions in order, those inside bodies included.
    pub fn opaque_functions(&self) -> Vec<Arc<dyn OpaqueFunction>> {
        let mut functions = Vec::new();
        for traits in self.calls.iter().map(|call| call.primitive.traits()) {
            functions.extend(traits.opaque.map(|function| function.get().clone()));
            functions.extend(traits.bodies.iter().flat_map(|body| body.opaque_functions()));
        }
        functions
    }

    /// An equal graph that keeps none of a user's closures, or what they capture, alive.
    pub fn without_foreign_code(mut self) -> Self {
        self.drop_foreign_code(&mut || 0);
        self
    }

    /// The same, but each opaque function is known by its place among
    /// [the others](Self::opaque_functions). No two calls with effects are then equal.
    pub fn with_numbered_functions(mut self) -> Self {
        let mut numbers = 0..;
        self.drop_foreign_code(&mut || numbers.next().unwrap_or_default());
        self
    }

    pub(super) fn drop_foreign_code(&mut self, number: &mut dyn FnMut() -> usize) {
        self.calls.iter_mut().for_each(|call| call.primitive.drop_foreign_code(number));
    }
}
