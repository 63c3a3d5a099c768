//! Runs a graph as a flat list of its smallest steps, and keeps every value.
//!
//! Loops are unrolled, checkpoints are inlined, and each instruction of a broadcast is a step.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::array::{Array, evaluate};
use crate::backend::Fault;
use crate::dtype::Type;
use crate::error::{Result, Site, ensure};
use crate::graph::{Exit, Graph, Meta, Primitive, Recurrence};
use crate::ops::rules::Applied;
use crate::scalar::program::{Id, Op, Output, Program};
use crate::transform::evaluate::start;
use crate::transform::rules::rules;
use crate::transform::trace::ClosedGraph;
use crate::transform::tree;

pub(super) struct Step {
    pub call: Applied,
    pub operands: Vec<usize>,
    /// For each operand, whether a derivative passes through it.
    pub active: Vec<bool>,
    pub results: Range<usize>,
    pub site: Site,
}

impl Step {
    /// The instruction of a broadcast, and its program. It is an input where a complex number is taken
    /// apart or joined.
    pub fn instruction(&self) -> Option<(Op, &Program)> {
        let Primitive::Broadcast(program) = &self.call.primitive else { return None };
        Some((program.instructions[program.outputs[0].parts[0].index()].op, program))
    }
}

#[derive(Default)]
pub(super) struct Run {
    /// The inputs come first. One whose work failed has no step, and the loss does not need it.
    pub values: Vec<Array>,
    pub inputs: usize,
    /// For each value, whether it depends on the audited inputs.
    pub is_active: Vec<bool>,
    pub steps: Vec<Step>,
    /// The masks that decided whether a loop went on.
    pub guards: Vec<usize>,
    pub loss: usize,
}

impl Run {
    /// Each input says whether it is audited. `site` is blamed for calls that have none.
    pub fn of(graph: &Graph, inputs: Vec<(Array, bool)>, site: Site) -> Result<Self> {
        let mut run = Self { inputs: inputs.len(), ..Self::default() };
        let given = |(array, is_active)| run.add(array, is_active);
        let inputs = inputs.into_iter().map(given).collect::<Result<_>>()?;
        run.loss = run.graph(graph, inputs, site)?[0];
        evaluate::buffer(run.values[run.loss].node()?)?;
        Ok(run)
    }

    fn add(&mut self, array: Array, is_active: bool) -> Result<usize> {
        let node = array.node()?;
        if let (Err(error), None) = (evaluate::buffer(node), node.outcome()) {
            return Err(error);
        }
        self.values.push(array);
        self.is_active.push(is_active);
        Ok(self.values.len() - 1)
    }

    fn graph(&mut self, graph: &Graph, inputs: Vec<usize>, site: Site) -> Result<Vec<usize>> {
        graph.interpret(inputs, |call, operands| {
            let site = call.site.unwrap_or(site);
            match &call.primitive {
                Primitive::Checkpoint(body) => self.graph(body, operands.to_vec(), site),
                Primitive::Loop(inner) => self.unroll(inner, &operands, &call.results, site),
                Primitive::Broadcast(program) => {
                    self.split(program, &operands, &call.results, site)
                }
                primitive => self.step(primitive.clone(), &operands, &call.results, site),
            }
        })
    }

    fn step(
        &mut self,
        primitive: Primitive,
        operands: &[usize],
        results: &[Meta],
        site: Site,
    ) -> Result<Vec<usize>> {
        ensure!(
            !primitive.communicates(),
            Collective,
            "an audit cannot follow a collective: run it in a world of one"
        );
        let arrays: SmallVec<[Array; 3]> =
            operands.iter().map(|&at| self.values[at].clone()).collect();
        let made = Array::record_many(primitive.clone(), &arrays, results.to_vec())?;
        if start(&tree::nodes(&made)?).is_err() {
            return made.into_iter().map(|array| self.add(array, false)).collect();
        }

        let (first, flow) = (self.values.len(), primitive.traits().flow);
        let mut sources: Vec<Option<usize>> =
            operands.iter().map(|&at| self.is_active[at].then_some(at)).collect();
        for (result, (array, meta)) in made.iter().zip(results).enumerate() {
            let links = |(operand, source): (usize, &Option<usize>)| {
                source.is_some() && flow.links(operand, result)
            };
            self.add(
                array.clone(),
                meta.dtype().is_float() && sources.iter().enumerate().any(links),
            )?;
        }
        if self.is_active[first..].contains(&true) {
            rules(&primitive).restrict_sources(&mut sources)?;
        }
        let kept = made.into_iter().enumerate().collect();
        self.steps.push(Step {
            call: Applied { primitive, operands: arrays, results: results.into(), kept },
            operands: operands.to_vec(),
            active: sources.iter().map(Option::is_some).collect(),
            results: first..self.values.len(),
            site,
        });
        Ok((first..self.values.len()).collect())
    }

    /// The steps of an ordinary function of values.
    fn apply(
        &mut self,
        of: &[usize],
        site: Site,
        f: impl FnOnce(&[Array]) -> Array,
    ) -> Result<usize> {
        let metas = of.iter().map(|&at| self.values[at].meta().cloned());
        let traced = ClosedGraph::new(&metas.collect::<Result<Vec<_>>>()?, |x| Ok(vec![f(&x)]))?;
        let mut inputs = of.to_vec();
        for constant in traced.captured {
            inputs.push(self.add(constant, false)?);
        }
        let outputs = traced.graph.interpret(inputs, |call, operands| {
            self.step(call.primitive.clone(), &operands, &call.results, site)
        });
        Ok(outputs?[0])
    }

    /// A step for each instruction, over the whole domain.
    fn split(
        &mut self,
        program: &Program,
        operands: &[usize],
        results: &[Meta],
        site: Site,
    ) -> Result<Vec<usize>> {
        let mut values: Vec<Option<usize>> = vec![None; program.instructions.len()];
        let is_output = |id| program.outputs.iter().any(|output| output.parts.contains(&id));
        for (instruction, id) in program.instructions.iter().zip((0..).map(Id)) {
            values[id.index()] = Some(match instruction.op {
                Op::Literal(_) if !is_output(id) => continue,
                Op::Input { index, part } if program.inputs[index as usize].is_complex() => {
                    let take = [Array::re, Array::im][usize::from(part)];
                    self.apply(&[operands[index as usize]], site, |z| take(&z[0]))?
                }
                Op::Input { index, .. } => operands[index as usize],
                _ => {
                    let (own, given) = program.excerpt(&[id], |other| other != id);
                    let given: Vec<usize> =
                        given.iter().filter_map(|id| values[id.index()]).collect();
                    let result = results[0].with_type(Type::strong(instruction.kind.dtype()));
                    self.step(Primitive::Broadcast(Arc::new(own)), &given, &[result], site)?[0]
                }
            });
        }
        let whole = |(output, meta): (&Output, &Meta)| {
            let parts: Vec<usize> =
                output.parts.iter().filter_map(|id| values[id.index()]).collect();
            self.apply(&parts, site, |parts| {
                let joined = parts.iter().cloned().reduce(|re, im| re.with_im(im));
                let joined = joined.expect("an output has parts").converted_like(meta);
                joined.expanded(&meta.shape)
            })
        };
        program.outputs.iter().zip(results).map(whole).collect()
    }

    fn unroll(
        &mut self,
        inner: &Recurrence,
        operands: &[usize],
        results: &[Meta],
        site: Site,
    ) -> Result<Vec<usize>> {
        let (control, mut carries) = (&inner.control, operands[..inner.carries].to_vec());
        let mut stacks = vec![Vec::new(); results.len() - inner.carries];
        for step in 0..=control.steps {
            if control.is_guarded() {
                self.guards.push(carries[0]);
                if !self.values[carries[0]].to_vec::<bool>()?.contains(&true) {
                    break;
                }
            }
            if step == control.steps {
                let Exit::Limit(limit) = control.exit else { break };
                return Err(Fault::past_limit(limit, control.site, 0).error);
            }
            let index = if control.reverse { control.steps - 1 - step } else { step };
            let mut inputs = carries;
            for &sequence in &operands[inner.sequence_places()] {
                inputs.push(self.apply(&[sequence], site, |x| x[0].slice(index))?);
            }
            inputs.extend(&operands[inner.sequence_places().end..]);
            carries = self.graph(&inner.body, inputs, site)?;
            stacks.iter_mut().zip(carries.drain(inner.carries..)).for_each(|(all, y)| all.push(y));
        }
        for (mut members, meta) in stacks.into_iter().zip(&results[inner.carries..]) {
            if control.reverse {
                members.reverse();
            }
            let stack = |x: &[Array]| Array::joined(meta, 0, x.iter().map(|y| y.unsqueeze(0)));
            carries.push(self.apply(&members, site, stack)?);
        }
        Ok(carries)
    }
}
