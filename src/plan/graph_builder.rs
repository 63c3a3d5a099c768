//! A graph that a rewrite builds call by call.

use crate::graph::{Call, Graph, Meta, Primitive};

pub(super) struct GraphBuilder {
    inputs: Vec<Meta>,
    calls: Vec<Call>,
    /// How many values there are so far.
    values: usize,
}

impl GraphBuilder {
    pub fn new(inputs: Vec<Meta>) -> Self {
        Self { values: inputs.len(), inputs, calls: Vec::new() }
    }

    /// Appends a call, and returns the number of its first result.
    pub fn add(&mut self, primitive: Primitive, operands: &[usize], results: Vec<Meta>) -> usize {
        let first = self.values;
        self.values += results.len();
        let (operands, results) = (operands.into(), results.into());
        self.calls.push(Call { primitive, operands, results, site: None });
        first
    }

    pub fn finish(self, outputs: Vec<usize>) -> Graph {
        Graph { inputs: self.inputs, calls: self.calls, outputs }
    }
}
