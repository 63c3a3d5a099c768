//! Runs hand-built steps on a card and on the CPU, at sizes that reach every geometry.

use std::sync::Arc;

use smallvec::smallvec;

use super::{assert_same, both, card, data, view};
use crate::backend::cuda::source::tiling::Tiling;
use crate::dtype::DType::{self, C64, C128, F32, F64, I64};
use crate::graph::Reduction::{Max, Min, Sum};
use crate::graph::{FftKind, Precision};
use crate::plan::*;
use crate::scalar::builder::Builder;
use crate::scalar::program::{Kind, Output, Parts};
use crate::scalar::table::Binary;
use crate::shape::{count, row_major};

/// Row-major strides that are zero on the axes in the bit set `skipped`.
fn strides_without(dims: &[usize], skipped: usize) -> Vec<isize> {
    let is_kept = |axis: usize| skipped >> axis & 1 == 0;
    let kept: Vec<_> = (0..dims.len()).map(|a| if is_kept(a) { dims[a] } else { 1 }).collect();
    row_major(&kept).iter().enumerate().map(|(a, s)| s * isize::from(is_kept(a))).collect()
}

/// Stores x·y + number·(index mod 2) over x, and reduces it along the axes in the bit set `summed`.
fn check_kernel(dtype: DType, dims: &[usize], summed: usize, repeated: usize, offset: usize) {
    let (builder, kind, len) = (Builder::expanding(), Kind::of(dtype), count(dims));
    let dtypes = [dtype, dtype, F64, I64];
    let [x, y, number, index] = [0, 1, 2, 3].map(|i| builder.input(i, dtypes[i]));
    let odd = builder.binary(Binary::Rem, index[0], builder.integer(2, Kind::I64));
    let shift = builder.binary(Binary::Mul, builder.cast(number[0], kind), builder.cast(odd, kind));
    let part = |(&x, &y)| builder.binary(Binary::Add, builder.binary(Binary::Mul, x, y), shift);
    let result: Parts = x.iter().zip(&y).map(part).collect();

    let [dense, second, kept, none] =
        [0, repeated, summed, !0].map(|set| strides_without(dims, set));
    let backwards: Vec<_> = dense.iter().map(|stride| -stride).collect();
    let [least, greatest] = if dtype.is_complex() { [Sum; 2] } else { [Min, Max] };
    let mut sinks = vec![
        (view(0, offset, &dense), SinkKind::Store),
        (view(2, len - 1, &backwards), SinkKind::Store),
        (view(3, 0, &none), SinkKind::Total(Sum)),
        (view(3, 1, &none), SinkKind::Total(greatest)),
    ];
    if summed != 0 {
        sinks.extend(
            [(4, Sum), (5, least)].map(|(slot, how)| (view(slot, 0, &kept), SinkKind::Reduce(how))),
        );
    }
    let outputs = vec![Output { dtype, parts: result }; sinks.len()];
    let kernel = Kernel {
        dims: dims.into(),
        reduced: (0..dims.len()).map(|axis| summed >> axis & 1 == 1).collect(),
        program: Arc::new(builder.finish(&dtypes, outputs).0),
        sources: vec![
            Source::Array(view(0, offset, &dense)),
            Source::Array(view(1, 0, &second)),
            Source::Number(6),
            Source::Index(view(0, 7, &dense).layout),
        ],
        sinks: sinks.into_iter().map(|(view, kind)| Sink::new(view, kind)).collect(),
    };
    let lengths = [len + 8, len, len + 1, 2, len, len];
    assert_same(
        Step::Kernel(kernel),
        &Vec::from_iter((0..6).map(|i| data(dtype, lengths[i], 99 * i))),
    );
}

#[test]
#[ignore = "needs a GPU"]
fn kernels_store_and_reduce_along_every_set_of_axes() {
    let lines: [&[usize]; 6] = [&[1], &[7], &[1024], &[5000], &[400_001], &[1 << 20]];
    let planes: [&[usize]; 7] =
        [&[3, 2], &[64, 10], &[70_000, 2], &[3, 200_000], &[500, 1056], &[200, 2049], &[64, 256]];
    let solids: [&[usize]; 3] = [&[70, 9, 3], &[40, 25, 512], &[5, 3001, 21]];
    for dims in lines.into_iter().chain(planes).chain(solids) {
        for summed in 0..(1 << dims.len()) - 1 {
            check_kernel(F32, dims, summed, 1, 0);
            check_kernel(F32, dims, summed, 2, 1);
        }
    }
    for dtype in [F64, I64, C64, C128] {
        for (dims, summed) in planes.into_iter().flat_map(|dims| [(dims, 1), (dims, 2)]) {
            check_kernel(dtype, dims, summed, 1, 4);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn scans_run_both_ways_along_short_and_long_axes() {
    let shapes =
        [(1, 1, 1), (1, 300_001, 1), (700, 5, 1), (3, 9000, 3), (2, 700, 40), (1, 2, 300_000)];
    for (dtype, reverse) in [(F32, false), (I64, true), (C128, true)] {
        for (outer, len, inner) in shapes {
            let running = RunningSum { dtype, outer, len, inner, reverse, input: 0, output: 1 };
            assert_same(
                Step::RunningSum(running),
                &[0, 1].map(|salt| data(dtype, outer * len * inner, salt)),
            );
        }
    }
}

/// Bits 0 and 1 of `form` transpose a factor, and bit 2 accumulates. Several groups have their results
/// between their rows and columns. Offsets and strides are multiples of `unit`.
fn product(
    dtype: DType,
    [groups, members, m, n, k]: [usize; 5],
    form: usize,
    unit: usize,
) -> Matmul {
    let matrices = |slot: usize, rows: usize, columns: usize| {
        let (row_stride, column_stride) =
            if form >> slot & 1 == 1 { (1, rows) } else { (columns + unit, 1) };
        let batch_strides = [5 * unit, (unit / 4 + 3 * slot) * unit];
        Matrices { slot, offset: unit, batch_strides, row_stride, column_stride }
    };
    let (left, right) = (matrices(0, m, k), matrices(1, k, n));
    let mut output = Matrices::row_major(2, members, [m, n]);
    if groups > 1 {
        (output.batch_strides[1], output.row_stride) = (n, members * n);
    }
    let (precision, batch, accumulate) = (Precision::Full, groups * members, form >= 4);
    Matmul { dtype, precision, batch, members, m, n, k, left, right, output, accumulate }
}

fn assert_same_product(step: Matmul) {
    let Matmul { dtype, batch, members, m, n, k, left, right, .. } = step;
    let last = |of: Matrices| of.start(batch - 1, members);
    let lengths = [last(left) + m * (k + 4), last(right) + k * (n + 4), batch * m * n];
    assert_same(Step::Matmul(step), &[0, 1, 2].map(|i| data(dtype, lengths[i], 5 * i)));
}

#[test]
#[ignore = "needs a GPU"]
fn products_take_every_layout() {
    let all = [
        [1, 1, 5, 7, 3],
        [1, 3, 1, 4, 1],
        [1, 2, 6, 1, 9],
        [1, 2, 19, 33, 300],
        [1, 1, 16, 8, 5000],
        [2, 3, 9, 5, 7],
        [4, 2, 6, 10, 33],
    ];
    for (dtype, sizes) in [F32, F64, C64, C128].into_iter().flat_map(|d| all.map(|own| (d, own))) {
        (0..8).for_each(|form| assert_same_product(product(dtype, sizes, form, 1)));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn large_products_take_every_tiling_and_ragged_edges() {
    for (down, m, n, k) in [(1, 32, 100, 4), (2, 52, 56, 84), (4, 244, 24, 48), (2, 124, 120, 20)] {
        for (form, groups) in (0..8).flat_map(|form| [(form, 1), (form, 32)]) {
            let step = product(F32, [groups, 256 / groups, m, n, k], form, 4);
            assert_eq!(Tiling::of(&step).unwrap().down, down);
            assert_same_product(step);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn transforms_take_unit_axes_and_spectra_that_are_not_hermitian() {
    use FftKind::{ComplexToReal, Forward, Inverse, RealToComplex};
    let shapes: [&[usize]; 12] = [
        &[1],
        &[2],
        &[7],
        &[64],
        &[1, 1],
        &[1, 6],
        &[5, 1],
        &[3, 2],
        &[6, 9],
        &[4, 1, 6],
        &[3, 4, 1],
        &[3, 4, 8],
    ];
    for (dtype, tolerance) in [(C64, 1e-4), (C128, 1e-12)] {
        for (lengths, kind) in shapes
            .into_iter()
            .flat_map(|s| [Forward, Inverse, RealToComplex, ComplexToReal].map(|k| (s, k)))
        {
            let (batch, last) = (3, lengths[lengths.len() - 1]);
            let (whole, bins) = (batch * count(lengths), last / 2 + 1);
            let (real, mut half) =
                (data(dtype.real(), whole, 0), data(dtype, whole / last * bins, 1));
            if lengths.len() == 1 {
                for line in half.1.chunks_mut(2 * bins) {
                    line[1] = 0.0;
                    line[2 * bins - 1] *= (last % 2) as f64;
                }
            }
            let arrays = match kind {
                RealToComplex => [real, half],
                ComplexToReal => [half, real],
                _ => [0, 1].map(|salt| data(dtype, whole, salt)),
            };
            let step = Fft { kind, dtype, batch, lengths: lengths.into(), input: 0, output: 1 };
            let [actual, expected] = both(&[Step::Fft(step.clone())], &arrays, &[0.0]);
            assert!(
                actual[1].iter().zip(&expected[1]).all(|(a, b)| (a - b).abs() < tolerance),
                "{step:?}"
            );
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_replayed_graph_takes_new_numbers() {
    let builder = Builder::expanding();
    let sum = builder.binary(Binary::Add, builder.input(0, F64)[0], builder.input(1, F64)[0]);
    let outputs = vec![Output { dtype: F64, parts: smallvec![sum] }; 2];
    let program = Arc::new(builder.finish(&[F64; 2], outputs).0);
    let add = |slot| {
        Step::Kernel(Kernel {
            dims: smallvec![9000],
            reduced: smallvec![false],
            program: program.clone(),
            sources: vec![Source::Array(view(slot, 0, &[1])), Source::Number(5)],
            sinks: vec![
                Sink::new(view(slot, 0, &[1]), SinkKind::Store),
                Sink::new(view(slot + 2, 0, &[0]), SinkKind::Total(Sum)),
            ],
        })
    };
    let [left, right] = [(0, 3000, 1), (1, 1, 3000)].map(|(slot, row_stride, column_stride)| {
        Matrices { slot, offset: 0, batch_strides: [0; 2], row_stride, column_stride }
    });
    let product = Matmul {
        dtype: F64,
        precision: Precision::Full,
        batch: 1,
        members: 1,
        m: 3,
        n: 3,
        k: 3000,
        left,
        right,
        output: Matrices::row_major(4, 1, [3, 3]),
        accumulate: true,
    };
    let steps = [add(0), add(1), Step::Matmul(product), add(1), add(0)];
    let replays = || card().tally().graph_replays.load(std::sync::atomic::Ordering::Relaxed);
    let before = replays();
    let numbers = [1.0, 2.0, 3.0, 3.0, -4.0, 5.0, 5.0, 6.0, 7.0, 8.0, 1.0, 2.0];
    let [actual, expected] =
        both(&steps, &[9000, 9000, 1, 1, 9].map(|len| data(F64, len, len)), &numbers);
    assert!(actual == expected);
    assert!(replays() > before);
}
