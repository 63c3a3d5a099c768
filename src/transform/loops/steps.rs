//! Checks what a user's closures take and return, and names the leaf that is wrong.

use super::record::Operands;
use crate::array::{Array, unasked};
use crate::backend::memory;
use crate::device_id::DeviceId;
use crate::dtype::{DType, Type};
use crate::error::{Error, Result, ensure, error};
use crate::graph::{Buffer, Meta, Node, OpaqueFunction};
use crate::shape::Shape;
use crate::transform::trace::ClosedGraph;
use crate::transform::tree::{self, Structure, Tree, refill};

/// "the carry", or "the carry `state.0`".
fn named(what: &str, structure: &Structure, leaf: usize) -> String {
    match &*structure.names()[leaf] {
        "" => what.into(),
        name => format!("{what} `{name}`"),
    }
}

/// The length of the first axis that the leaves of `xs` share.
pub(super) fn length(xs: &impl Tree) -> Result<usize> {
    let (structure, leaves) = Structure::of(xs);
    ensure!(!leaves.is_empty(), Structure, "there is no array to scan along: use iterate");
    let it = |leaf| named("the sequence", &structure, leaf);
    let length = |leaf: usize| {
        let first = leaves[leaf].shape()?.first().copied();
        first.ok_or_else(|| error!(Shape, "{} is 0-d: capture it in the closure instead", it(leaf)))
    };
    let steps = length(0)?;
    for leaf in 1..leaves.len() {
        let own = length(leaf)?;
        ensure!(own == steps, Shape, "{} has length {own}, but {} has {steps}", it(leaf), it(0));
    }
    Ok(steps)
}

pub(super) fn as_guard(mask: &Array) -> Result<Array> {
    let (shape, dtype) = (mask.shape()?, mask.dtype()?);
    ensure!(
        dtype == DType::Bool,
        Type,
        "a condition must be Bool, but this is {dtype}: compare it"
    );
    ensure!(
        mask.size()? == 1,
        Shape,
        "a condition must be one Bool, but this has shape {shape:?}: take its max() or min(), or use vmap"
    );
    Ok(mask.reshaped(&[]))
}

/// How errors speak of two trees that must be alike.
struct Sides {
    subject: &'static str,
    first: &'static str,
    second: &'static str,
}

const CARRY: Sides = Sides { subject: "the carry", first: "before a step", second: "after it" };
const BRANCHES: Sides =
    Sides { subject: "the result", first: "in the first branch", second: "in the second" };

/// What the leaves of both branches' results become.
pub(super) fn joint<Y: Tree>(first: &Y, second: &Y) -> Result<Vec<Meta>> {
    meet(first, second, &BRANCHES)
}

/// For each leaf, what both trees can be converted to. A weak type gives way, as a number does to
/// a device. Nothing else may differ.
fn meet<T: Tree>(first: &T, second: &T, sides: &Sides) -> Result<Vec<Meta>> {
    let Sides { subject, first: here, second: there } = sides;
    let ((structure, ours), (other, theirs)) = (Structure::of(first), Structure::of(second));
    structure.expect(&other).map_err(|cause| {
        error!(Structure, "{subject} has one structure {here} and another {there}: {cause}")
    })?;
    ensure!(
        structure == other,
        Structure,
        "{subject} has one constant field or variant {here} and another {there}: make it an array"
    );
    let leaf = |(leaf, (a, b)): (usize, (Meta, Meta))| {
        let it = || named(subject, &structure, leaf);
        let (ty, shapes) = (a.ty.promote(b.ty), (&a.shape, &b.shape));
        ensure!(
            a.shape == b.shape,
            Shape,
            "{} has shape {:?} {here}, but {:?} {there}",
            it(),
            shapes.0,
            shapes.1
        );
        let fits = |own: Type| own == ty || own.weak;
        ensure!(
            fits(a.ty) && fits(b.ty),
            Type,
            "{} is {} {here}, but {} {there}: cast it",
            it(),
            a.dtype(),
            b.dtype()
        );
        let device = if a.is_number() { b.device } else { a.device };
        ensure!(
            b.device == device || b.is_number(),
            Device,
            "{} is on {} {here}, but on {} {there}",
            it(),
            a.device,
            b.device
        );
        Ok(Meta { ty, device, ..a })
    };
    tree::metas(&ours)?.into_iter().zip(tree::metas(&theirs)?).enumerate().map(leaf).collect()
}

/// From a carry and slices to the next carry and outputs.
type Step<'f, C> = dyn FnMut(&C, &[Array]) -> Result<(C, Vec<Array>)> + 'f;

/// Traces `step`, and again for as long as that changes a weak carry's type or a number's device.
pub(super) fn settle<C: Tree>(
    init: &C,
    sequences: Vec<Array>,
    step: &mut Step<'_, C>,
) -> Result<(Operands, ClosedGraph)> {
    let converted = |leaves: Vec<Array>, metas: &[Meta]| {
        leaves.iter().zip(metas).map(|(leaf, meta)| leaf.converted_like(meta)).collect::<Vec<_>>()
    };
    let mut operands = Operands { carries: init.leaves(), sequences, invariants: Vec::new() };
    loop {
        let mut metas = Vec::new();
        let traced = operands.trace(|inputs| {
            let carry = refill(init, inputs.carries)?;
            let (next, outputs) = step(&carry, &inputs.sequences)?;
            metas = meet(&carry, &next, &CARRY)?;
            Ok::<_, Error>([converted(next.leaves(), &metas), outputs].concat())
        })?;
        if metas == tree::metas(&operands.carries)? {
            return Ok((operands, traced));
        }
        operands.carries = converted(init.leaves(), &metas);
    }
}

/// A user's function of the steps done.
pub(super) struct Reporter(pub Box<dyn Fn(usize) + Send + Sync>);

impl OpaqueFunction for Reporter {
    fn call(&self, mut operands: Vec<Buffer>) -> Result<Vec<Buffer>> {
        let meta =
            Meta { shape: Shape::new(), ty: Type::strong(DType::I64), device: DeviceId::Cpu };
        let steps = memory::download::<i64>(&Node::evaluated(meta, operands.remove(0)))?[0];
        unasked::apart(|| self.0(steps as usize));
        Ok(operands)
    }
}
