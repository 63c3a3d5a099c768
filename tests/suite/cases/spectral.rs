//! Bin weights, lengths, norms and spectra that no real signal has.

use dualcast::*;

use super::check;
use crate::common::{MODES, array, assert_close, complex, device, vector};

fn z(re: f64, im: f64) -> Complex64 {
    Complex64::new(re, im)
}

/// [`check`] where a zero is the difference of rounded terms.
#[track_caller]
fn check_near(loss: impl Fn(&Array) -> Array, x: &Array, value: f64, gradient: &[Complex64]) {
    for mode in MODES {
        let (found, slope) = mode.value_and_grad(|x| loss(x).sum(), x).unwrap();
        assert_close(&found, [value], 2e-15);
        assert_close(&slope, gradient, 2e-15);
    }
}

#[test]
fn each_stored_bin_counts_once() {
    check(|x| x.rfft(0).abs2(), &vector([1.0, 2.0, 4.0]), 56.0, &[10.0, 13.0, 19.0]);
    let x = array([1.0, 2.0, 4.0, 0.0, 3.0, 5.0], [2, 3]);
    check(|x| x.rfft([0, 1]).abs2(), &x, 278.0, &[20.0, 26.0, 38.0, 16.0, 34.0, 46.0]);
}

#[test]
fn a_tangent_leaves_batch_axes_alone() -> Result<()> {
    let x = array([1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3]);
    for mode in MODES {
        let (y, tangent) = mode.jvp(|x| x.fft(0), &x, &x)?;
        assert_close(&y, [5.0, 7.0, 9.0, -3.0, -3.0, -3.0], 0.0);
        assert_close(&tangent, [5.0, 7.0, 9.0, -3.0, -3.0, -3.0], 0.0);
    }
    Ok(())
}

#[test]
fn an_inverse_has_a_nyquist_bin_only_at_even_lengths() {
    let bins = complex([(1.0, 5.0), (2.0, 1.0), (3.0, 7.0)], [3]);
    check(|x| x.irfft(5, 0).abs2(), &bins, 25.4, &[z(0.4, 0.0), z(1.6, 0.8), z(2.4, 5.6)]);
    check(|x| x.irfft(4, 0).abs2(), &bins, 5.0, &[z(0.5, 0.0), z(2.0, 1.0), z(1.5, 0.0)]);
}

#[test]
fn cropping_and_padding_are_undone() {
    let energy = |len| move |x: &Array| x.rfft(FftAxes::new(0).lengths([len])).abs2();
    check(energy(2), &vector([1.0, 2.0, 4.0]), 10.0, &[4.0, 8.0, 0.0]);
    check(energy(4), &vector([1.0, 2.0, 4.0]), 71.0, &[14.0, 12.0, 26.0]);
}

#[test]
fn a_norm_counts_only_the_transformed_points() {
    let cases =
        [(Norm::Ortho, 17.75, [3.5, 3.0, 6.5]), (Norm::Forward, 4.4375, [0.875, 0.75, 1.625])];
    for (norm, value, slopes) in cases {
        let energy = |x: &Array| x.rfft(FftAxes::new(-1).lengths([4]).norm(norm)).abs2();
        check(energy, &vector([1.0, 2.0, 4.0]), value, &slopes);
        check(energy, &array([1.0, 2.0, 4.0].repeat(5), [5, 3]), 5.0 * value, &slopes.repeat(5));
    }
}

#[test]
fn an_imaginary_dc_part_does_not_leak() {
    let bins = Array::zeros([4097], DType::C64, &device()).set_slice(0, z(8192.0, 8192.0));
    assert_close(&bins.irfft(8192, 0), [1.0; 8192], 1e-6);
}

#[test]
fn a_spectrum_on_several_axes_need_not_be_hermitian() {
    let bins = Array::zeros([3, 2], DType::C128, &device()).set_slice((1, 0), z(0.0, 6.0));
    let s = 0.75_f64.sqrt();
    assert_close(&bins.irfft(2, [0, 1]), [0.0, 0.0, -s, -s, s, s], 1e-15);
}

#[test]
fn an_inverse_leaves_its_input_intact() {
    let bins = complex([(1.0, 0.0), (2.0, 0.0), (0.0, 1.0), (3.0, 0.0)], [2, 2]);
    let slopes = [z(3.0, 0.0), z(4.0, 0.0), z(0.0, 2.0), z(6.0, 0.0)];
    for _ in 0..2 {
        check_near(|x| x.irfft(2, [0, 1]).sum() + x.abs2().sum(), &bins, 16.0, &slopes);
    }
}
