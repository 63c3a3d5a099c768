//! Writes a fused kernel's entry point: its loops, with the scalar program's statements in them.
//!
//! Value number 7 is `v7`. Where a row holds it for a later pass, that is in `held7`.

use std::collections::BTreeSet;

use super::declarations::{Declaration, declarations};
use super::operands::{InputKind, OutputKind, Scope};
use super::phases::{Pass, Phase, Phases};
use super::row_shape::RowShape;
use super::signature::Signature;
use super::spelling::{element, output_value};
use super::statements::{outlined, statements};
use crate::scalar::program::{Id, Op};

const EACH_LANE: &str = "UNROLL for (int lane = 0; lane < LANES; ++lane) {";

/// The names of the pack and the lane that some statements are about.
#[derive(Clone, Copy)]
struct At(&'static str, &'static str);

const POSITION: At = At("pack", "lane");
const ROW: At = At("head", "0");
const ORIGIN: At = At("origin", "0");

pub(super) fn entry(signature: &Signature) -> String {
    let mut places = vec![(0, 0); signature.program.inputs.len()];
    for (operand, input) in signature.operands.inputs.iter().enumerate() {
        input.fields.iter().zip(0..).for_each(|(&source, field)| places[source] = (operand, field));
    }
    let (mut w, all) =
        (Writer { signature, places, text: String::new(), depth: 0 }, declarations(signature));
    w.line("struct Arguments {");
    for Declaration { name, argument, .. } in &all {
        argument.iter().for_each(|(kind, _)| w.line(format!("{kind} {name};")));
    }
    w.line("};\n");
    let bounds = match signature.rows.as_ref().and_then(|(shape, _)| shape.resident_blocks) {
        Some(blocks) => format!("__launch_bounds__(THREADS, {blocks})"),
        None => "__launch_bounds__(THREADS)".to_owned(),
    };
    let bytes = all.iter().flat_map(|each| &each.argument).map(|(_, bytes)| bytes).sum();
    w.line(format!("extern \"C\" __global__ void {bounds} run({}) {{", super::parameters(bytes)));
    w.line("enter(guard);");
    if signature.rows.is_some() {
        w.line("const Rows rows = {a.domain, a.schedule};");
    }
    all.iter().flat_map(|each| &each.definition).for_each(|definition| w.line(definition));
    match &signature.rows {
        Some((shape, phases)) => w.rows(shape, phases),
        None => w.flat(),
    }
    w.line("}");
    outlined(&w.text) + &w.text
}

struct Writer<'a> {
    signature: &'a Signature,
    /// The operand and the field of each of the program's inputs.
    places: Vec<(usize, usize)>,
    text: String,
    depth: usize,
}

impl Writer<'_> {
    /// Indents by the braces that are open.
    fn line(&mut self, line: impl AsRef<str>) {
        let line = line.as_ref();
        self.depth -= usize::from(line.starts_with('}'));
        self.text.extend([&"    ".repeat(self.depth), line, "\n"]);
        self.depth += usize::from(line.ends_with('{'));
    }

    /// Calls a function that takes any number of operands after `first`, unless there are none.
    fn call(&mut self, function: &str, first: &str, operands: &[String]) {
        if !operands.is_empty() {
            self.line(format!("{function}({first}, {});", operands.join(", ")));
        }
    }

    fn call_each(&mut self, operands: &[String], method: &str) {
        operands.iter().for_each(|operand| self.line(format!("{operand}.{method};")));
    }

    /// The names of the inputs behind `values` whose kind is `wanted`.
    fn inputs(&self, values: &BTreeSet<Id>, wanted: fn(&InputKind) -> bool) -> Vec<String> {
        let Signature { program, operands, .. } = self.signature;
        let sources = values.iter().filter_map(|id| program.instructions[id.index()].op.input());
        let numbers: BTreeSet<usize> = sources.map(|source| self.places[source].0).collect();
        let numbers = numbers.into_iter().filter(|&at| wanted(&operands.inputs[at].kind));
        numbers.map(|at| format!("in{at}")).collect()
    }

    fn loads(&self, values: &BTreeSet<Id>) -> Vec<String> {
        self.inputs(values, |kind| matches!(kind, InputKind::Load { .. }))
    }

    fn reductions(&self, wanted: impl Fn(Scope) -> bool) -> Vec<String> {
        let is_wanted = |kind: &_| matches!(kind, OutputKind::Reduce(_, scope) if wanted(*scope));
        let outputs = self.signature.operands.outputs.iter().enumerate();
        outputs
            .filter(|(_, each)| is_wanted(&each.kind))
            .map(|(at, _)| format!("out{at}"))
            .collect()
    }

    /// Computes `values`, and hands `outputs` theirs.
    fn compute(&mut self, At(pack, lane): At, values: &BTreeSet<Id>, outputs: &[usize]) {
        let Signature { program, operands, .. } = self.signature;
        let get = |source: usize, op: Op| {
            let (number, field) = self.places[source];
            let index = match (&operands.inputs[number].kind, op) {
                (InputKind::Check | InputKind::Lookup { .. }, Op::Derived { from, .. }) => {
                    format!(", v{}", from.0)
                }
                _ => String::new(),
            };
            format!("in{number}.get({pack}, {lane}, {field}{index})")
        };
        statements(program, values, get).into_iter().for_each(|line| self.line(line));
        for &number in outputs {
            let output = &operands.outputs[number];
            if let OutputKind::Scatter { index } = output.kind {
                self.line(format!("out{number}.aim({lane}, v{});", index.0));
            }
            for (field, &sink) in output.fields.iter().enumerate() {
                let value = output_value(&program.outputs[sink]);
                self.line(format!("out{number}.put({pack}, {lane}, {field}, {value});"));
            }
        }
    }

    /// Ends a pack: reports the bad indices among `values`, and writes `outputs`.
    fn store(&mut self, At(pack, _): At, values: &BTreeSet<Id>, outputs: &[usize]) {
        let all = &self.signature.operands.outputs;
        let named = |wanted: fn(&OutputKind) -> bool| -> Vec<String> {
            outputs
                .iter()
                .filter(|&&at| wanted(&all[at].kind))
                .map(|at| format!("out{at}"))
                .collect()
        };
        self.call("store", pack, &named(|kind| matches!(kind, OutputKind::Store { .. })));
        let mut indexed = self.inputs(values, |kind| *kind == InputKind::Check);
        indexed.extend(named(|kind| matches!(kind, OutputKind::Scatter { .. })));
        self.call_each(&indexed, &format!("finish({pack})"));
    }

    fn flat(&mut self) {
        let Signature { program, operands, .. } = self.signature;
        let values: BTreeSet<Id> = (0..program.instructions.len() as u32).map(Id).collect();
        let outputs: Vec<usize> = (0..operands.outputs.len()).collect();
        self.line("const auto visit = [&](const Pack& pack) {");
        self.call("load", "pack", &self.loads(&values));
        self.line(EACH_LANE);
        // One test serves packs of one position. Other dead lanes work on zeros, without a branch.
        self.line("if (lane == 1 && !pack.live[lane]) break;");
        self.compute(POSITION, &values, &outputs);
        self.line("}");
        self.store(POSITION, &values, &outputs);
        self.line("};");
        let reductions = self.reductions(|_| true);
        self.call("sweep", "a.domain", &[&["visit".to_owned()], &reductions[..]].concat());
    }

    fn rows(&mut self, shape: &RowShape, phases: &Phases) {
        let program = &self.signature.program;
        let passes = phases.passes(program, shape.held);
        let held: BTreeSet<Id> = passes.iter().flat_map(|pass| &pass.recalled).copied().collect();
        for id in &held {
            self.line(format!(
                "{} held{}[PACKS][LANES];",
                element(program.kind(*id).dtype()),
                id.0
            ));
        }
        let along = self.reductions(|scope| scope == Scope::Along);
        let others = self.reductions(|scope| scope != Scope::Along);

        self.line("for (const Count segment : rows.own_segments()) {");
        self.call_each(&others, "reset()");
        let constants = phases.values(|level| !level.along && !level.across);
        self.line("const Pack origin = rows.head(FIRST_ROW, segment);");
        self.call("load", "origin", &self.loads(&constants));
        self.compute(ORIGIN, &constants, &[]);
        self.store(ORIGIN, &constants, &[]);
        self.each_pack("load", "FIRST_ROW", &self.loads(&passes[0].computed));
        self.pass("FIRST_ROW", &passes[0], &Phase::default(), &held);

        self.line("for (const Count tile : rows.tiles()) {");
        self.line("const Row row = rows.row(tile), next = rows.row_after(tile);");
        self.line("const Pack head = rows.head(row, segment);");
        let of_row = self.loads(&phases.values(|level| level.across && !level.along));
        let in_row = self.loads(&phases.values(|level| shape.held && level.across && level.along));
        self.call("load", "head", &of_row);
        self.each_pack("load", "row", &in_row);
        self.call("prefetch", "rows.head(next, 0)", &of_row);
        self.each_pack("prefetch", "next", &in_row);
        self.call_each(&along, "reset()");
        for (number, (phase, pass)) in phases.all.iter().zip(&passes[1..]).enumerate() {
            self.line(format!("// Phase {number}."));
            let once = phases.values(|level| level.across && !level.along && level.phase == number);
            self.compute(ROW, &once, &phase.row_outputs);
            self.store(ROW, &once, &phase.row_outputs);
            let fed: Vec<String> = phase.feeds.iter().map(|(at, _)| format!("in{at}")).collect();
            self.call_each(&fed, "reset()");
            if shape.held {
                self.pass("row", pass, phase, &held);
            } else {
                self.line("for (const Count segment : rows.all_segments()) {");
                self.each_pack("load", "row", &self.loads(&pass.computed));
                self.pass("row", pass, phase, &held);
                self.line("}");
            }
            self.call_each(&fed, "merge(rows.team())");
        }
        self.call_each(&along, "deposit(row, segment)");
        self.line("}");
        self.call_each(&others, "deposit(segment)");
        self.line("}");
        self.call("collect", "rows", &self.reductions(|_| true));
    }

    fn each_pack(&mut self, function: &str, row: &str, operands: &[String]) {
        let pack = format!("rows.pack({row}, segment, number)");
        self.call(&format!("EACH_PACK {function}"), &pack, operands);
    }

    /// Does the work of `phase` on a segment of `row`, and keeps those of its values that are `held`.
    fn pass(&mut self, row: &str, pass: &Pass, phase: &Phase, held: &BTreeSet<Id>) {
        if pass.computed.is_empty() && phase.feeds.is_empty() && phase.outputs.is_empty() {
            return;
        }
        self.line("EACH_PACK {");
        self.line(format!("const Pack pack = rows.pack({row}, segment, number);"));
        self.line(EACH_LANE);
        for Id(id) in &pass.recalled {
            self.line(format!("const auto v{id} = held{id}[number][lane];"));
        }
        self.compute(POSITION, &pass.computed, &phase.outputs);
        for Id(id) in pass.computed.intersection(held) {
            self.line(format!("held{id}[number][lane] = v{id};"));
        }
        for (number, values) in &phase.feeds {
            for (field, Id(id)) in values.iter().enumerate() {
                self.line(format!("in{number}.put(pack, lane, {field}, v{id});"));
            }
        }
        self.line("}");
        self.store(POSITION, &pass.computed, &phase.outputs);
        self.line("}");
    }
}
