//! The loop that carries out each instruction over a tile.
//!
//! Loops work in whole blocks, with no remainder, and a value that is uniform over the tile is one
//! block that they read again and again. So every element goes through the same code.

use std::marker::PhantomData;

use crate::backend::cpu::math::{self, Lane, Number, binary_formulas, unary_formulas};
use crate::backend::cpu::vectorized;
use crate::scalar::integer::Bitwise;
use crate::scalar::program::{Instruction, Kind, Op, Program};
use crate::scalar::real::Compare;
use crate::scalar::table::{Binary, Unary};

/// The elements in a block of a tile. A serial kernel has shorter ones.
pub(super) const BLOCK: usize = 32;

/// A `Bool` in a register: all ones or all zeros.
pub(super) type Mask = i32;

/// A value that a routine reads.
#[derive(Clone, Copy, Default)]
pub(super) struct Operand {
    pub value: u32,
    /// The blocks to advance by: 1, or 0 for a uniform value.
    pub step: u32,
}

pub(super) trait Routine: Send + Sync {
    /// Computes `blocks` blocks at `result`, which may be an operand of the same width.
    ///
    /// # Safety
    /// `result`, and the entry of `places` for each operand, is the address of that many blocks.
    unsafe fn run(&self, result: usize, operands: &[Operand], places: &[usize], blocks: usize);
}

/// A function from three blocks to one. An operand that it lacks has the type `()`.
struct Blockwise<F, A, B, C, const N: usize>(F, PhantomData<fn(A, B, C)>);

impl<F, A, B, C, R, const N: usize> Routine for Blockwise<F, A, B, C, N>
where
    F: Fn(&[A; N], &[B; N], &[C; N]) -> [R; N] + Send + Sync,
{
    unsafe fn run(&self, result: usize, operands: &[Operand], places: &[usize], blocks: usize) {
        #[inline(always)]
        fn walk<T>(operands: &[Operand], which: usize, places: &[usize]) -> (*const T, usize) {
            if size_of::<T>() == 0 {
                return (std::ptr::dangling(), 0);
            }
            let Operand { value, step } = operands[which];
            (places[value as usize] as *const T, step as usize)
        }
        vectorized(
            #[inline(always)]
            move || {
                let (mut a, a_step) = walk(operands, 0, places);
                let (mut b, b_step) = walk(operands, 1, places);
                let (mut c, c_step) = walk(operands, 2, places);
                let result = result as *mut [R; N];
                for block in 0..blocks {
                    // SAFETY: the caller vouches for the blocks, and the operands' borrows end
                    // before the result is written.
                    unsafe {
                        result.add(block).write(self.0(&*a, &*b, &*c));
                        (a, b, c) = (a.add(a_step), b.add(b_step), c.add(c_step));
                    }
                }
            },
        );
    }
}

fn blockwise<F, A: 'static, B: 'static, C: 'static, R, const N: usize>(
    function: F,
) -> &'static dyn Routine
where
    F: Fn(&[A; N], &[B; N], &[C; N]) -> [R; N] + Send + Sync + 'static,
{
    const { assert!(size_of::<F>() == 0, "a routine captures nothing, so leaking it is free") };
    Box::leak(Box::new(Blockwise(function, PhantomData)))
}

/// The routine for a formula in one to three lanes. If there is a second formula, it replaces
/// each NaN that the first one gives.
macro_rules! lanes {
    (|$a:ident: $A:ty| $($rest:tt)+) => { lanes!(|$a: $A, _b: ()| $($rest)+) };
    (|$a:ident: $A:ty, $b:ident: $B:ty| $($rest:tt)+) => {
        lanes!(|$a: $A, $b: $B, _c: ()| $($rest)+)
    };
    (|$a:ident: $A:ty, $b:ident: $B:ty, $c:ident: $C:ty| $formula:expr $(, or $rare:expr)?) => {
        blockwise(#[inline(always)] |a: &[$A; N], b: &[$B; N], c: &[$C; N]| {
            let mut result = [Default::default(); N];
            for lane in 0..N {
                let ($a, $b, $c) = (a[lane], b[lane], c[lane]);
                result[lane] = $formula;
            }
            $(if has_nan(&result) {
                return mended(result, a, b, |$a, $b| $rare);
            })?
            result
        })
    };
}

#[inline(always)]
fn has_nan<T: Number, const N: usize>(block: &[T; N]) -> bool {
    let mut found = false;
    for lane in 0..N / 2 {
        found |= block[lane].is_nan() | block[lane + N / 2].is_nan();
    }
    found
}

#[cold]
#[inline(never)]
fn mended<T: Number, B: Copy, const N: usize>(
    block: [T; N],
    a: &[T; N],
    b: &[B; N],
    formula: impl Fn(T, B) -> T,
) -> [T; N] {
    std::array::from_fn(|at| if block[at].is_nan() { formula(a[at], b[at]) } else { block[at] })
}

/// The routine for an instruction of `program`, which is not an input or a literal, on blocks of `N`.
pub(super) fn select<const N: usize>(
    program: &Program,
    instruction: Instruction,
) -> &'static dyn Routine {
    use Kind::{Bool, F32, F64, I64};

    match (instruction.op, instruction.kind) {
        (Op::Input { .. } | Op::Derived { .. } | Op::Literal(_), _) => unreachable!("it is given"),
        (Op::Unary(function, _), F32) => unary::<f32, N>(function),
        (Op::Unary(function, _), F64) => unary::<f64, N>(function),
        (Op::Unary(function, _), _) => integer_unary::<N>(function),
        (Op::Binary(function, ..), F32) => binary::<f32, N>(function),
        (Op::Binary(function, ..), F64) => binary::<f64, N>(function),
        (Op::Binary(function, ..), _) => integer_binary::<N>(function),
        (Op::Bitwise(Bitwise::And, ..), Bool) => lanes!(|a: Mask, b: Mask| a & b),
        (Op::Bitwise(Bitwise::Or, ..), Bool) => lanes!(|a: Mask, b: Mask| a | b),
        (Op::Bitwise(Bitwise::Xor, ..), Bool) => lanes!(|a: Mask, b: Mask| a ^ b),
        (Op::Bitwise(function, ..), _) => bitwise::<N>(function),
        (Op::Compare(comparison, a, _), _) => match program.kind(a) {
            F32 => compare::<f32, N>(comparison),
            F64 => compare::<f64, N>(comparison),
            I64 => compare::<i64, N>(comparison),
            Bool => unreachable!("masks are not compared"),
        },
        // An `if` would become a choice between two addresses, which does not vectorise.
        (Op::Select(..), F32 | Bool) => lanes!(|mask: Mask, a: i32, b: i32| b ^ ((a ^ b) & mask)),
        (Op::Select(..), F64 | I64) => {
            lanes!(|mask: Mask, a: i64, b: i64| b ^ ((a ^ b) & i64::from(mask)))
        }
        (Op::Complex { .. } | Op::Refined(..), _) => unreachable!("the planner expands these"),
        (Op::MulAdd(..), F32) => lanes!(|a: f32, b: f32, c: f32| a.mul_add(b, c)),
        (Op::MulAdd(..), _) => lanes!(|a: f64, b: f64, c: f64| a.mul_add(b, c)),
        (Op::Cast(x), to) => match (program.kind(x), to) {
            (F32, F64) => lanes!(|x: f32| f64::from(x)),
            (F32, I64) => lanes!(|x: f32| x as i64),
            (F64, F32) => lanes!(|x: f64| x as f32),
            (F64, I64) => lanes!(|x: f64| x as i64),
            (I64, F32) => lanes!(|x: i64| x as f32),
            (I64, F64) => lanes!(|x: i64| x as f64),
            (Bool, F32) => lanes!(|x: Mask| (x & 1) as f32),
            (Bool, F64) => lanes!(|x: Mask| f64::from(x & 1)),
            (Bool, I64) => lanes!(|x: Mask| i64::from(x & 1)),
            (F32, F32) => lanes!(|x: f32| x),
            (F64, F64) | (I64, I64) => lanes!(|x: i64| x),
            (_, Bool) => unreachable!("a cast to a mask is a comparison"),
        },
    }
}

fn unary<T: Number, const N: usize>(function: Unary) -> &'static dyn Routine {
    macro_rules! routines {
        (
            complete: $($complete:ident => $formula:path),*;
            partial: $($partial:ident => $common:path),*;
        ) => {
            match function {
                $(Unary::$complete => lanes!(|x: T| $formula(x)),)*
                $(Unary::$partial => lanes!(|x: T| $common(x), or T::unary(Unary::$partial, x)),)*
                Unary::Cbrt => lanes!(|x: T| T::unary(Unary::Cbrt, x)),
                Unary::Asin => lanes!(|x: T| T::unary(Unary::Asin, x)),
                Unary::Acos => lanes!(|x: T| T::unary(Unary::Acos, x)),
                _ => unreachable!("{} is not a machine function", function.name()),
            }
        };
    }
    unary_formulas!(routines)
}

fn binary<T: Number, const N: usize>(function: Binary) -> &'static dyn Routine {
    macro_rules! routines {
        (
            complete: $($complete:ident => $formula:path),*;
            partial: $($partial:ident => $common:path),*;
        ) => {
            match function {
                $(Binary::$complete => lanes!(|a: T, b: T| $formula(a, b)),)*
                $(Binary::$partial => {
                    lanes!(|a: T, b: T| $common(a, b), or T::binary(Binary::$partial, a, b))
                })*
                Binary::Rem => lanes!(|a: T, b: T| a % b),
                Binary::Chain => lanes!(|a: T, b: T| math::chain(a, b)),
                Binary::Pow if size_of::<T>() == 8 => lanes!(|a: T, b: T| a.powf(b)),
                Binary::Pow => lanes!(|a: T, b: T| math::pow(a, b), or a.powf(b)),
                _ => unreachable!("{} is not a machine function", function.name()),
            }
        };
    }
    binary_formulas!(routines)
}

/// Matches `$function` against `$variant`s, and gives each a loop in which `$name` is constant.
macro_rules! specialize {
    ($function:ident as $name:ident: $enum:ident::{$($variant:ident),*} => $routine:expr) => {{
        #[allow(unreachable_patterns, reason = "some lists are complete")]
        match $function {
            $($enum::$variant => {
                const $name: $enum = $enum::$variant;
                $routine
            })*
            _ => unreachable!("{:?} has no integer value", $function),
        }
    }};
}

fn integer_unary<const N: usize>(function: Unary) -> &'static dyn Routine {
    specialize!(function as F: Unary::{Neg, Abs, Sign} => {
        lanes!(|x: i64| F.integer_value(x).unwrap_or_default())
    })
}

fn integer_binary<const N: usize>(function: Binary) -> &'static dyn Routine {
    specialize!(function as F: Binary::{Add, Sub, Mul, Rem, Minimum, Maximum} => {
        lanes!(|a: i64, b: i64| F.integer_value(a, b).unwrap_or_default())
    })
}

fn bitwise<const N: usize>(function: Bitwise) -> &'static dyn Routine {
    specialize!(function as F: Bitwise::{And, Or, Xor, ShiftRight, Quotient, Threefry} => {
        lanes!(|a: i64, b: i64| F.value(a, b))
    })
}

fn compare<T: Copy + PartialOrd + 'static, const N: usize>(
    comparison: Compare,
) -> &'static dyn Routine {
    specialize!(comparison as C: Compare::{Lt, Le, Eq, Ne} => {
        lanes!(|a: T, b: T| -Mask::from(C.holds(a, b)))
    })
}
