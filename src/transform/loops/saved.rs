//! Chooses what a forward loop saves of each step, so that a reversed loop can compute the rest.
//!
//! That is a minimum cut, by bytes, between the carries and the work of the pullback. So a step that
//! reads a few elements of a large carry saves those, and not the carry.

use std::collections::VecDeque;
use std::ops::Range;

use crate::graph::{Cost, Graph, Loops, Primitive};

/// `graph` has a step forwards and backwards. Its first inputs are the carries, and its `seeds`
/// exist only on the way back. If it `keeps_costly`, products and the like are never computed again.
/// Nor ever are the `early` exchanges, and the `late` ones are on the way back.
pub(super) fn saved(
    graph: &Graph,
    carries: usize,
    seeds: Range<usize>,
    outputs: &[usize],
    [early, late]: &[Vec<usize>; 2],
    keeps_costly: bool,
) -> Vec<usize> {
    let reached = |inputs: Range<usize>, exchanges: &[usize]| {
        let mut flags: Vec<bool> = (0..graph.inputs.len()).map(|at| inputs.contains(&at)).collect();
        for (call, results) in graph.numbered_calls() {
            let is_reached =
                exchanges.contains(&results.start) || call.operands.iter().any(|&at| flags[at]);
            flags.resize(results.end, is_reached);
        }
        flags
    };
    let (is_late, is_carried, metas) =
        (reached(seeds, late), reached(0..carries, early), graph.metas());
    let needed = graph.needed(&[outputs, late].concat(), &[], Loops::Whole);

    // Value v is an edge from node 2v to node 2v + 1.
    let (source, sink) = (2 * metas.len(), 2 * metas.len() + 1);
    let mut network = Network { edges: Vec::new(), leaving: vec![Vec::new(); sink + 1] };
    let is_early = |value: usize| is_carried[value] && !is_late[value] && needed[value];
    for value in (0..metas.len()).filter(|&value| is_early(value)) {
        network.add(2 * value, 2 * value + 1, metas[value].bytes().max(1));
    }
    (0..carries).for_each(|carry| network.add(source, 2 * carry, usize::MAX));
    outputs.iter().for_each(|&value| network.add(2 * value + 1, sink, usize::MAX));
    for (call, results) in graph.numbered_calls() {
        let is_kept = early.contains(&results.start)
            || keeps_costly
                && call.primitive.traits().cost == Cost::Costly
                && !matches!(call.primitive, Primitive::Loop(_));
        for result in results.filter(|&result| needed[result]) {
            if is_kept && is_early(result) {
                network.add(source, 2 * result, usize::MAX);
                continue;
            }
            let to = if is_late[result] { sink } else { 2 * result };
            let early = call.operands.iter().filter(|&&operand| is_early(operand));
            early.for_each(|&operand| network.add(2 * operand + 1, to, usize::MAX));
        }
    }

    let is_near = network.cut(source, sink);
    (0..metas.len())
        .filter(|&value| is_near[2 * value] && !is_near[2 * value + 1] && is_early(value))
        .collect()
}

struct Network {
    /// Where each leads, and its spare capacity. Edge `e ^ 1` is the reverse of edge `e`.
    edges: Vec<(usize, usize)>,
    leaving: Vec<Vec<usize>>,
}

impl Network {
    fn add(&mut self, from: usize, to: usize, capacity: usize) {
        for (from, to, capacity) in [(from, to, capacity), (to, from, 0)] {
            self.leaving[from].push(self.edges.len());
            self.edges.push((to, capacity));
        }
    }

    /// The nodes on the source's side of the minimum cut that is nearest to it (Edmonds and Karp).
    fn cut(mut self, source: usize, sink: usize) -> Vec<bool> {
        loop {
            let (mut arrivals, mut queue) =
                (vec![None; self.leaving.len()], VecDeque::from([source]));
            while let Some(node) = queue.pop_front() {
                for &edge in &self.leaving[node] {
                    let (to, spare) = self.edges[edge];
                    if spare > 0 && to != source && arrivals[to].is_none() {
                        arrivals[to] = Some(edge);
                        queue.push_back(to);
                    }
                }
            }
            let back = |&edge: &usize| arrivals[self.edges[edge ^ 1].0];
            let path: Vec<usize> = std::iter::successors(arrivals[sink], back).collect();
            let Some(flow) = path.iter().map(|&edge| self.edges[edge].1).min() else {
                return arrivals.iter().map(Option::is_some).collect();
            };
            for edge in path {
                self.edges[edge].1 -= flow;
                self.edges[edge ^ 1].1 += flow;
            }
        }
    }
}
