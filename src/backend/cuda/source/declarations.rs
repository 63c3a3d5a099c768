//! A fused kernel's constants, its arguments, and the operands that it makes of them.

use super::operands::{Edges, InputKind, Operand, OutputKind};
use super::signature::Signature;
use super::spelling::{element, output_type};
use crate::plan::EdgeKind;

/// The most shared memory that a block takes. The rest of the card's serves as cache.
const MAX_SHARED_BYTES: usize = 16 << 10;

/// One operand, or one argument of the kernel as a whole.
pub(super) struct Declaration {
    pub name: String,
    /// The type of its argument, if it has one, and that type's size.
    pub argument: Option<(String, usize)>,
    /// The statement that makes the operand.
    pub definition: Option<String>,
}

pub(super) fn constants(signature: &Signature) -> String {
    let Signature { rank, reduced, lanes, .. } = signature;
    let (offset, count) = if signature.wide { ("i64", "u64") } else { ("int", "u32") };
    let packs = signature.rows.as_ref().map_or(1, |(shape, _)| shape.packs);
    let common = format!(
        "constexpr int RANK = {rank}, LANES = {lanes}, PACKS = {packs};\n\
         constexpr u32 REDUCED = {reduced:#b};\n\
         using Offset = {offset};\n\
         using Count = {count};\n"
    );
    let Some((shape, _)) = &signature.rows else { return common };
    format!(
        "{common}constexpr int TEAM_BITS = {};\n\
         constexpr bool SPLIT = {}, STRIDED = {}, FILLED = {};\n\
         #define EACH_PACK _Pragma(\"unroll{}\") for (int number = 0; number < PACKS; ++number)\n",
        shape.team.ilog2(),
        shape.split,
        shape.strided,
        shape.filled,
        if shape.unrolled { "" } else { " 1" },
    )
}

/// The shared memory for each thread: enough to pass on the largest record at once, within reason.
pub(super) fn stage_bytes(signature: &Signature) -> usize {
    let record = |output: &Operand<OutputKind>| match output.fields.len() {
        1 => 0,
        fields => signature.lanes * fields * output.size,
    };
    let largest = signature.operands.outputs.iter().map(record).max().unwrap_or(0);
    largest.next_multiple_of(16).clamp(16, MAX_SHARED_BYTES / signature.threads())
}

/// In the order of the arguments, which `launch::fused` follows.
pub(super) fn declarations(signature: &Signature) -> Vec<Declaration> {
    let whole = |name: &str, kind: &str, bytes| Declaration {
        name: name.into(),
        argument: Some((kind.into(), bytes)),
        definition: None,
    };
    let mut all = vec![whole("domain", "Domain", 16 * signature.rank + 40)];
    all.extend(signature.rows.as_ref().map(|_| whole("schedule", "Schedule", 16)));
    let operands = &signature.operands;
    all.extend(operands.inputs.iter().enumerate().map(|(i, each)| input(signature, i, each)));
    all.extend(operands.outputs.iter().enumerate().map(|(i, each)| output(signature, i, each)));
    all
}

fn input(signature: &Signature, number: usize, input: &Operand<InputKind>) -> Declaration {
    let (t, fields) = (element(signature.program.inputs[input.fields[0]]), input.fields.len());
    let mapped = |kind: &str, edges: &Edges, extra: usize| {
        let list: Vec<String> = edges.iter().map(edge).collect();
        Some((format!("{kind}<{}>", list.join(", ")), extra + layout_bytes(signature, edges.len())))
    };
    let rest = |edges: &Edges| edges.iter().map(|e| format!(", {}", edge(e))).collect::<String>();
    let (kind, argument) = match &input.kind {
        InputKind::Load { stride, align, edges } => (
            format!("Load<{t}, {fields}, {}, {align}{}>", capitals(stride), rest(edges)),
            mapped("View", edges, 8),
        ),
        InputKind::Number => {
            (format!("Number<{t}>"), Some((format!("Value<{t}>"), input.size.next_multiple_of(8))))
        }
        InputKind::Index { stride, small, edges } => {
            let t = if *small { "u32" } else { "i64" };
            (format!("Index<{t}, {}{}>", capitals(stride), rest(edges)), mapped("Ramp", edges, 8))
        }
        InputKind::Inside { edges } => {
            let argument = mapped("Layout", edges, 0);
            (format!("Inside<{}>", rest(edges).trim_start_matches(", ")), argument)
        }
        InputKind::Check => ("Check".into(), Some(("Bounds".into(), 32))),
        InputKind::Lookup { align } => (format!("Lookup<{t}, {align}>"), table(signature)),
        InputKind::Row(reduction) => (format!("RowReduce<{reduction:?}, {t}, {fields}>"), None),
        InputKind::Running { reverse } => (format!("Running<{t}, {reverse}>"), None),
    };
    let more = if input.kind == InputKind::Check { ", a.domain" } else { "" };
    let mut own = operand(format!("in{number}"), &kind, argument, more);
    if let (Some((layout, _)), aliases @ [_, ..]) = (&own.argument, &signature.aliases[number][..])
    {
        let is_view =
            |at: usize| matches!(signature.operands.inputs[at].kind, InputKind::Load { .. });
        let spell = |&(at, place): &(usize, usize)| {
            format!("a.in{at}{}.numbers[{place}]", if is_view(at) { ".layout" } else { "" })
        };
        let numbers = Vec::from_iter(aliases.iter().map(spell)).join(", ");
        let data = if is_view(number) { format!("a.in{number}.data, ") } else { String::new() };
        own.definition = Some(format!(
            "const {layout} map{number} = {{{data}{numbers}}}; {kind} in{number}(map{number});"
        ));
    }
    own
}

fn output(signature: &Signature, number: usize, output: &Operand<OutputKind>) -> Declaration {
    let t = output_type(&signature.program.outputs[output.fields[0]]);
    let (name, fields) = (format!("out{number}"), output.fields.len());
    let view_bytes = 8 + layout_bytes(signature, 0);
    match &output.kind {
        OutputKind::Store { stride, align } => {
            let kind = format!("Store<{t}, {fields}, {}, {align}>", capitals(stride));
            operand(name, &kind, Some(("View<>".into(), view_bytes)), "")
        }
        OutputKind::Reduce(reduction, scope) => {
            let kind = format!("Reduce<{reduction:?}, {t}, {fields}, {}>", capitals(scope));
            let argument = Some((format!("Results<{fields}>"), 8 + fields * view_bytes));
            operand(name, &kind, argument, if signature.rows.is_some() { ", rows" } else { "" })
        }
        OutputKind::Scatter { .. } => {
            let kind = format!("Scatter<{t}, {fields}, {}>", output.per_row);
            operand(name, &kind, table(signature), "")
        }
    }
}

/// `more` is what the operand's constructor takes after its argument.
fn operand(name: String, kind: &str, argument: Option<(String, usize)>, more: &str) -> Declaration {
    let given = if argument.is_some() { format!("(a.{name}{more})") } else { String::new() };
    Declaration { definition: Some(format!("{kind} {name}{given};")), name, argument }
}

fn table(signature: &Signature) -> Option<(String, usize)> {
    Some(("Table".into(), 16 + layout_bytes(signature, 0)))
}

fn layout_bytes(signature: &Signature, edges: usize) -> usize {
    ((signature.rank + 2 * edges) * if signature.wide { 8 } else { 4 }).next_multiple_of(8)
}

fn edge(&(axis, kind): &(usize, EdgeKind)) -> String {
    match kind {
        EdgeKind::Start => format!("Start<{axis}>"),
        EdgeKind::End => format!("End<{axis}>"),
        EdgeKind::Jump(_) => format!("Jump<{axis}>"),
    }
}

fn capitals(variant: &impl std::fmt::Debug) -> String {
    format!("{variant:?}").to_uppercase()
}
