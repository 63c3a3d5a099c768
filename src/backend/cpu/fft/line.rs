//! Plans for the transform of one line, complex or real, and their cache.

use std::any::{Any, TypeId};
use std::f64::consts::TAU;
use std::sync::{Arc, LazyLock};

use num_complex::Complex;
use num_traits::Float;
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};

use crate::backend::cpu::memory::{ensure_room, slice, slice_mut};
use crate::backend::cpu::vectorized;
use crate::cache::Cache;
use crate::error::Result;

/// The total length of the plans that are kept.
const CACHED_LENGTH: usize = 1 << 19;

/// A bound on the memory that making a plan takes, in complex numbers for each point. Bluestein's
/// algorithm needs the most.
const PLAN_FOOTPRINT: usize = 12;

/// A plan's type, its length, and whether it runs forwards.
type Key = (TypeId, usize, bool);

static PLANS: LazyLock<Cache<Key, Arc<dyn Any + Send + Sync>>> =
    LazyLock::new(|| Cache::new(CACHED_LENGTH));

pub(in crate::backend::cpu) fn release_plans() {
    PLANS.clear();
}

fn cached<T, P: Any + Clone + Send + Sync>(
    len: usize,
    direction: FftDirection,
    make: impl FnOnce() -> Result<P>,
) -> Result<P> {
    let key = (TypeId::of::<P>(), len, direction == FftDirection::Forward);
    if let Some(plan) = PLANS.get(&key).and_then(|plan| plan.downcast_ref().cloned()) {
        return Ok(plan);
    }
    ensure_room(len.saturating_mul(PLAN_FOOTPRINT * size_of::<Complex<T>>()), "plan an FFT")?;
    let plan = make()?;
    // The cap lets a loop over a few very long transforms keep its plans.
    PLANS.insert(key, Arc::new(plan.clone()), len.clamp(256, CACHED_LENGTH / 6));
    Ok(plan)
}

pub(super) fn complex_plan<T: FftNum>(
    len: usize,
    direction: FftDirection,
) -> Result<Arc<dyn Fft<T>>> {
    // A planner keeps all that it ever made, so each plan gets a new one.
    cached::<T, _>(len, direction, || Ok(FftPlanner::new().plan_fft(len, direction)))
}

/// A transform between real samples and the first half of their spectrum.
///
/// An even number of samples is read as half as many complex ones, with no copy.
pub(super) struct RealFft<T> {
    complex: Arc<dyn Fft<T>>,
    /// For an even length, `∓i·exp(∓2πik / len)` from `k = 1`, with the upper signs forwards.
    twiddles: Option<Vec<Complex<T>>>,
}

impl<T: FftNum + Float> RealFft<T> {
    pub fn plan(len: usize, direction: FftDirection) -> Result<Arc<Self>> {
        cached::<T, _>(len, direction, || {
            let sign = if direction == FftDirection::Forward { -1.0 } else { 1.0 };
            let twiddle = |k: usize| {
                let (sin, cos) = (TAU * k as f64 / len as f64).sin_cos();
                let part = |x| T::from_f64(x).expect("floats convert to each other");
                Complex::new(part(-sin), part(sign * cos))
            };
            let is_even = len.is_multiple_of(2);
            Ok(Arc::new(Self {
                complex: complex_plan(if is_even { len / 2 } else { len }, direction)?,
                twiddles: is_even.then(|| (1..len.div_ceil(4)).map(twiddle).collect()),
            }))
        })
    }

    pub fn scratch_len(&self) -> usize {
        let plan = &self.complex;
        match self.twiddles {
            Some(_) => plan.get_immutable_scratch_len().max(plan.get_outofplace_scratch_len()),
            None => plan.len() + plan.get_inplace_scratch_len(),
        }
    }

    pub fn forward(&self, samples: &[T], bins: &mut [Complex<T>], scratch: &mut [Complex<T>]) {
        let Some(twiddles) = &self.twiddles else {
            let (line, scratch) = scratch.split_at_mut(samples.len());
            line.iter_mut().zip(samples).for_each(|(z, &x)| *z = x.into());
            self.complex.process_with_scratch(line, scratch);
            bins.copy_from_slice(&line[..bins.len()]);
            bins[0].im = T::zero();
            return;
        };
        let half = samples.len() / 2;
        // SAFETY: a complex number is laid out as two reals.
        let pairs = unsafe { slice(samples.as_ptr() as usize, half) };
        self.complex.process_immutable_with_scratch(pairs, &mut bins[..half], scratch);
        let Complex { re, im } = bins[0];
        (bins[0], bins[half]) = ((re + im).into(), (re - im).into());
        untangle(&mut bins[1..half], twiddles, (T::one() + T::one()).recip());
    }

    /// Destroys `bins`, and ignores the imaginary parts of its DC and Nyquist bins.
    pub fn inverse(&self, bins: &mut [Complex<T>], samples: &mut [T], scratch: &mut [Complex<T>]) {
        let Some(twiddles) = &self.twiddles else {
            let (line, scratch) = scratch.split_at_mut(samples.len());
            line[..bins.len()].copy_from_slice(bins);
            line[0].im = T::zero();
            line.iter_mut().rev().zip(&bins[1..]).for_each(|(z, bin)| *z = bin.conj());
            self.complex.process_with_scratch(line, scratch);
            samples.iter_mut().zip(line).for_each(|(x, z)| *x = z.re);
            return;
        };
        let half = samples.len() / 2;
        bins[0] = Complex::new(bins[0].re + bins[half].re, bins[0].re - bins[half].re);
        untangle(&mut bins[1..half], twiddles, T::one());
        // SAFETY: a complex number is laid out as two reals.
        let pairs = unsafe { slice_mut(samples.as_mut_ptr() as usize, half) };
        self.complex.process_outofplace_with_scratch(&mut bins[..half], pairs, scratch);
    }
}

/// Converts between a real signal's spectrum and that of its samples taken in pairs.
///
/// With `a` a bin and `b` the conjugate of its mirror image, they become
/// `scale·(a + b ± twiddle·(a − b))`.
fn untangle<T: FftNum + Float>(bins: &mut [Complex<T>], twiddles: &[Complex<T>], scale: T) {
    let (low, rest) = bins.split_at_mut(twiddles.len());
    let (middle, high) = rest.split_at_mut(rest.len() - twiddles.len());
    middle.iter_mut().for_each(|z| *z = z.conj() * (scale + scale));
    vectorized(
        #[inline(always)]
        || {
            for ((low, high), twiddle) in low.iter_mut().zip(high.iter_mut().rev()).zip(twiddles) {
                let (a, b) = (*low * scale, high.conj() * scale);
                let (even, odd) = (a + b, (a - b) * twiddle);
                (*low, *high) = (even + odd, (even - odd).conj());
            }
        },
    );
}
