//! Checks of the generated text, none of which needs a card.

use std::sync::Arc;

use smallvec::smallvec;

use super::kernels::{FAMILIES, kernels};
use crate::backend::cuda::cuda_source;
use crate::backend::cuda::load::library::Toolkits;
use crate::backend::cuda::load::nvrtc::Compiler;
use crate::backend::cuda::source::Code;
use crate::backend::cuda::source::tiling::Tiling;
use crate::dtype::DType::{self, Bool, C64, C128, F32, F64, I64};
use crate::graph::Reduction::{Max, Min, Sum};
use crate::plan::{Kernel, Layout, Sink, SinkKind, Source, Step, View};
use crate::scalar::builder::Builder;
use crate::scalar::integer::Bitwise;
use crate::scalar::program::{Id, Kind, Op, Output};
use crate::scalar::real::Compare;
use crate::scalar::table::{Binary, Unary, binary_functions, unary_functions};

/// A kernel of an array, a number and an index, whose outputs `body` gives. It reduces `axis`.
fn kernel(
    dims: &[usize],
    axis: Option<usize>,
    dtype: DType,
    body: impl Fn(&Builder, [&[Id]; 3]) -> Vec<(Output, SinkKind)>,
) -> Kernel {
    let builder = Builder::expanding();
    let dtypes = [dtype, dtype, I64];
    let inputs = [0, 1, 2].map(|index| builder.input(index, dtypes[index]));
    let (outputs, kinds): (_, Vec<_>) =
        body(&builder, inputs.each_ref().map(|parts| &parts[..])).into_iter().unzip();
    let (program, kept) = builder.finish(&dtypes, outputs);
    let layout = Layout::row_major(dims);
    let view = View { slot: 0, layout: layout.clone() };
    let sources = [Source::Array(view.clone()), Source::Number(1), Source::Index(layout)];
    Kernel {
        dims: dims.into(),
        reduced: (0..dims.len()).map(|each| Some(each) == axis).collect(),
        program: Arc::new(program),
        sources: kept.into_iter().map(|index| sources[index].clone()).collect(),
        sinks: kinds.into_iter().map(|kind| Sink::new(view.clone(), kind)).collect(),
    }
}

/// Applies every function that `dtype` has, one after another.
fn every_function(dtype: DType) -> Kernel {
    macro_rules! unary {
        ($($(#[$doc:meta])* $variant:ident $method:ident,)*) => { [Unary::Neg, $(Unary::$variant),*] };
    }
    macro_rules! binary {
        ($($(#[$doc:meta])* $variant:ident $method:ident,)*) => { [$(Binary::$variant),*] };
    }
    use Binary::{Add, Chain, Div, Mul, Rem, Sub};
    use Bitwise::{And, Or, Quotient, ShiftRight, Threefry, Xor};
    kernel(&[8], None, dtype, |builder, [x, y, index]| {
        let (kind, mut x, y, mut bits) = (Kind::of(dtype), x[0], y[0], index[0]);
        for function in unary_functions!(unary) {
            if kind.is_float() || function.integer_value(1).is_some() {
                x = builder.unary(function, x);
            }
        }
        for function in
            [Add, Sub, Mul, Div, Rem, Chain].into_iter().chain(binary_functions!(binary))
        {
            if kind.is_float() || function.integer_value(1, 1).is_some() {
                x = builder.binary(function, x, y);
            }
        }
        for comparison in [Compare::Lt, Compare::Le, Compare::Eq, Compare::Ne] {
            let mask = builder.compare(comparison, x, y);
            x = builder.select(
                mask,
                builder.cast(mask, kind),
                builder.literal(f64::NEG_INFINITY, kind),
            );
        }
        for function in [And, Or, Xor, ShiftRight, Quotient, Threefry] {
            bits = builder.bitwise(function, bits, builder.cast(x, Kind::I64));
        }
        if kind.is_float() {
            x = builder.push(Op::MulAdd(x, y, builder.cast(bits, kind)), kind);
        }
        let stored = |dtype, parts| (Output { dtype, parts }, SinkKind::Store);
        let mask = builder.cast(x, Kind::Bool);
        vec![
            stored(dtype, smallvec![x, y, x]),
            stored(I64, smallvec![bits]),
            stored(Bool, smallvec![mask]),
        ]
    })
}

fn source(kernel: &Kernel) -> String {
    cuda_source(&Step::Kernel(kernel.clone()))
}

/// Reduces its array in every way that `dtype` allows, and stores its number.
fn every_reduction(dims: &[usize], axis: usize, dtype: DType) -> Kernel {
    kernel(dims, Some(axis), dtype, |_, [x, y, _]| {
        let reductions = if dtype.is_complex() { &[Sum][..] } else { &[Sum, Min, Max] };
        let kinds =
            reductions.iter().flat_map(|&how| [SinkKind::Reduce(how), SinkKind::Total(how)]);
        let reduced = kinds.map(|kind| (Output { dtype, parts: x.into() }, kind));
        reduced.chain([(Output { dtype, parts: y.into() }, SinkKind::Store)]).collect()
    })
}

#[test]
fn the_text_depends_on_sizes_only_through_the_width_of_offsets() {
    let text = |dims: &[usize]| source(&every_reduction(dims, 0, F32));
    assert_eq!(text(&[3, 5]), text(&[4096, 1024]));
    assert!(text(&[3, 5]).contains("using Offset = int;"));
    assert!(text(&[2, (1 << 30) + 4]).contains("using Offset = i64;"));
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_every_kind_of_kernel() {
    let mut texts = Vec::from([F32, F64, I64].map(|dtype| source(&every_function(dtype))));
    texts.extend([C64, C128].map(|dtype| Code::Hermitian(dtype).text()));
    let random = FAMILIES.into_iter().flat_map(|family| kernels(family).step_by(9));
    texts.extend(random.map(|(kernel, _)| source(&kernel)));
    for dtype in [F32, F64, C64, C128, I64] {
        texts.push(source(&every_reduction(&[3, 4, 5], 2, dtype)));
        texts.push(source(&every_reduction(&[2, 1 << 30], 0, dtype)));
        texts.extend([Code::RunningSum(dtype).text(), Code::Update(dtype).text()]);
    }
    texts.extend([F32, F64, I64].map(|dtype| Code::Sort(dtype).text()));
    texts.extend([F32, F64].map(|dtype| Code::SmallProduct(dtype).text()));
    texts.extend([F32, F64].map(|dtype| Code::Triangle(dtype).text()));
    texts.extend([Code::Chores.text(), Code::Screen.text()]);
    for (down, left_along_k, right_along_k) in
        [(1, false, false), (2, true, false), (4, true, true)]
    {
        texts.push(Code::Product(Tiling { down, left_along_k, right_along_k }).text());
    }
    let compiler = Compiler::load(Toolkits::new(13_000, 90), 90).unwrap();
    for text in texts {
        assert!(compiler.compile(&text).unwrap().starts_with(b"\x7fELF"));
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn a_card_that_is_newer_than_nvrtc_gets_ptx() {
    let compiler = Compiler::load(Toolkits::new(13_000, 990), 990).unwrap();
    let text = String::from_utf8(compiler.compile(&Code::Chores.text()).unwrap()).unwrap();
    assert!(text.contains(".entry run") && text.ends_with('\0'));
}
