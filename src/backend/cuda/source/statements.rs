//! Writes a stretch of a scalar program as C++ statements.
//!
//! The guard of a chain-rule product costs four times the product, and matters only where the plain
//! product is NaN. So a stretch with many takes plain products first, tests a few values that any
//! such NaN must reach, and only then redoes that part with guards. The results have the same bits.

use std::collections::BTreeSet;

use super::spelling::{element, expression};
use crate::scalar::program::{Id, Instruction, Op, Program};
use crate::scalar::table::{Binary, Unary};

/// The fewest guards that plain products must save to pay for their branch.
const MIN_SAVED_GUARDS: usize = 3;

fn is_guarded(instruction: Instruction) -> bool {
    matches!(instruction.op, Op::Binary(Binary::Chain, ..))
}

/// Defines `values`, whose other operands are defined already. `input` spells one of the program's
/// inputs, given its number and the instruction that takes it.
pub(super) fn statements(
    program: &Program,
    values: &BTreeSet<Id>,
    input: impl Fn(usize, Op) -> String,
) -> Vec<String> {
    let spell = |instruction: Instruction| match instruction.op {
        op @ (Op::Input { index, part } | Op::Derived { index, part, .. }) => {
            let is_complex = program.inputs[index as usize].is_complex();
            input(index as usize, op)
                + if is_complex { [".re", ".im"][usize::from(part)] } else { "" }
        }
        _ => expression(program, instruction),
    };
    let witnesses = witnesses(program, values);
    let guards = values.iter().filter(|id| is_guarded(program.instructions[id.index()])).count();
    let speculates = guards >= witnesses.len() + MIN_SAVED_GUARDS;
    let (mut lines, mut redone, mut may_change) = (Vec::new(), Vec::new(), BTreeSet::new());
    for &id in values {
        let (i, instruction) = (id.0, program.instructions[id.index()]);
        let (kind, guarded) = (element(instruction.kind.dtype()), spell(instruction));
        let follows = instruction.op.operands().iter().any(|operand| may_change.contains(operand));
        if !(speculates && (is_guarded(instruction) || follows)) {
            lines.push(format!("const {kind} v{i} = {guarded};"));
            continue;
        }
        may_change.insert(id);
        let op = match instruction.op {
            Op::Binary(Binary::Chain, a, b) => Op::Binary(Binary::Mul, a, b),
            op => op,
        };
        lines.push(format!("{kind} v{i} = {};", spell(Instruction { op, ..instruction })));
        redone.push(format!("v{i} = {guarded};"));
    }
    if speculates {
        let tests: Vec<String> = witnesses.iter().map(|Id(i)| format!("(v{i} != v{i})")).collect();
        lines.push(format!("if (__builtin_expect({}, 0)) {{", tests.join(" | ")));
        lines.append(&mut redone);
        lines.push("}".into());
    }
    lines
}

/// Guarded products among `values`, one of which is NaN if any is when all are taken plainly.
fn witnesses(program: &Program, values: &BTreeSet<Id>) -> Vec<Id> {
    use Binary::{Add, Chain, Div, Mul, Sub};
    let (mut seen, mut witnesses) = (BTreeSet::new(), Vec::new());
    for &id in values.iter().rev() {
        let instruction = program.instructions[id.index()];
        if is_guarded(instruction) && seen.insert(id) {
            witnesses.push(id);
        }
        let passes_nan = matches!(
            instruction.op,
            Op::Binary(Add | Sub | Mul | Div | Chain, ..)
                | Op::Unary(Unary::Neg, _)
                | Op::MulAdd(..)
        );
        if passes_nan && seen.contains(&id) {
            seen.extend(instruction.op.operands());
        }
    }
    witnesses
}

/// Makes real functions of the long ones that `text` calls often. Inlining a thousand sines takes the
/// compiler most of a minute.
pub(super) fn outlined(text: &str) -> String {
    const MAX_INLINED: usize = 64;
    const LONG: &str =
        "sin cos tan sinf cosf tanf pow powf atan2 fmod exp log log1p expm1 tanh erf";
    let is_frequent = |name: &&str| text.matches(&format!("= {name}(")).count() > MAX_INLINED;
    let define = |name| {
        format!(
            "template <class... T> __device__ __noinline__ auto call_{name}(T... x) {{ return {name}(x...); }}\n\
             #define {name} call_{name}\n\n"
        )
    };
    LONG.split(' ').filter(is_frequent).map(define).collect()
}
