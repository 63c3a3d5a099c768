//! Watches the field's fastest mode, by one step of power iteration on its Jacobian in each step.
//!
//! Derivatives move in every mode, even in one that the states are at rest in, and whose error they
//! therefore cannot see. A step that is too long for it makes them grow without bound.

use super::Field;
use crate::solve::{dot, epsilon, scrambled};
use crate::{Array, ErrorKind, Result, Tree, jvp};

#[derive(Tree)]
pub(super) struct Probe {
    /// Of length 1.
    direction: Array,
    /// For the last two iterations, how much the Jacobian stretched the direction, and the cosine by
    /// which it turned it. An oscillation shows only in both together.
    stretches: [Array; 2],
    cosines: [Array; 2],
}

impl Probe {
    /// `None` for a field without derivatives.
    pub fn new(field: &Field, t: &Array, y: &Array) -> Result<Option<Self>> {
        let (direction, zero) = (scrambled(y)?, y.sum().zeros_like());
        let [stretches, cosines] = [(); 2].map(|()| [zero.clone(), zero.clone()]);
        let first = Self { direction: &direction / direction.norm(), stretches, cosines };
        let settled = |_: &Array| (0..3).try_fold(first, |probe, _| probe.advanced(field, t, y));
        match crate::TracedFn::new(settled, &zero) {
            Err(error) if error.kind() == ErrorKind::Rule => Ok(None),
            traced => traced?.call(&zero).map(Some),
        }
    }

    pub fn advanced(&self, field: &Field, t: &Array, y: &Array) -> Result<Self> {
        let image =
            jvp(|y| field.call(&(t.clone(), y.clone())), y, &self.direction)?.1.stop_gradient();
        let stretch = dot(&image, &image).sqrt();
        let is_telling = stretch.gt(0.0) & stretch.is_finite();
        let image = is_telling.select(image / &stretch, &self.direction);
        let cosine = is_telling.select(dot(&image, &self.direction), 0.0);
        Ok(Self {
            // A trace of every mode stays, in case another becomes the fastest.
            direction: image + epsilon(y)? * scrambled(y)?,
            stretches: [is_telling.select(stretch, 0.0), self.stretches[0].clone()],
            cosines: [cosine, self.cosines[0].clone()],
        })
    }

    /// The modulus of the mode's eigenvalue.
    pub fn rate(&self) -> Array {
        (&self.stretches[0] * &self.stretches[1]).sqrt()
    }

    /// Whether the eigenvalue's cosine, times `sign`, is above `least`.
    pub fn points(&self, sign: &Array, least: f64) -> Array {
        (sign * &self.cosines[0]).gt(least) & (sign * &self.cosines[1]).gt(least)
    }
}
