//! Each Fourier transform against a naive DFT, and its pullback against its adjoint.

use std::f64::consts::TAU;

use dualcast::*;

use crate::common::*;
use crate::linear::assert_adjoint;

/// An operand's shape, the axes to transform and their lengths.
type Geometry = (&'static [usize], &'static [usize], &'static [usize]);

const GEOMETRIES: [Geometry; 16] = [
    (&[1], &[0], &[1]),
    (&[2], &[0], &[2]),
    (&[16], &[0], &[16]),
    (&[3, 15], &[1], &[15]),
    (&[37, 2], &[0], &[37]),
    (&[2, 5], &[1], &[12]),
    (&[2, 12, 3], &[1], &[7]),
    (&[0, 4], &[1], &[4]),
    (&[4, 6], &[0, 1], &[4, 6]),
    (&[5, 2, 3], &[2, 0], &[3, 5]),
    (&[2, 5, 4], &[1, 2], &[3, 7]),
    (&[3, 1], &[0, 1], &[3, 1]),
    (&[1, 4], &[0, 1], &[1, 4]),
    (&[3, 4, 5], &[0, 1, 2], &[3, 4, 5]),
    (&[2, 3, 2, 3], &[3, 1, 2], &[4, 2, 2]),
    (&[3, 2, 3, 4], &[0, 1, 2, 3], &[3, 3, 2, 4]),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Fft,
    Ifft,
    Rfft,
    Irfft,
}

impl Kind {
    fn apply(self, x: &Array, (_, axes, lengths): Geometry, norm: Norm) -> Array {
        let options = FftAxes::new(axes).lengths(lengths).norm(norm);
        match self {
            Self::Fft => x.fft(options),
            Self::Ifft => x.ifft(options),
            Self::Rfft => x.rfft(options),
            Self::Irfft => x.irfft(lengths[lengths.len() - 1], options),
        }
    }

    /// The result's shape and elements, by the defining sum.
    fn naive(self, x: &Array, geometry: Geometry, norm: Norm) -> (Vec<usize>, Vec<Complex64>) {
        let ((shape, axes, lengths), known) = (geometry, elements(x));
        let (last, len) = (axes[axes.len() - 1], lengths[axes.len() - 1]);
        let is_inverse = matches!(self, Self::Ifft | Self::Irfft);
        let mut result = shape.to_vec();
        axes.iter().zip(lengths).for_each(|(&axis, &n)| result[axis] = n);
        let mut read: Vec<usize> = result.iter().zip(shape).map(|(a, b)| *a.min(b)).collect();
        match self {
            Self::Rfft => result[last] = len / 2 + 1,
            Self::Irfft => read[last] = read[last].min(len / 2 + 1),
            _ => {}
        }
        let points = lengths.iter().product::<usize>() as f64;
        let scale = match (norm, is_inverse) {
            (Norm::Ortho, _) => points.sqrt(),
            (Norm::Backward, true) | (Norm::Forward, false) => points,
            _ => 1.0,
        };
        let (sources, sign) = (positions(&read), if is_inverse { TAU } else { -TAU });
        let element = |k: &Vec<usize>| {
            let is_same_batch = |j: &&Vec<usize>| {
                (0..k.len()).all(|axis| axes.contains(&axis) || j[axis] == k[axis])
            };
            let term = |j: &Vec<usize>| {
                let turn =
                    |(&axis, &n): (&usize, &usize)| (j[axis] * k[axis] % n) as f64 / n as f64;
                let turns: f64 = axes.iter().zip(lengths).map(turn).sum();
                let term = known[place(j, shape)] * Complex64::cis(sign * turns.fract());
                // Each bin between DC and Nyquist also stands for its conjugate.
                let weight = if (2 * j[last]).is_multiple_of(len) { 1.0 } else { 2.0 };
                if self == Self::Irfft { (weight * term.re).into() } else { term }
            };
            sources.iter().filter(is_same_batch).map(term).sum::<Complex64>() / scale
        };
        let elements = positions(&result).iter().map(element).collect();
        (result, elements)
    }

    fn check(self) {
        let dtypes = match self {
            Self::Rfft => [DType::F32, DType::F64],
            _ => [DType::C64, DType::C128],
        };
        for (geometry, dtype) in GEOMETRIES.into_iter().flat_map(|g| dtypes.map(|dtype| (g, dtype)))
        {
            let x = noise(1, geometry.0, dtype);
            for norm in [Norm::Backward, Norm::Ortho, Norm::Forward] {
                let name = format!("{self:?} of {dtype} {geometry:?} with {norm:?}");
                println!("{name}");
                let (found, (shape, expected)) =
                    (self.apply(&x, geometry, norm), self.naive(&x, geometry, norm));
                assert_eq!(found.shape().unwrap(), shape);
                assert_eq!(found.dtype().unwrap().real(), dtype.real());
                assert_close(&found, expected, 128.0 * epsilon(dtype));
                let is_thorough = dtype == dtypes[1] && norm == Norm::Ortho;
                let modes = if is_thorough { &MODES[..] } else { &MODES[..1] };
                assert_adjoint(&name, |x| self.apply(x, geometry, norm), &x, modes);
            }
        }
    }
}

#[test]
fn fft_matches_the_naive_sum_and_its_adjoint() {
    Kind::Fft.check();
}

#[test]
fn ifft_matches_the_naive_sum_and_its_adjoint() {
    Kind::Ifft.check();
}

#[test]
fn rfft_matches_the_naive_sum_and_its_adjoint() {
    Kind::Rfft.check();
}

#[test]
fn irfft_matches_the_naive_sum_and_its_adjoint() {
    Kind::Irfft.check();
}

#[test]
fn real_and_integer_signals_are_promoted() {
    let expected = [(7.0, 0.0), (-2.0, 3f64.sqrt()), (-2.0, -(3f64.sqrt()))];
    let x = Array::new([1, 2, 4], [3]).to(&device());
    assert_alike(&x.fft(0), &complex(expected, [3]), 1e-15);
    assert_adjoint("fft of reals", |x| x.fft(0), &noise(2, [6], DType::F32), &MODES);
    assert_adjoint("irfft of reals", |x| x.irfft(6, 0), &noise(2, [4], DType::F64), &MODES);
}

/// cuFFT lets these parts leak into the signal at some of these sizes.
#[test]
fn imaginary_dc_and_nyquist_parts_never_leak() -> Result<()> {
    for (batch, len) in [(1, 4096), (64, 4096), (1, 8192), (1, 16384)] {
        let edges = Array::zeros([batch, len / 2 + 1], DType::C64, &device())
            .set_slice((.., 0), Complex64::new(1.0, 3.0))
            .set_slice((.., -1), Complex64::new(0.5, -2.0));
        let expected = [1.5, 0.5].repeat(batch * len / 2);
        assert_close(&(edges.irfft(len, -1) * len), &expected, 1e-6);

        let x = Array::ones([batch, len], DType::F32, &device());
        assert_close(&vjp(|x| x.rfft(-1), &x)?.1.call(&edges)?, &expected, 1e-6);
    }
    Ok(())
}

#[test]
fn a_long_transform_puts_a_tone_in_its_bin() {
    for len in [1009, 6000, 1 << 15] {
        let tone = |n: usize| (TAU * (n * 7 % len) as f64 / len as f64).sin();
        let x = vector((0..len).map(tone).collect::<Vec<_>>());
        let mut expected = vec![Complex64::ZERO; len / 2 + 1];
        expected[7].im = -0.5;
        let spectrum = x.rfft(FftAxes::new(0).norm(Norm::Forward));
        assert_close(&spectrum, expected, 1e-14);
        assert_alike(&(spectrum.irfft(len, 0) * len), &x, 1e-13);
    }
}
