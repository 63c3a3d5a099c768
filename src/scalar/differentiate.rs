//! Differentiates a scalar program by evaluating it on dual numbers. The result is a program too.
//!
//! The duals here are symbolic and sparse: a partial that is known to be zero is simply absent.
//! They cost in proportion to their width, so a pullback may *cut* a value that grows too wide:
//! it becomes a fresh seed of width 1, and a short reverse sweep joins the pieces. Cutting
//! everywhere is reverse mode, and cutting nowhere is pure forward mode.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::builder::Builder;
use super::program::{Id, Kind, Op, Output, Parts, Program};
use super::special::draws::log_gamma_slope;
use super::table::Binary;
use crate::dtype::DType;

/// The widths at which mixed mode tries cutting, widest first.
const MIXED_WIDTHS: [usize; 3] = [8, 2, 1];

/// A derivative of a program, without the inputs and outputs that turned out not to matter.
pub(crate) struct Derivative {
    pub program: Arc<Program>,
    /// For each input, its place in the original's inputs followed by the tangents or cotangents.
    pub inputs: Vec<usize>,
    /// For each output, the original input or output that it belongs to. The others get zero.
    pub outputs: Vec<usize>,
}

/// Each seed, named by its value in the original program, and the partial with respect to it.
type Partials = SmallVec<[(Id, Id); 4]>;

/// A program evaluated on duals.
struct Duals<'p> {
    original: &'p Program,
    builder: Builder,
    values: Vec<Id>,
    partials: Vec<Partials>,
    /// Each value that was cut, with the partials that it had.
    cuts: Vec<(Id, Partials)>,
}

impl<'p> Duals<'p> {
    /// `seed` gives the partials of a part of an input. A value wider than `width` is cut.
    fn evaluate(
        original: &'p Program,
        width: usize,
        seed: impl Fn(&Builder, usize, usize, Id) -> Partials,
    ) -> Self {
        let builder = Builder::default();
        let inputs = original.inputs.iter().enumerate();
        let inputs: Vec<Parts> =
            inputs.map(|(index, &dtype)| builder.input(index, dtype)).collect();
        let values = builder.splice(original, &inputs);
        let mut duals = Self { original, builder, values, partials: Vec::new(), cuts: Vec::new() };
        for (position, instruction) in original.instructions.iter().enumerate() {
            let id = Id(position as u32);
            let mut partials = match instruction.op {
                _ if !instruction.kind.is_float() => Partials::new(),
                Op::Input { index, part } => seed(&duals.builder, index as usize, part.into(), id),
                op => duals.propagate(op, id),
            };
            if partials.len() > width && !matches!(instruction.op, Op::Input { .. }) {
                let fresh = smallvec![(id, duals.builder.literal(1.0, instruction.kind))];
                duals.cuts.push((id, std::mem::replace(&mut partials, fresh)));
            }
            duals.partials.push(partials);
        }
        duals
    }

    /// With one seed for each part of each `active` input: 1, and for a complex input also i.
    fn seeded(original: &'p Program, active: &[bool], width: usize) -> Self {
        Self::evaluate(original, width, |builder, input, _, id| {
            let one = builder.literal(1.0, original.kind(id));
            if active[input] { smallvec![(id, one)] } else { smallvec![] }
        })
    }

    /// The chain rule for one instruction.
    fn propagate(&self, op: Op, id: Id) -> Partials {
        let builder = &self.builder;
        let kind = self.original.kind(id);
        let term = |id: Id| builder.term(self.values[id.index()]);
        let slope = |which: usize| match op {
            Op::Unary(f, x) => f.slope(term(x), term(id)),
            Op::Binary(Binary::GammaDraw, shape, _) if which == 0 => {
                Some(log_gamma_slope(term(shape), term(id)))
            }
            Op::Binary(f, a, b) => f.slope(which, [term(a), term(b)], term(id)),
            Op::MulAdd(a, b, _) => Some([term(b), term(a), term(id).like(1.0)][which]),
            Op::Complex { function, part, operands } => {
                function.partial(builder, part, operands.map(|id| self.values[id.index()]), which)
            }
            Op::Refined(..) if which == 1 => None,
            _ => Some(term(id).like(1.0)),
        };
        if let Op::Select(mask, a, b) = op {
            return self.select(self.values[mask.index()], a, b, kind);
        }
        let mut sum = Partials::new();
        for (which, operand) in op.operands().into_iter().enumerate() {
            let partials = &self.partials[operand.index()];
            let Some(slope) = (!partials.is_empty()).then(|| slope(which)).flatten() else {
                continue;
            };
            for &(seed, partial) in partials {
                let product =
                    builder.binary(Binary::Chain, slope.0.id, builder.cast(partial, kind));
                match sum.iter_mut().find(|(known, _)| *known == seed) {
                    Some((_, total)) => *total = builder.binary(Binary::Add, *total, product),
                    None => sum.push((seed, product)),
                }
            }
        }
        sum
    }

    fn select(&self, mask: Id, then: Id, otherwise: Id, kind: Kind) -> Partials {
        let arms = [then, otherwise].map(|arm| &self.partials[arm.index()]);
        let mut seeds: SmallVec<[Id; 8]> =
            arms.iter().flat_map(|arm| arm.iter().map(|p| p.0)).collect();
        seeds.sort_unstable();
        seeds.dedup();
        let choose = |seed: Id| {
            let [a, b] = arms.map(|arm| arm.iter().find(|p| p.0 == seed).map(|p| p.1));
            let zero = self.builder.literal(0.0, kind);
            (seed, self.builder.select(mask, a.unwrap_or(zero), b.unwrap_or(zero)))
        };
        seeds.into_iter().map(choose).collect()
    }

    /// A program over the original's inputs and then `extra`, for the results that are not all zero.
    fn finish(
        &self,
        extra: &[DType],
        results: impl Iterator<Item = (DType, [Option<Id>; 2])>,
    ) -> Derivative {
        let (mut places, mut outputs) = (Vec::new(), Vec::new());
        for (place, (dtype, parts)) in
            results.enumerate().filter(|(_, (_, parts))| *parts != [None; 2])
        {
            let zero = self.builder.literal(0.0, Kind::of(dtype));
            let parts = parts[..dtype.parts()].iter().map(|part| part.unwrap_or(zero)).collect();
            places.push(place);
            outputs.push(Output { dtype, parts });
        }
        let (program, inputs) =
            self.builder.finish(&[&self.original.inputs, extra].concat(), outputs);
        Derivative { program: Arc::new(program), inputs, outputs: places }
    }
}

/// The outputs' tangents, from the inputs and a tangent for each `active` input.
pub(crate) fn pushforward(program: &Program, active: &[bool]) -> Derivative {
    let duals = Duals::evaluate(program, usize::MAX, |builder, input, part, _| {
        let tangent = builder.input(program.inputs.len() + input, program.inputs[input])[part];
        if active[input] { smallvec![(Id(0), tangent)] } else { smallvec![] }
    });
    let tangent = |id: &Id| duals.partials[id.index()].first().map(|&(_, tangent)| tangent);
    let results = program
        .outputs
        .iter()
        .map(|output| (output.dtype, [0, 1].map(|part| output.parts.get(part).and_then(tangent))));
    duals.finish(&program.inputs, results)
}

/// The `active` inputs' cotangents, from the inputs and a cotangent for each output that `has_cotangent`, by
/// duals no wider than `width`. Width 0 is reverse mode.
pub(crate) fn pullback(
    program: &Program,
    active: &[bool],
    has_cotangent: &[bool],
    width: usize,
) -> Derivative {
    let duals = Duals::seeded(program, active, width);
    let builder = &duals.builder;
    let mut cotangents: Vec<Option<Id>> = vec![None; program.instructions.len()];
    let spread = |cotangents: &mut [Option<Id>], cotangent: Id, partials: &Partials| {
        for &(seed, partial) in partials {
            let product = builder.binary(Binary::Chain, cotangent, partial);
            let product = builder.cast(product, program.kind(seed));
            let total = &mut cotangents[seed.index()];
            *total =
                Some(total.map_or(product, |total| builder.binary(Binary::Add, total, product)));
        }
    };
    for (index, output) in
        program.outputs.iter().enumerate().filter(|(index, _)| has_cotangent[*index])
    {
        let cotangent = builder.input(program.inputs.len() + index, output.dtype);
        for (part, cotangent) in output.parts.iter().zip(cotangent) {
            spread(&mut cotangents, cotangent, &duals.partials[part.index()]);
        }
    }
    for (cut, partials) in duals.cuts.iter().rev() {
        if let Some(cotangent) = cotangents[cut.index()] {
            spread(&mut cotangents, cotangent, partials);
        }
    }

    let mut results: Vec<_> = program.inputs.iter().map(|&dtype| (dtype, [None; 2])).collect();
    for (instruction, cotangent) in program.instructions.iter().zip(cotangents) {
        if let Op::Input { index, part } = instruction.op {
            results[index as usize].1[usize::from(part)] = cotangent;
        }
    }
    let output_types: Vec<DType> = program.outputs.iter().map(|output| output.dtype).collect();
    duals.finish(&output_types, results.into_iter())
}

/// The pullback by the widest duals that take no more instructions than narrower ones.
pub(crate) fn mixed_pullback(
    program: &Program,
    active: &[bool],
    has_cotangent: &[bool],
) -> Derivative {
    let candidates = MIXED_WIDTHS.map(|width| pullback(program, active, has_cotangent, width));
    let cost = |derivative: &Derivative| derivative.program.instructions.len();
    candidates.into_iter().min_by_key(cost).expect("there is at least one width")
}

/// A program split in two, so that its duals can be stored in between.
pub(crate) struct Stored {
    /// From the original inputs that `inputs` lists to the fields of each dual, value first.
    pub forward: Arc<Program>,
    pub inputs: Vec<usize>,
    /// How many of `forward`'s outputs each dual has.
    pub fields: Vec<usize>,
    /// From the original inputs, standing for their tangents, and then all of `forward`'s
    /// outputs, to the original outputs' tangents. Its pullback is the original's.
    pub linear: Derivative,
}

/// Makes one dual, at full width, for each part of each output that depends on an `active` input.
pub(crate) fn stored(program: &Program, active: &[bool]) -> Stored {
    let duals = Duals::seeded(program, active, usize::MAX);
    let builder = &duals.builder;
    let (mut fields, mut widths) = (Vec::<Output>::new(), Vec::new());
    let mut tangent = |id: &Id| {
        let (partials, kind) = (&duals.partials[id.index()], program.kind(*id));
        let mut store = |value: Id| {
            fields.push(Output { dtype: kind.dtype(), parts: smallvec![value] });
            builder.input(program.inputs.len() + fields.len() - 1, kind.dtype())[0]
        };
        partials.first()?;
        widths.push(1 + partials.len());
        store(duals.values[id.index()]);
        let products = partials.iter().map(|&(seed, partial)| {
            builder.binary(
                Binary::Chain,
                store(partial),
                builder.cast(duals.values[seed.index()], kind),
            )
        });
        products.reduce(|total, product| builder.binary(Binary::Add, total, product))
    };
    let results = program.outputs.iter().map(|output| {
        (output.dtype, [0, 1].map(|part| output.parts.get(part).and_then(&mut tangent)))
    });
    let results: Vec<_> = results.collect();
    let field_types: Vec<DType> = fields.iter().map(|field| field.dtype).collect();
    let linear = duals.finish(&field_types, results.into_iter());
    let (forward, inputs) = builder.finish(&program.inputs, fields);
    Stored { forward: Arc::new(forward), inputs, fields: widths, linear }
}
