//! Cosine, Hermitian and short-time transforms, and convolution.

use std::f64::consts::PI;

use dualcast::DType::{C128, F64};
use dualcast::*;

use super::{assert_reference, assert_transforms, both, integers, real};
use crate::common::{assert_alike, assert_close, noise, vector};

const NORMS: [Norm; 3] = [Norm::Backward, Norm::Ortho, Norm::Forward];
const TYPES: [DctKind; 4] = [DctKind::I, DctKind::II, DctKind::III, DctKind::IV];

fn frames(len: usize, hop: usize) -> Stft {
    Stft::new(2.0 + real(1, [len]), hop)
}

#[test]
fn hermitian_and_cosine_transforms_have_scipys_norms() {
    for norm in NORMS {
        let plane = || FftAxes::new([0, 1]).norm(norm);
        assert_reference(&format!("hfft {norm:?}"), &both(0, [2, 3]).hfft(5, plane()));
        assert_reference(&format!("ihfft {norm:?}"), &real(0, [2, 4]).ihfft(plane()));
        for kind in TYPES {
            let resized = real(0, [4, 2]).dct(kind, plane().lengths([3, 4]));
            assert_reference(&format!("dct {kind:?} {norm:?}"), &resized);
            let inverse = both(0, [5, 1]).idct(kind, FftAxes::new(0).norm(norm));
            assert_reference(&format!("idct {kind:?} {norm:?}"), &inverse);
        }
    }
}

#[test]
fn cosine_transforms_of_any_length_equal_their_sums() -> Result<()> {
    for (kind, len) in TYPES.into_iter().flat_map(|kind| [1, 2, 3, 8, 13].map(|len| (kind, len))) {
        if (kind, len) == (DctKind::I, 1) {
            continue;
        }
        let (x, n) = (noise(1, [len], F64), len as f64);
        let term = |j: f64, k: f64| match kind {
            DctKind::I => {
                (PI * j * k / (n - 1.0)).cos() * if j % (n - 1.0) == 0.0 { 1.0 } else { 2.0 }
            }
            DctKind::II => 2.0 * (PI * (j + 0.5) * k / n).cos(),
            DctKind::III => (PI * j * (k + 0.5) / n).cos() * if j == 0.0 { 1.0 } else { 2.0 },
            _ => 2.0 * (PI * (j + 0.5) * (k + 0.5) / n).cos(),
        };
        let samples = x.to_vec::<f64>()?;
        let sum = |k| (0..len).map(|j| samples[j] * term(j as f64, k as f64)).sum::<f64>();
        assert_close(&x.dct(kind, 0), Vec::from_iter((0..len).map(sum)), 1e-13);
        assert_alike(&x.dct(kind, 0).idct(kind, 0), &x, 1e-14);
    }
    Ok(())
}

#[test]
fn convolutions_agree_with_scipy() {
    for extent in [ConvolveMode::Full, ConvolveMode::Same, ConvolveMode::Valid] {
        for (n, m) in [(7, 4), (4, 3), (2, 9), (1, 1)] {
            let sums = real(0, [2, n]).fft_convolve(real(1, [m]), -1, extent);
            assert_reference(&format!("convolve {extent:?} {n} {m}"), &sums);
        }
        let sums = both(0, [3, 4]).fft_convolve(real(1, [2, 3]), [1, 0], extent);
        assert_reference(&format!("convolve {extent:?} in 2-D"), &sums);
    }
    let counts = integers([1, 2], [2]).fft_convolve(integers([3, 4], [2]), 0, ConvolveMode::Full);
    assert_alike(&counts, &vector([3.0, 10.0, 8.0]), 1e-15);
}

#[test]
fn short_time_transforms_agree_with_scipy() {
    for boundary in [Boundary::Fill(0.0), Boundary::Clamp, Boundary::Reflect] {
        let spectra = real(0, [8]).stft(&frames(4, 3).boundary(boundary));
        assert_reference(&format!("stft {boundary:?}"), &spectra);
    }
    assert_reference("stft of an odd window", &real(0, [2, 6]).stft(&frames(5, 2).fft_len(6)));
    assert_reference("stft with two sides", &both(0, [5]).stft(&frames(3, 1).two_sided()));
    assert_reference("istft", &both(0, [2, 4, 3]).istft(5, &frames(5, 2).fft_len(6)));
}

#[test]
fn the_inverse_short_time_transform_gives_back_every_sample() {
    for (samples, len, hop) in [(1, 1, 1), (3, 8, 2), (23, 4, 4), (24, 7, 5), (30, 18, 1)] {
        let x = noise(1, [2, samples], F64);
        assert_alike(&x.stft(&frames(len, hop)).istft(samples, &frames(len, hop)), &x, 1e-14);
        // Each member has a complex window of its own.
        let (z, own) = (noise(2, [2, samples], C128), Stft::new(2.0 + both(1, [2, len]), hop));
        let own = own.two_sided().fft_len(len + 3).boundary(Boundary::Wrap);
        assert_alike(&z.stft(&own).istft(samples, &own), &z, 1e-14);
    }
}

#[test]
fn a_sample_that_no_window_sees_is_nan() {
    let frames = Stft::new(vector([0.0, 1.0]), 2);
    let signal = vector([1.0, 2.0, 3.0]).stft(&frames).istft(3, &frames);
    assert_close(&signal, [1.0, f64::NAN, 3.0], 1e-15);
}

#[test]
fn cosine_and_hermitian_transforms_work_under_every_transform() -> Result<()> {
    let all = |x: &Array| {
        let each = |x: Array, kind| x.dct(kind, FftAxes::new(0).norm(Norm::Ortho)).sin();
        TYPES.into_iter().fold(x.clone(), each).hfft(6, 0).sin().ihfft(0)
    };
    assert_transforms(all, &real(1, [5]))
}

#[test]
fn convolutions_and_frames_are_differentiable_in_both_operands() -> Result<()> {
    assert_transforms(|x| x.fft_convolve(x.slice(..2), 0, ConvolveMode::Same), &both(1, [4]))?;
    let filtered = |x: &Array| {
        let frames = Stft::new(x.slice(..3) + 2.0, 2);
        (x.stft(&frames) * 0.25).sin().istft(5, &frames)
    };
    assert_transforms(filtered, &real(1, [5]))
}
