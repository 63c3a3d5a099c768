//! Writes a scalar program as a C++ function.
//!
//! The guard of a chain-rule product costs four times the product, and matters only where the plain
//! product is NaN. So a function with many takes plain products first, tests a few values that any
//! such NaN must reach, and only then redoes that part with guards. The results have the same bits.

use super::spelling::{element, expression, output_type, output_value};
use crate::scalar::program::{Instruction, Op, Program};
use crate::scalar::table::{Binary, Unary};

/// The fewest guards that plain products must save to pay for their branch.
const MIN_SAVED_GUARDS: usize = 3;

pub(super) fn scalar_function(program: &Program) -> String {
    let inputs = program.inputs.iter().enumerate();
    let outputs = || program.outputs.iter().enumerate();
    let parameters: Vec<_> = (inputs.map(|(i, &dtype)| format!("{} in{i}", element(dtype))))
        .chain(outputs().map(|(i, output)| format!("{}& out{i}", output_type(output))))
        .collect();
    let results = outputs().map(|(i, output)| format!("out{i} = {};", output_value(output)));
    let lines = statements(program).into_iter().chain(results);
    let body: String = lines.map(|line| format!("        {line}\n")).collect();
    let parameters = parameters.join(", ");
    format!(
        "struct Function {{\n    DEVICE void operator()({parameters}) const {{\n{body}    }}\n}};\n"
    )
}

fn is_guarded(instruction: &Instruction) -> bool {
    matches!(instruction.op, Op::Binary(Binary::Chain, ..))
}

fn statements(program: &Program) -> Vec<String> {
    let (instructions, witnesses) = (&program.instructions, witnesses(program));
    let speculates =
        instructions.iter().filter(|i| is_guarded(i)).count() >= witnesses.len() + MIN_SAVED_GUARDS;
    let (mut lines, mut redone, mut may_change) = (Vec::new(), Vec::new(), Vec::new());
    for (i, &instruction) in instructions.iter().enumerate() {
        let (kind, guarded) = (element(instruction.kind.dtype()), expression(program, instruction));
        let follows = instruction.op.operands().iter().any(|operand| may_change[operand.index()]);
        may_change.push(speculates && (is_guarded(&instruction) || follows));
        if !may_change[i] {
            lines.push(format!("const {kind} v{i} = {guarded};"));
            continue;
        }
        let op = match instruction.op {
            Op::Binary(Binary::Chain, a, b) => Op::Binary(Binary::Mul, a, b),
            op => op,
        };
        lines.push(format!(
            "{kind} v{i} = {};",
            expression(program, Instruction { op, ..instruction })
        ));
        redone.push(format!("    v{i} = {guarded};"));
    }
    if speculates {
        let tests: Vec<String> = witnesses.iter().map(|i| format!("(v{i} != v{i})")).collect();
        lines.push(format!("if (__builtin_expect({}, 0)) {{", tests.join(" | ")));
        lines.append(&mut redone);
        lines.push("}".into());
    }
    lines
}

/// Guarded products, one of which is NaN if any is when all are taken plainly.
fn witnesses(program: &Program) -> Vec<usize> {
    use Binary::{Add, Chain, Div, Mul, Sub};
    let mut is_seen = vec![false; program.instructions.len()];
    let mut witnesses = Vec::new();
    for (i, instruction) in program.instructions.iter().enumerate().rev() {
        if is_guarded(instruction) && !std::mem::replace(&mut is_seen[i], true) {
            witnesses.push(i);
        }
        let passes_nan = matches!(
            instruction.op,
            Op::Binary(Add | Sub | Mul | Div | Chain, ..)
                | Op::Unary(Unary::Neg, _)
                | Op::MulAdd(..)
        );
        if is_seen[i] && passes_nan {
            instruction.op.operands().iter().for_each(|operand| is_seen[operand.index()] = true);
        }
    }
    witnesses
}
