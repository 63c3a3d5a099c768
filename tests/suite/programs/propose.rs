//! Draws the operands and the arguments of one more step, so that their shapes and types fit.

use std::sync::Arc;

use dualcast::*;

use super::dice::Dice;
use super::generate::Runs;
use super::kinds::{Kind, Takes};
use super::program::Flow;
use super::scale::Scale;

type Apply = dyn Fn(&[Array], Flow<'_>) -> Array + Send + Sync;

/// Computes one value from all the earlier ones.
#[derive(Clone)]
pub struct Step {
    pub text: String,
    pub apply: Arc<Apply>,
    /// The earlier values that it reads.
    pub operands: Vec<usize>,
    /// How many transforms it nests.
    pub depth: usize,
}

/// `step!(x = i, y = j; a = 1, b = 2 => expression)` makes the choices `a` and `b`, and then binds `x`
/// and `y` to the values numbered `i` and `j`. A choice without `=` has been made already. The
/// step's text is the expression, with all of those.
macro_rules! step {
    ($($name:ident = $operand:expr),+ $(; $($choice:ident $(= $draw:expr)?),+)? => $body:expr) => {{
        $($($(let $choice = $draw;)?)+)?
        $(let $name: usize = $operand;)+
        let bindings = [
            $(format!("{} = v{}", stringify!($name), $name),)+
            $($(format!("{} = {:?}", stringify!($choice), $choice),)+)?
        ];
        Some($crate::programs::propose::Step {
            text: format!("{} where {}", stringify!($body), bindings.join(", ")).replace('\n', " "),
            operands: vec![$($name),+],
            depth: 0,
            apply: std::sync::Arc::new(move |values: &[Array], _| {
                $(let $name = &values[$name];)+
                $body
            }),
        })
    }};
}
pub(super) use step;

/// Constants are made on the CPU, and go wherever the program runs.
pub fn beside(constant: &Array, x: &Array) -> Array {
    x.device().map(|device| constant.to(&device)).into()
}

/// The shape that two shapes broadcast to.
pub fn joint(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let (long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
    let (outer, inner) = long.split_at(long.len() - short.len());
    let both =
        |(&a, &b): (&usize, &usize)| if a == 1 { Some(b) } else { (b == 1 || a == b).then_some(a) };
    outer.iter().copied().map(Some).chain(inner.iter().zip(short).map(both)).collect()
}

pub struct Proposer<'a> {
    pub dice: &'a mut Dice,
    pub scale: &'a Scale,
    /// The inputs, and then the result of each of `steps`.
    pub values: &'a [Array],
    pub steps: &'a [Step],
    /// The precision in which the program is to be run.
    pub precision: DType,
    pub takes: Takes,
    /// The first operand, and its shape.
    pub x: usize,
    pub own: &'a [usize],
    /// The shape that `x` and its partners so far broadcast to.
    common: Vec<usize>,
}

impl<'a> Proposer<'a> {
    pub fn propose(
        kind: &Kind,
        dice: &'a mut Dice,
        scale: &'a Scale,
        runs: &'a Runs,
    ) -> Option<Step> {
        let least = if dice.one_in(8) { 0 } else { scale.ample() };
        let mut p = Self { takes: kind.takes, ..Self::at(0, dice, scale, runs) };
        let x = p.operand(|shape| shape.iter().product::<usize>() >= least)?;
        (kind.propose)(&mut Self { takes: kind.takes, ..Self::at(x, p.dice, scale, runs) })
    }

    /// For a step whose first operand is given.
    pub fn at(x: usize, dice: &'a mut Dice, scale: &'a Scale, runs: &'a Runs) -> Self {
        let (values, steps, precision) = (runs.plain(), &*runs.steps, runs.precision);
        let own = values[x].shape().unwrap();
        Self {
            dice,
            scale,
            values,
            steps,
            precision,
            takes: Takes::Any,
            x,
            own,
            common: own.into(),
        }
    }

    /// A value of a fit type and shape. It is a recent one more often than not, so that chains grow
    /// long and values are shared too.
    pub fn operand(&mut self, fits: impl Fn(&[usize]) -> bool) -> Option<usize> {
        let reach = self.dice.pick(&[1, 1, 3, usize::MAX]);
        self.among_last(reach, fits)
    }

    fn among_last(&mut self, reach: usize, fits: impl Fn(&[usize]) -> bool) -> Option<usize> {
        let is_fit = |&value: &usize| {
            self.takes.allows(self.values[value].dtype().unwrap()) && fits(self.shape(value))
        };
        let found: Vec<usize> = (0..self.values.len()).rev().filter(is_fit).take(reach).collect();
        (!found.is_empty()).then(|| self.dice.pick(&found))
    }

    /// Any value that broadcasts with `x` and with its earlier partners.
    pub fn partner(&mut self) -> Option<usize> {
        let common = self.common.clone();
        let value = self.among_last(usize::MAX, |shape| joint(shape, &common).is_some())?;
        self.common = joint(self.shape(value), &common)?;
        Some(value)
    }

    /// A value that broadcasts to `target`.
    pub fn within(&mut self, target: &[usize]) -> Option<usize> {
        self.among_last(usize::MAX, |shape| joint(shape, target).is_some_and(|both| both == target))
    }

    /// A value of the shape of `x`.
    pub fn twin(&mut self) -> Option<usize> {
        let own = self.own;
        self.among_last(3, |shape| shape == own)
    }

    /// A 0-d `I64`, such as a loop's counter.
    pub fn counter(&mut self) -> Option<usize> {
        let is_fit = |&value: &usize| {
            self.shape(value).is_empty() && self.values[value].dtype().unwrap() == DType::I64
        };
        let found: Vec<usize> = (0..self.values.len()).filter(is_fit).collect();
        (!found.is_empty()).then(|| self.dice.pick(&found))
    }

    pub fn shape(&self, value: usize) -> &'a [usize] {
        self.values[value].shape().unwrap()
    }

    pub fn size(&self) -> usize {
        self.own.iter().product()
    }

    /// A number between −1 and 1 that is not 0.
    pub fn number(&mut self) -> f64 {
        self.dice.below(2000) as f64 / 1000.0 - 0.9995
    }

    /// An axis of `x` whose length fits, counted from either end.
    pub fn axis_where(&mut self, fits: impl Fn(usize) -> bool) -> Option<isize> {
        let rank = self.own.len();
        let axis = self.dice.shuffled(rank).into_iter().find(|&axis| fits(self.own[axis]))?;
        Some(axis as isize - self.dice.pick(&[0, rank]) as isize)
    }

    pub fn axis(&mut self) -> Option<isize> {
        self.axis_where(|_| true)
    }

    pub fn filled_axis(&mut self) -> Option<isize> {
        self.axis_where(|len| len > 0)
    }

    /// Such an axis, counted from the start.
    pub fn place(&self, axis: isize) -> usize {
        axis.rem_euclid(self.own.len() as isize) as usize
    }

    pub fn len(&self, axis: isize) -> usize {
        self.own[self.place(axis)]
    }

    /// Some axes of `x`, in any order: at least one, if it has any.
    pub fn axes(&mut self) -> Vec<usize> {
        self.dice.axes(self.own.len())
    }

    /// One to three axes of `x`, none of them empty.
    pub fn filled_axes(&mut self) -> Option<Vec<usize>> {
        let axes: Vec<usize> =
            self.axes().into_iter().filter(|&axis| self.own[axis] > 0).take(3).collect();
        (!axes.is_empty()).then_some(axes)
    }

    /// Slices of the leading axes of `x`.
    pub fn slices(&mut self) -> Vec<Slice> {
        let count = self.own.len() - self.dice.below(self.own.len().max(1));
        let slice = |&len: &usize| {
            let (start, step) = (self.dice.below(len / 2 + 1), self.dice.pick(&[1, 1, -1, 2, -3]));
            match self.dice.below(5) {
                0 if len > 0 => self.dice.below(len).into(),
                1 => Slice::step(start..len - self.dice.below((len - start).max(1)), step),
                2 => Slice::step(.., step),
                _ => (..).into(),
            }
        };
        self.own[..count].iter().map(slice).collect()
    }

    /// The length of a new axis in place of `axis`: short, or about as long as that.
    pub fn new_len(&mut self, axis: isize) -> usize {
        let (few, len) = (1 + self.dice.below(4), self.len(axis));
        self.dice.pick(&[few, len, len + few, len / 2 + 1])
    }

    /// Indices for `gather` along `axis`, which broadcast along some of the other axes.
    pub fn indices(&mut self, axis: isize) -> Array {
        let mut shape: Vec<usize> =
            self.own.iter().map(|&len| self.dice.pick(&[len, len, 1])).collect();
        shape[self.place(axis)] = self.new_len(axis);
        self.dice.indices(&shape, self.len(axis))
    }

    /// `count` indices for `take` along `axis`.
    pub fn list(&mut self, axis: isize, count: usize) -> Array {
        self.dice.indices(&[count], self.len(axis))
    }
}
