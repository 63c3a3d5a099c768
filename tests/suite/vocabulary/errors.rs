//! Bad input blames the operation and the line that called it, and names the cause.

use dualcast::Boundary::{Clamp, Fill, Wrap};
use dualcast::ErrorKind::{Argument, Axis, Index, Limit, Shape, Type};
use dualcast::*;

use super::{both, integers, real};
use crate::checks::fails;
use crate::common::device;

#[test]
fn a_bad_einsum_names_its_cause() {
    let x = real(0, [2, 3]);
    fails(Array::einsum("ij,jk", [&x]), Argument, "einsum: is for 2 arrays, but got 1");
    fails(Array::einsum("", [&x; 0]), Argument, "einsum: at least one array");
    fails(Array::einsum("", [&x; 257]), Limit, "einsum: at most 256");
    fails(Array::einsum("i", [&x]), Shape, "einsum: names 1 axes, but operand 0 has shape [2, 3]");
    fails(Array::einsum("ij...k", [&x]), Shape, "einsum: names 3 axes");
    fails(Array::einsum("iα", [&x]), Argument, "einsum: cannot read 'α'");
    fails(Array::einsum("i..", [&x]), Argument, "einsum: dots come as one");
    fails(Array::einsum("...i...", [&x]), Argument, "einsum: dots come as one");
    fails(Array::einsum("ij->i->j", [&x]), Argument, "einsum: one \"->\"");
    fails(Array::einsum("ij->i,j", [&x]), Argument, "einsum: only one result");
    fails(Array::einsum("ij->k", [&x]), Argument, "einsum: label 'k', but no operand");
    fails(Array::einsum("ij->ii", [&x]), Argument, "einsum: label 'i' twice");
    fails(Array::einsum("...j->j", [&x]), Argument, "einsum: lacks the operands' \"...\"");
    fails(Array::einsum("ii", [&x]), Shape, "einsum: label 'i' takes a diagonal");
    fails(Array::einsum("ij,jk", [&x, &x]), Shape, "einsum: 3 in operand 0, but 2 in operand 1");
    fails(Array::einsum("i...,...j", [&x, &x]), Shape, "einsum: axis -1 of \"...\" has length 3");
    let long = Array::ones([1 << 30], DType::F32, &device());
    fails(Array::einsum("i,j,k", [&long; 3]), Limit, "einsum: too large");
    fails(Array::einsum("ab,cd,ef,gh,ij,kl,mn", [&x; 7]), Limit, "einsum: at most 12 axes");
}

#[test]
fn products_refuse_shapes_that_do_not_fit() {
    let x = real(0, [2, 3]);
    fails(x.tensordot(&x, [0, 1], 0), Axis, "tensordot: do not pair up");
    fails(x.tensordot(&x, 0, 1), Shape, "tensordot: differ in length");
    fails(x.vecdot(real(0, [1]), -1), Shape, "vecdot: differ in the length of axis -1");
    fails(x.vecdot(real(0, [3, 3]), 1), Shape, "vecdot: do not broadcast outside axis 1");
    fails(x.outer(1.0), Shape, "outer: must both have an axis");
    fails(x.outer(x.transpose()), Shape, "outer: shapes [2, 3] and [3, 2] do not broadcast");
    fails(x.cross(&x, 0), Shape, "cross: vectors of length 3");
}

#[test]
fn bad_indices_are_refused() {
    let (x, i, empty) = (real(0, [2, 3]), integers([0, 2], [2]), real(0, [2, 0]));
    fails(x.at(0, [0; 0]).get(), Argument, "At::get: at least one array");
    fails(x.at(1, [0, 0]).get(), Axis, "At::get: too many");
    fails(x.at(0, [0.5]).get(), Type, "At::get: must be I64");
    fails(x.at(0, [&i, &integers([0; 3], [3])]).get(), Shape, "At::get: do not broadcast");
    fails(x.at(0, [&i, &i]).get(), Index, "At::get: length 2");
    fails(x.at(0, [&i]).set(1.0), Index, "At::set: length 2");
    fails(x.at(0, [-3]).set(1.0), Index, "At::set: length 2");
    fails(x.at(0, [&i]).add(1.0), Index, "At::add: length 2");
    fails(x.at(0, [&i]).min(1.0), Index, "At::min: length 2");
    fails(x.at(1, [&i]).set(&x), Shape, "At::set: does not broadcast to [2, 2]");
    fails(x.cis().at(1, [&i]).max(0.0), Type, "At::max: no order");
    fails(x.at_along(1, &i).get(), Shape, "At::get: as many axes");
    fails(x.slice(..1).at_along(1, i.unsqueeze(1)).set(0.0), Shape, "At::set: reach beyond");
    fails(empty.at(1, [&i]).boundary(Wrap).get(), Index, "At::get: length 0");
    fails(i.at(0, [&i]).boundary(Fill(0.5)).get(), Type, "At::get: I64 cannot hold");
    fails(x.segment_sum(0, &i, 2), Index, "segment_sum: length 2");
    fails(x.segment_sum(0, -&i, 3), Index, "segment_sum: length 3");
    fails(x.segment_sum(0, &i, 0), Index, "segment_sum: 0 segments");
    fails(x.segment_sum(1, &i, 3), Shape, "segment_sum: do not name each slice");
    fails(x.segment_sum(0, &i, usize::MAX), Limit, "segment_sum: too large");
}

#[test]
fn bad_pads_windows_and_points_are_refused() {
    let (x, empty) = (real(0, [2, 3]), real(0, [2, 0]));
    fails(empty.pad_with(1, 1, 0, Clamp), Shape, "pad_with: nothing to repeat");
    fails(x.pad_with(1, usize::MAX, 1, Wrap), Limit, "pad_with: too large");
    fails(x.windows(1, 4, 1), Shape, "windows: does not fit");
    fails(x.windows(1, 2, 0), Argument, "windows: must be positive");
    fails(x.sample_linear(&x, Clamp), Shape, "sample_linear: coordinates");
    fails(x.sample_linear(0.5, Clamp), Shape, "sample_linear: coordinates");
    fails(x.sample_linear(both(0, [2]), Clamp), Type, "sample_linear: points are real");
    fails(empty.sample_linear(real(0, [2]), Clamp), Shape, "sample_linear: no nodes");
    fails(x.sample_linear(real(0, [3, 1, 1]), Clamp), Shape, "sample_linear: do not broadcast");
}

#[test]
fn bad_counts_and_axes_are_refused() {
    let (x, long) = (real(0, [2, 3]), Array::ones([1 << 40], DType::F32, &device()));
    let pair = || [x.clone(), x.transpose()];
    fails(x.tile(-1), Argument, "tile: cannot be negative");
    fails(x.tile(usize::MAX), Limit, "tile: too large");
    fails(x.tile([1; 13]), Limit, "tile: at most 12 axes");
    fails(x.repeat(1, [1, 2]), Shape, "repeat: 2 counts do not match");
    fails(x.repeat(1, [usize::MAX; 3]), Limit, "repeat: too large");
    fails(x.move_axes([0, 1], 0), Axis, "move_axes: do not pair up");
    fails(x.diff(2, 1), Axis, "diff: out of range");
    fails(long.diff(0, 1 << 30), Limit, "diff: at most 1024");
    fails(long.unstack(0).map(|_| x.clone()).into(), Limit, "unstack: at most");
    fails(x.full_like(both(0, [])), Type, "full_like: imaginary part");
    fails(Array::meshgrid(pair(), MeshIndexing::Ij)[1].clone(), Shape, "meshgrid: takes vectors");
    fails(Array::broadcast_arrays(pair())[0].clone(), Shape, "broadcast_arrays: do not broadcast");
}

#[test]
fn bad_transforms_are_refused() {
    let (x, z, full) = (real(0, [2, 3]), both(0, [3, 2]), ConvolveMode::Full);
    fails(z.ihfft(0), Type, "ihfft: takes real numbers");
    fails(x.hfft(0, 1), Shape, "hfft: 0 points");
    fails(x.slice(..1).dct(DctKind::I, 0), Shape, "dct: at least 2 points");
    fails(x.slice(..0).idct(DctKind::II, 0), Shape, "idct: 0 points");
    fails(x.dct(DctKind::IV, FftAxes::new(0).lengths([usize::MAX])), Limit, "dct: too large");
    fails(x.fft_convolve(&z, 1, full), Shape, "fft_convolve: do not broadcast");
    fails(x.fft_convolve(&z, (), full), Axis, "fft_convolve: at least one axis");
    fails(x.fft_convolve(real(0, [0]), 1, full), Shape, "fft_convolve: must have elements");
    fails(x.fft_convolve(&z, [0, 1], ConvolveMode::Valid), Shape, "fft_convolve: no sum is valid");

    let frames = |hop| Stft::new(real(0, [4]), hop);
    fails(x.stft(&frames(0)), Argument, "stft: hop cannot be 0");
    fails(x.stft(&frames(usize::MAX)), Limit, "stft: too large");
    fails(x.stft(&frames(1).fft_len(3)), Argument, "stft: shorter than the window");
    fails(x.stft(&Stft::new(1.0, 1)), Shape, "stft: a window of shape []");
    fails(x.sum().stft(&frames(1)), Shape, "stft: no samples");
    fails(z.stft(&frames(1)), Type, "stft: ask for two sides");
    fails(z.istft(1, &frames(5)), Argument, "istft: leaves gaps");
    fails(x.istft(1, &frames(1)), Shape, "istft: does not end in 3 bins");
    fails(z.istft(4, &frames(1)), Shape, "istft: hold at most 3 samples");
}
