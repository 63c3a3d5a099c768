//! The text of each kernel: a few definitions, the headers in kernels/, and for a fused kernel its
//! scalar function and operands. Each text stands alone, and its entry point is `run`.

use super::function::scalar_function;
use super::launch::THREADS;
use super::product::{self, Tiling};
use super::signature::{Input, Signature, Stride};
use super::spelling::{element, output_type};
use crate::dtype::DType;
use crate::graph::FftKind;
use crate::plan::{SinkKind, Step};

/// The contents of files in kernels/, each under its name.
macro_rules! headers {
    ($($name:literal),*) => {
        concat!($("// ---- ", $name, "\n", include_str!(concat!("../../../kernels/", $name)), "\n"),*)
    };
}

pub(crate) const DUAL_HEADER: &str = include_str!("../../../kernels/dual.cuh");

/// The struct alone. Generated kernels bring their own arithmetic, and need not parse the header's.
fn dual_struct() -> &'static str {
    DUAL_HEADER.split_once("// ---- Arithmetic").expect("the header has two parts").0
}

/// Names a kernel's text, and is much cheaper to make and compare.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Code {
    Fused(Signature),
    Indexed { dtype: DType, rank: usize, scatters: bool },
    Scan(DType),
    Hermitian(DType),
    Product(Tiling),
}

impl Code {
    /// The kernel that `step` launches on the card of that name, unless a library does it all.
    pub fn of(step: &Step, card: &str) -> Option<Self> {
        Some(match step {
            Step::Kernel(kernel) => Self::Fused(Signature::of(kernel)),
            Step::Gather(indexed) | Step::ScatterAdd(indexed) => {
                let scatters = matches!(step, Step::ScatterAdd(_));
                Self::Indexed { dtype: indexed.dtype, rank: indexed.dims.len(), scatters }
            }
            Step::Scan(scan) => Self::Scan(scan.dtype),
            Step::Fft(fft) if fft.kind == FftKind::ComplexToReal && fft.lengths.len() > 1 => {
                Self::Hermitian(fft.dtype)
            }
            Step::Matmul(step) if product::suits(card) => Self::Product(Tiling::of(step)?),
            Step::Fft(_) | Step::Matmul(_) => return None,
        })
    }

    /// The threads in each of its blocks.
    pub fn threads(&self) -> usize {
        if matches!(self, Self::Product(_)) { product::THREADS } else { THREADS }
    }

    pub fn text(&self) -> String {
        let of = |dtype: &DType| format!("using Element = {};\n", element(*dtype));
        let (definitions, body) = match self {
            Self::Fused(signature) => {
                let skeleton = headers!("domain.cuh", "operands.cuh", "sweep.cuh");
                let skeleton = format!("// ---- dual.cuh\n{}{skeleton}", dual_struct());
                let (function, entry) = (scalar_function(&signature.program), entry(signature));
                (constants(signature), format!("{skeleton}// ---- generated\n{function}\n{entry}"))
            }
            Self::Indexed { dtype, rank, scatters } => {
                let rest = format!(
                    "constexpr int RANK = {rank};\nconstexpr bool SCATTERS = {scatters};\n"
                );
                (of(dtype) + &rest, headers!("indexed.cuh").to_owned())
            }
            Self::Scan(dtype) => (of(dtype), headers!("scan.cuh").to_owned()),
            Self::Hermitian(dtype) => (of(dtype), headers!("hermitian.cuh").to_owned()),
            Self::Product(tiling) => (tiling.constants(), headers!("product.cuh").to_owned()),
        };
        format!("{}// ---- generated\n{definitions}\n{body}", headers!("scalar.cuh", "block.cuh"))
    }
}

fn constants(signature: &Signature) -> String {
    let Signature { rank, reduced, .. } = signature;
    let lanes = signature.lanes();
    let (offset, count) = if signature.wide { ("i64", "u64") } else { ("int", "u32") };
    format!(
        "constexpr int RANK = {rank};\n\
         constexpr int LANES = {lanes};\n\
         constexpr u32 REDUCED = {reduced:#b};\n\
         using Offset = {offset};\n\
         using Count = {count};\n"
    )
}

fn entry(signature: &Signature) -> String {
    let (mut fields, mut operands) = (String::new(), String::new());
    let mut add = |name: String, field: &str, operand: String| {
        fields += &format!("    {field} {name};\n");
        operands += &format!(",\n          {operand}(a.{name})");
    };
    let spell = |stride: Stride| format!("{stride:?}").to_uppercase();
    for (i, (input, &dtype)) in signature.inputs.iter().zip(&signature.program.inputs).enumerate() {
        let (name, t) = (format!("in{i}"), element(dtype));
        match *input {
            Input::Array(stride) => add(name, "View", format!("Load<{t}, {}>", spell(stride))),
            Input::Number => add(name, &format!("Value<{t}>"), format!("Number<{t}>")),
            Input::Index => add(name, "Ramp", "Index".to_owned()),
        }
    }
    for (i, (&role, output)) in signature.outputs.iter().zip(&signature.program.outputs).enumerate()
    {
        let t = output_type(output);
        let operand = match role {
            (SinkKind::Store, true) => format!("Store<{t}, UNIT>"),
            (SinkKind::Store, false) => format!("Store<{t}, ANY>"),
            (SinkKind::Reduce(reduction), _) => format!("Reduce<{reduction:?}, {t}, AXES>"),
            (SinkKind::Total(reduction), _) => format!("Reduce<{reduction:?}, {t}, WHOLE>"),
            _ => unreachable!("the planner makes no other"),
        };
        add(format!("out{i}"), "View", operand);
    }
    format!(
        "struct Arguments {{\n    Domain domain;\n{fields}}};\n\n\
         extern \"C\" __global__ void __launch_bounds__(THREADS) run(const Arguments a) {{\n    \
         sweep(a.domain, Function(){operands});\n}}\n"
    )
}
