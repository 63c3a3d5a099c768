//! The text of each kernel: a few definitions, the headers in kernels/, and for a fused kernel an
//! entry point. Each text stands alone, and its entry point is `run`. Nothing here needs a card.
//!
//! A fused kernel's `signature` holds its `operands` and, if it has rows, its `phases` and its
//! `row_shape`. Its `declarations` and its `entry` are written from that alone.

mod aliases;
mod declarations;
#[cfg(test)]
mod dual_header;
mod entry;
pub(super) mod operands;
mod phases;
pub(super) mod row_shape;
pub(super) mod serial;
pub(super) mod signature;
pub(super) mod sizes;
mod spelling;
mod statements;
pub(super) mod tiling;

use std::sync::Arc;

use self::operands::InputKind;
use self::signature::Signature;
use self::sizes::THREADS;
use self::spelling::element;
use self::tiling::Tiling;
use crate::dtype::DType;
use crate::graph::{FftKind, Routine};
use crate::plan::Step;

/// The contents of files in kernels/, each under its name.
macro_rules! headers {
    ($($name:literal),*) => {
        concat!($("// ---- ", $name, "\n", include_str!(concat!("../../../../kernels/", $name)), "\n"),*)
    };
}

/// The most bytes of arguments that every card and driver take beside a guard. More are passed in memory.
pub(super) const MAX_BY_VALUE: usize = 4096 - size_of::<u64>();

/// How a generated entry point declares its arguments.
fn parameters(bytes: usize) -> &'static str {
    if bytes > MAX_BY_VALUE {
        "const Arguments& __restrict__ a, Guard guard"
    } else {
        "const IN_PLACE Arguments a, Guard guard"
    }
}

pub(crate) const DUAL_HEADER: &str = include_str!("../../../../kernels/dual.cuh");

/// The struct alone. Generated kernels bring their own arithmetic, and need not parse the header's.
fn dual_struct() -> &'static str {
    DUAL_HEADER.split_once("// ---- Arithmetic").expect("the header has two parts").0
}

/// Names a kernel's text. For a fused kernel, it is much cheaper to make and compare.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Code {
    Fused(Arc<Signature>),
    Serial(Arc<serial::Text>),
    Update(DType),
    RunningSum(DType),
    Hermitian(DType),
    Sort(DType),
    Chores,
    Screen,
    Product(Tiling),
    SmallProduct(DType),
    Triangle(DType),
}

impl Code {
    /// The kernel that `step` launches on the card of that name, unless a library does it all.
    pub fn of(step: &Step, card: &str) -> Option<Self> {
        Some(match step {
            Step::Kernel(kernel) => Self::Fused(Arc::new(Signature::of(kernel))),
            Step::Serial(kernel) => Self::Serial(Arc::new(serial::Text::of(kernel).0)),
            Step::Update(step) => Self::Update(step.dtype),
            Step::RunningSum(step) => Self::RunningSum(step.dtype),
            Step::Fft(fft) if fft.kind == FftKind::ComplexToReal && fft.lengths.len() > 1 => {
                Self::Hermitian(fft.dtype)
            }
            Step::Routines(step) => match step.routine {
                Routine::Sort => Self::Sort(step.dtype),
                _ if tiling::is_large_solve(step) => Self::Triangle(step.dtype),
                _ => Self::Chores,
            },
            Step::Matmul(step) if tiling::is_small(step) => Self::SmallProduct(step.dtype),
            Step::Matmul(step) if tiling::suits(card) => Self::Product(Tiling::of(step)?),
            _ => return None,
        })
    }

    /// The threads in each of its blocks.
    pub fn threads(&self) -> usize {
        match self {
            Self::Fused(signature) => signature.threads(),
            Self::Product(_) => tiling::THREADS,
            Self::Serial(_) => serial::THREADS,
            _ => THREADS,
        }
    }

    /// The size of its `Arguments`. The text asserts this, and each launch is checked against it.
    pub fn argument_bytes(&self) -> usize {
        match self {
            Self::Fused(signature) => {
                let all = declarations::declarations(signature).into_iter();
                all.filter_map(|each| each.argument).map(|(_, bytes)| bytes).sum()
            }
            Self::RunningSum(_) => 88,
            Self::Product(_) => 136,
            Self::Serial(text) => text.argument_bytes,
            Self::SmallProduct(_) => 104,
            Self::Update(_) => 64,
            Self::Sort(_) => 80,
            Self::Triangle(_) => 56,
            Self::Hermitian(_) | Self::Chores => 48,
            Self::Screen => 40,
        }
    }

    pub fn text(&self) -> String {
        let of = |dtype: &DType| format!("using Element = {};\n", element(*dtype));
        let (definitions, body) = match self {
            Self::Fused(signature) => (declarations::constants(signature), fused(signature)),
            Self::RunningSum(dtype) => (of(dtype), headers!("running_sum.cuh").to_owned()),
            Self::Serial(text) => (
                String::new(),
                format!("{}// ---- generated\n{}", headers!("fault.cuh"), text.source),
            ),
            Self::Update(dtype) => (of(dtype), headers!("update.cuh").to_owned()),
            Self::Hermitian(dtype) => (of(dtype), headers!("hermitian.cuh").to_owned()),
            Self::Sort(dtype) => (of(dtype), headers!("sort.cuh").to_owned()),
            Self::SmallProduct(dtype) => (of(dtype), headers!("small_product.cuh").to_owned()),
            Self::Triangle(dtype) => (of(dtype), headers!("triangle.cuh").to_owned()),
            Self::Chores => (String::new(), headers!("chores.cuh").to_owned()),
            Self::Screen => (String::new(), headers!("screen.cuh").to_owned()),
            Self::Product(tiling) => (tiling.constants(), headers!("product.cuh").to_owned()),
        };
        let stage_bytes = match self {
            Self::Fused(signature) => declarations::stage_bytes(signature),
            _ => DType::C128.size(),
        };
        format!(
            "{}// ---- generated\n\
             constexpr int THREAD_BITS = {}, STAGE_BYTES = {stage_bytes};\n\
             {definitions}\n{}{body}\n\
             static_assert(sizeof(Arguments) == {}, \"the host sends this many bytes\");\n",
            headers!("scalar.cuh"),
            self.threads().ilog2(),
            headers!("block.cuh"),
            self.argument_bytes(),
        )
    }
}

fn fused(signature: &Signature) -> String {
    let operands = headers!("domain.cuh", "operands.cuh");
    let checks = signature.operands.inputs.iter().any(|input| input.kind == InputKind::Check);
    let indexed = if checks { headers!("fault.cuh", "indexed.cuh") } else { "" };
    let loops = if signature.rows.is_some() { headers!("rows.cuh") } else { headers!("sweep.cuh") };
    let (dual, entry) = (dual_struct(), entry::entry(signature));
    format!("// ---- dual.cuh\n{dual}{operands}{indexed}{loops}// ---- generated\n{entry}")
}
