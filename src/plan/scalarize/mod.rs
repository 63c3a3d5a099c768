//! Turns a loop with a small state into a [serial kernel](super::serial), if it can.
//!
//! `axes` finds the axes along which the loop treats all positions alike. Those make up the batch,
//! and what is left of each array is one member's *value*: a few scalars, or a stretch of memory.
//! `operations` and `indexing` carry out each call on such `values`, `repeat` does so for loops, and
//! `code` places the statements.
//!
//! A sum over members is put off until the kernel has ended: each member has its own term. That
//! holds through linear operations. Any other use makes the loop unfit.

mod axes;
mod code;
mod indexing;
mod operations;
mod repeat;
mod values;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::axes::{Axes, Choice};
use self::code::Code;
use self::values::Mask;
use super::cost::Figures;
use super::flatten;
use super::serial::{Port, Serial};
use crate::device_id::DeviceId;
use crate::graph::{Call, Graph, Meta, Primitive, Recurrence};
use crate::shape::{Shape, count};

/// The most bytes that members may take for their own copies of arrays which they share. Writing more
/// would cost more than running the loop step by step.
const MAX_REPEATED_BYTES: usize = 64 << 20;

/// A serial kernel whose ports name their slots by number: the loop's operands, then its results,
/// and then scratch memory.
pub(super) struct Scalarized {
    pub kernel: Serial,
    pub device: DeviceId,
    pub results: Vec<Spread>,
    pub scratch_bytes: Vec<usize>,
    members: Members,
}

/// A result as the kernel writes it: with one more last axis for each of the batch that it lacks.
pub(super) struct Spread {
    pub shape: Shape,
    /// For each of those, whether it is to be summed. If not, all its elements are equal, and it may have only one.
    pub is_summed: Vec<bool>,
}

/// For each axis of an array, the axis of the batch that it is.
pub(crate) type MemberAxes = SmallVec<[Option<usize>; 4]>;

/// Where the batch lies in a small loop's arrays.
pub(crate) struct Members {
    pub operands: Vec<MemberAxes>,
    pub results: Vec<MemberAxes>,
    /// How many times as long its kernel could be.
    pub room: usize,
}

impl Members {
    /// `None` unless the loop can run as one kernel.
    pub fn of(recurrence: &Recurrence) -> Option<Self> {
        let numbered = Recurrence {
            body: Graph::clone(&recurrence.body).with_numbered_functions().into(),
            ..recurrence.clone()
        };
        Some(scalarize(&flatten::simplified(&numbered))?.members)
    }
}

/// The loop's body must be [simplified](flatten::simplified).
pub(super) fn scalarize(recurrence: &Recurrence) -> Option<Scalarized> {
    let stacked = |(is_stacked, meta): (bool, &Meta)| {
        let steps = is_stacked.then_some(recurrence.control.steps);
        meta.with_shape(steps.into_iter().chain(meta.shape.clone()).collect::<Shape>())
    };
    let Recurrence { body, carries, .. } = recurrence;
    let (sequences, metas) = (recurrence.sequence_places(), body.metas());
    let inputs = body.inputs.iter().enumerate().map(|(at, meta)| (sequences.contains(&at), meta));
    let outputs =
        body.outputs.iter().enumerate().map(|(at, &value)| (at >= *carries, metas[value]));
    let call = Call {
        site: None,
        primitive: Primitive::Loop(recurrence.clone().into()),
        operands: (0..body.inputs.len()).collect(),
        results: outputs.map(stacked).collect(),
    };
    let outputs = (0..call.results.len()).map(|result| body.inputs.len() + result).collect();
    let graph = Graph { inputs: inputs.map(stacked).collect(), calls: vec![call], outputs };

    let axes = Axes::of(&graph)?;
    let device = metas.iter().map(|meta| meta.device).find(|&device| device != DeviceId::Cpu);
    let attempt = |choice: Choice| {
        let mut sums = FxHashMap::default();
        loop {
            let (known, device) = (sums.clone(), device.unwrap_or(DeviceId::Cpu));
            let scalarizer = Scalarizer::new(&choice, device, &mut sums);
            let scalarized = scalarizer.kernel(&graph, &axes, recurrence);
            if scalarized.is_some() || sums == known {
                return scalarized;
            }
        }
    };
    axes.choices().into_iter().find_map(attempt)
}

struct Scalarizer<'a> {
    choice: &'a Choice,
    device: DeviceId,
    code: Code,
    ports: Vec<Port>,
    /// For each port, how often it has been overwritten.
    versions: Vec<usize>,
    /// The bytes of each slot that is written, and how many of all those are repeated.
    written: Vec<usize>,
    repeated_bytes: usize,
    /// The axes over which each loop's results are sums. An attempt that finds more starts over.
    sums: &'a mut FxHashMap<(usize, usize), Mask>,
    loops: usize,
    operands: usize,
}

impl<'a> Scalarizer<'a> {
    fn new(
        choice: &'a Choice,
        device: DeviceId,
        sums: &'a mut FxHashMap<(usize, usize), Mask>,
    ) -> Self {
        let (ports, versions, written, repeated_bytes, loops, operands) = Default::default();
        let code = Code::new();
        Self {
            choice,
            device,
            code,
            ports,
            versions,
            written,
            repeated_bytes,
            sums,
            loops,
            operands,
        }
    }

    fn has_room(&self) -> bool {
        self.code.len() <= Figures::of(self.device).max_serial
            && self.repeated_bytes <= MAX_REPEATED_BYTES
    }

    /// `graph` is the one call of `recurrence`.
    fn kernel(mut self, graph: &Graph, axes: &Axes, recurrence: &Recurrence) -> Option<Scalarized> {
        let (metas, scope) = (graph.metas(), &axes.top);
        let forms: Vec<_> = metas
            .iter()
            .zip(&scope.values)
            .map(|(meta, axes)| self.choice.form(meta, axes))
            .collect();
        let (inputs, outputs) = forms.split_at(graph.inputs.len());
        self.operands = inputs.len();
        let operands =
            inputs.iter().enumerate().map(|(slot, form)| self.operand(slot, form)).collect();
        // The kernel never reads a stacked result, so members need their own only of its terms.
        let place = |(at, form)| {
            let terms = self.sums.get(&(0, at)).copied().unwrap_or(0);
            self.result(form, if at < recurrence.carries { Mask::MAX } else { terms })
        };
        let (places, shapes): (Vec<_>, Vec<_>) = outputs.iter().enumerate().map(place).unzip();

        let values =
            self.repeat(recurrence, &scope.bodies[&0], operands, &[], outputs, Some(&places))?;
        let mut results = Vec::new();
        for ((value, place), shape) in values.iter().zip(&places).zip(shapes) {
            if !value.is_at(place) {
                self.copy(value, place, value.summed)?;
            }
            let lacking = self.lacking(&value.form).into_iter();
            results.push(Spread {
                shape,
                is_summed: lacking.map(|axis| value.summed >> axis & 1 == 1).collect(),
            });
        }

        // An axis that holds more than the batch's is of no use to a caller.
        let whole = |form: &values::Form| {
            form.axes
                .iter()
                .zip(&form.shape)
                .map(|(axis, &own)| axis.filter(|_| own == 1))
                .collect()
        };
        let members = Members {
            operands: inputs.iter().map(whole).collect(),
            results: outputs.iter().map(whole).collect(),
            room: Figures::of(self.device).max_serial / self.code.len(),
        };
        let fits = self.has_room() && count(&self.choice.counts) > 0;
        let (program, body) = self.code.finish();
        let kernel =
            Serial { members: self.choice.counts.clone(), program, ports: self.ports, body };
        let scratch_bytes = self.written.split_off(outputs.len());
        fits.then_some(Scalarized { kernel, device: self.device, results, scratch_bytes, members })
    }
}
