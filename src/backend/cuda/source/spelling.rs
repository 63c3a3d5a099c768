//! How CUDA C++ spells types, literals and machine functions. `op::` is kernels/scalar.cuh.

use crate::dtype::DType;
use crate::scalar::integer::Bitwise;
use crate::scalar::program::{Id, Instruction, Kind, Literal, Op, Output, Program};
use crate::scalar::real::Compare;
use crate::scalar::table::{Binary, Unary};

pub(super) fn element(dtype: DType) -> &'static str {
    match dtype {
        DType::F32 => "float",
        DType::F64 => "double",
        DType::C64 => "Complex<float>",
        DType::C128 => "Complex<double>",
        DType::I64 => "i64",
        DType::Bool => "bool",
    }
}

pub(super) fn output_type(output: &Output) -> String {
    match output.parts.len() - output.dtype.parts() {
        0 => element(output.dtype).to_owned(),
        partials => format!("Dual<{}, {partials}>", element(output.dtype)),
    }
}

pub(super) fn output_value(output: &Output) -> String {
    match &output.parts[..] {
        [only] => list(&[*only]),
        parts if output.dtype.is_complex() => format!("{{{}}}", list(parts)),
        parts => format!("{{{}, {{{}}}}}", list(&parts[..1]), list(&parts[1..])),
    }
}

fn list(ids: &[Id]) -> String {
    ids.iter().map(|id| format!("v{}", id.0)).collect::<Vec<_>>().join(", ")
}

/// The value of an instruction of `program` other than an input, in terms of `v0, v1, ...`.
pub(super) fn expression(program: &Program, Instruction { op, kind }: Instruction) -> String {
    let call = |name: &str| format!("{name}({})", list(&op.operands()));
    let own = |name: &str| call(&format!("op::{name}"));
    let library = |name: &str| call(&format!("{name}{}", if kind == Kind::F32 { "f" } else { "" }));
    let infix = |a: Id, operator: &str, b: Id| format!("v{} {operator} v{}", a.0, b.0);
    match op {
        Op::Input { .. } | Op::Derived { .. } => unreachable!("an input is spelled by its operand"),
        Op::Complex { .. } | Op::Refined(..) => unreachable!("the planner expands these"),
        Op::Literal(value) => literal(value, kind),
        Op::Unary(function, x) => match function {
            _ if kind == Kind::I64 => own(function.name()),
            Unary::Neg => format!("-v{}", x.0),
            Unary::Sign => own("sign"),
            Unary::Abs => library("fabs"),
            Unary::ExpM1 => library("expm1"),
            Unary::Ln => library("log"),
            Unary::Ln1p => library("log1p"),
            _ => library(function.name()),
        },
        Op::Binary(function, a, b) => match function {
            _ if kind == Kind::I64 => own(function.name()),
            Binary::Add => infix(a, "+", b),
            Binary::Sub => infix(a, "-", b),
            Binary::Mul => infix(a, "*", b),
            Binary::Div => infix(a, "/", b),
            Binary::Rem => library("fmod"),
            Binary::Pow => library("pow"),
            Binary::Chain | Binary::Minimum | Binary::Maximum => own(function.name()),
            Binary::Atan2 | Binary::Hypot | Binary::CopySign => library(function.name()),
            Binary::LogAddExp | Binary::Xlogy | Binary::GammaDraw => {
                unreachable!("the planner expands these")
            }
        },
        Op::Bitwise(function, a, b) => match function {
            Bitwise::And => infix(a, "&", b),
            Bitwise::Or => infix(a, "|", b),
            Bitwise::Xor => infix(a, "^", b),
            Bitwise::ShiftRight => own("shift_right"),
            Bitwise::Quotient => own("quotient"),
            Bitwise::Threefry => own("threefry"),
        },
        Op::Compare(comparison, a, b) => match comparison {
            Compare::Lt => infix(a, "<", b),
            Compare::Le => infix(a, "<=", b),
            Compare::Eq => infix(a, "==", b),
            Compare::Ne => infix(a, "!=", b),
        },
        Op::Select(mask, a, b) => format!("v{} ? v{} : v{}", mask.0, a.0, b.0),
        Op::MulAdd(..) => library("fma"),
        Op::Cast(x) if kind == Kind::I64 && program.kind(x).is_float() => own("to_integer"),
        Op::Cast(_) => call(element(kind.dtype())),
    }
}

/// Numbers go by their bits, since decimal text has no NaN and invites a second rounding.
fn literal(value: Literal, kind: Kind) -> String {
    match kind {
        Kind::F32 => {
            let single = value.float() as f32;
            format!("__uint_as_float({:#010x} /* {single:?} */)", single.to_bits())
        }
        Kind::F64 => {
            format!("__longlong_as_double(i64({:#018x}) /* {:?} */)", value.0, value.float())
        }
        Kind::I64 => format!("i64({:#x} /* {} */)", value.0, value.integer()),
        Kind::Bool => (value.0 != 0).to_string(),
    }
}
