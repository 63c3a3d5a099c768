//! Traces a closure over scalars into a program.

use std::cell::{OnceCell, RefCell};
use std::fmt;
use std::marker::PhantomData;

use num_complex::Complex64;

use super::builder::Builder;
use super::constant::{Constant, from_numbers};
use super::discrete::Discrete;
use super::function::{Function, Typed};
use super::generic::{Mask, Scalar};
use super::integer::Bitwise;
use super::methods::{elementwise_methods, elementwise_operators};
use super::program::{Kind, Program};
use super::real::{Compare, Real};
use super::table::{Binary, Unary};
use crate::dtype::{DType, Type};
use crate::error::{Error, Result, Site, error};

/// One element of an array, inside a [`broadcast`](crate::broadcast) closure.
///
/// It has the operators and elementwise methods of [`Array`](crate::Array), and like an array it
/// may be real, complex, an integer or a mask. It stands for every element at once, so it cannot
/// yield a `bool`: branch with [`select`](Var::select). `Var::from` makes a constant.
#[derive(Clone, Copy)]
#[must_use]
pub struct Var<'t> {
    state: State<'t>,
    /// Invariant, so that the scalars of two broadcasts cannot meet.
    brand: PhantomData<fn(&'t ()) -> &'t ()>,
}

#[derive(Clone, Copy)]
enum State<'t> {
    /// Computed from numbers alone, so it belongs to no recording yet.
    Constant(Constant, Type),
    Traced(&'t Recording, Typed),
    Failed(Site),
}

/// What a closure has done so far.
#[derive(Default)]
struct Recording {
    builder: Builder,
    /// The numbers that it used. They are the inputs that follow the arrays.
    numbers: RefCell<Vec<Constant>>,
    arrays: usize,
    error: OnceCell<Error>,
}

impl Recording {
    fn adopt(&self, var: Var<'_>) -> Result<Typed> {
        match var.state {
            State::Traced(_, typed) => Ok(typed),
            State::Failed(site) => Err(error!(Type, "is not defined for these constants").at(site)),
            State::Constant(number, ty) => {
                let mut numbers = self.numbers.borrow_mut();
                let input = Typed::input(&self.builder, self.arrays + numbers.len(), number.ty());
                numbers.push(number);
                Function::Cast(ty).apply(&self.builder, &[input])
            }
        }
    }
}

/// A traced closure.
pub(crate) struct Trace {
    /// From all the arrays and then all the numbers, by their positions in `inputs`.
    pub program: Program,
    pub inputs: Vec<usize>,
    pub numbers: Vec<Constant>,
    pub types: Vec<Type>,
}

/// Runs `body` once, on scalars of the given types.
pub(crate) fn trace(
    types: &[Type],
    body: impl for<'t> FnOnce(&[Var<'t>]) -> Vec<Var<'t>>,
) -> Result<Trace> {
    let recording = Recording { arrays: types.len(), ..Recording::default() };
    let input = |(index, &ty)| {
        Var::new(State::Traced(&recording, Typed::input(&recording.builder, index, ty)))
    };
    let results = body(&types.iter().enumerate().map(input).collect::<Vec<_>>());
    if let Some(error) = recording.error.get() {
        return Err(error.clone());
    }
    let results: Vec<Typed> =
        results.into_iter().map(|var| recording.adopt(var)).collect::<Result<_>>()?;
    let numbers = recording.numbers.take();
    let all = types.iter().copied().chain(numbers.iter().map(|number| number.ty()));
    let all: Vec<DType> = all.map(|ty| ty.dtype).collect();
    let (program, inputs) =
        recording.builder.finish(&all, results.iter().map(|typed| typed.output()).collect());
    Ok(Trace { program, inputs, numbers, types: results.iter().map(|typed| typed.ty).collect() })
}

/// `function` of constants, by the builder's own folding.
fn fold<'t>(function: Function, operands: &[Var<'t>]) -> Option<State<'t>> {
    let builder = Builder::default();
    let literal = |var: &Var<'_>| {
        let State::Constant(number, ty) = var.state else { return None };
        let float = |value| builder.literal(value, Kind::of(ty.dtype));
        let (re, im) = match number {
            Constant::Real(value) => (float(value), None),
            Constant::Complex(value) => (float(value.re), Some(float(value.im))),
            Constant::Integer(value) => (builder.integer(value, Kind::I64), None),
            Constant::Bool(value) => (builder.integer(value.into(), Kind::Bool), None),
        };
        Some(Typed { re, im, ty })
    };
    let operands: Vec<Typed> = operands.iter().map(literal).collect::<Option<_>>()?;
    let Typed { re, im, ty } = function.apply(&builder, &operands).ok()?;
    let re = builder.as_literal(re)?;
    let number = match (im, ty.dtype) {
        (Some(im), _) => {
            Constant::Complex(Complex64::new(re.float(), builder.as_literal(im)?.float()))
        }
        (_, DType::I64) => Constant::Integer(re.integer()),
        (_, DType::Bool) => Constant::Bool(re.integer() != 0),
        _ => Constant::Real(re.float()),
    };
    Some(State::Constant(number, ty))
}

impl<'t> Var<'t> {
    fn new(state: State<'t>) -> Self {
        Self { state, brand: PhantomData }
    }

    fn from_constant(number: Constant) -> Self {
        Self::new(State::Constant(number, number.ty()))
    }

    #[track_caller]
    fn elementwise<const N: usize>(
        name: &'static str,
        function: Function,
        operands: [Self; N],
    ) -> Self {
        let site = Site::here(name);
        let recording = operands.iter().find_map(|operand| match operand.state {
            State::Traced(recording, _) => Some(recording),
            _ => None,
        });
        let Some(recording) = recording else {
            let failed =
                operands.into_iter().find(|operand| matches!(operand.state, State::Failed(_)));
            return failed.unwrap_or_else(|| {
                Self::new(fold(function, &operands).unwrap_or(State::Failed(site)))
            });
        };
        let operands: Result<Vec<Typed>> =
            operands.into_iter().map(|operand| recording.adopt(operand)).collect();
        Self::new(
            match operands.and_then(|operands| function.apply(&recording.builder, &operands)) {
                Ok(typed) => State::Traced(recording, typed),
                Err(error) => {
                    recording.error.get_or_init(|| error.at(site));
                    State::Failed(site)
                }
            },
        )
    }

    elementwise_methods!(Self);
}

from_numbers!(Var<'_>);
elementwise_operators!(Var<'a> => Var<'a>);
elementwise_operators!(assign Var<'a>);

impl fmt::Debug for Var<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.state {
            State::Constant(number, _) => write!(f, "Var({number:?})"),
            State::Traced(_, typed) => write!(f, "Var({})", typed.ty.dtype),
            State::Failed(site) => write!(f, "Var(failed in {})", site.operation),
        }
    }
}

impl Real for Var<'_> {
    type Truth = Self;

    fn literal(_: Self, value: f64) -> Self {
        value.into()
    }

    #[track_caller]
    fn unary(function: Unary, x: Self) -> Self {
        Self::elementwise(function.name(), Function::Unary(function), [x])
    }

    #[track_caller]
    fn binary(function: Binary, a: Self, b: Self) -> Self {
        Self::elementwise(function.name(), Function::Binary(function), [a, b])
    }

    #[track_caller]
    fn compare(comparison: Compare, a: Self, b: Self) -> Self {
        Self::elementwise("compare", Function::Compare(comparison), [a, b])
    }

    #[track_caller]
    fn choose(truth: Self, then: Self, otherwise: Self) -> Self {
        Var::select(truth, then, otherwise)
    }
}

impl Scalar for Var<'_> {
    type Mask = Self;

    fn powi(self, exponent: i32) -> Self {
        Var::powi(self, exponent)
    }

    fn mul_add(self, factor: impl Into<Self>, addend: impl Into<Self>) -> Self {
        Var::mul_add(self, factor, addend)
    }
}

impl Mask<Self> for Var<'_> {}
