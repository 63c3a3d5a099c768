//! Loops and branches. The reference for each is the same program as a plain Rust loop.

mod errors;
mod large;
mod nesting;
mod plans;
pub mod programs;

use dualcast::*;

/// How a program runs its loops.
#[derive(Clone)]
pub enum Flow {
    /// In Rust, reading each condition. Nothing can trace that.
    Unrolled,
    Primitive(Loop),
}

impl Flow {
    pub fn primitive() -> Self {
        Self::Primitive(Loop::default())
    }

    fn scan<C: Tree + Clone>(
        &self,
        reverse: bool,
        step: impl Fn(&C, &Array) -> Result<(C, Array)>,
        init: &C,
        xs: &Array,
    ) -> Result<(C, Array)> {
        if let Self::Primitive(options) = self {
            let options = if reverse { options.clone().reverse() } else { options.clone() };
            return options.scan(step, init, xs);
        }
        let (mut carry, mut ys, steps) = (init.clone(), Vec::new(), xs.shape()?[0]);
        for index in (0..steps).map(|step| if reverse { steps - 1 - step } else { step }) {
            let y;
            (carry, y) = step(&carry, &xs.slice(index))?;
            ys.insert(if reverse { 0 } else { ys.len() }, y);
        }
        Ok((carry, Array::stack(&ys, 0)))
    }

    fn iterate<C: Tree + Clone>(
        &self,
        steps: usize,
        step: impl Fn(&C) -> Result<C>,
        init: &C,
    ) -> Result<C> {
        match self {
            Self::Primitive(options) => options.iterate(steps, step, init),
            Self::Unrolled => (0..steps).try_fold(init.clone(), |carry, _| step(&carry)),
        }
    }

    fn while_loop<C: Tree + Clone>(
        &self,
        condition: impl Fn(&C) -> Array,
        step: impl Fn(&C) -> Result<C>,
        init: &C,
    ) -> Result<C> {
        if let Self::Primitive(options) = self {
            return options.while_loop(condition, step, init);
        }
        let mut carry = init.clone();
        while condition(&carry).item()? {
            carry = step(&carry)?;
        }
        Ok(carry)
    }

    fn cond<X: Tree, Y: Tree>(
        &self,
        mask: &Array,
        then: impl Fn(&X) -> Result<Y>,
        otherwise: impl Fn(&X) -> Result<Y>,
        x: &X,
    ) -> Result<Y> {
        match self {
            Self::Primitive(_) => cond(mask, then, otherwise, x),
            Self::Unrolled if mask.item()? => then(x),
            Self::Unrolled => otherwise(x),
        }
    }
}
