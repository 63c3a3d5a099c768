//! Elementwise functions as users see them: typed, promoting, and defined on complex numbers.
//!
//! Applying one adds real instructions to a [`Builder`]. Arrays and the scalars inside `broadcast`
//! both get their methods from here.

use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use smallvec::SmallVec;

use super::builder::Builder;
use super::complex::Complex;
use super::discrete::{self, Discrete};
use super::integer::Bitwise;
use super::program::{Id, Kind, Op, Output, Parts, Program};
use super::real::Compare;
use super::special::draws;
use super::table::{Binary, Unary};
use crate::cache::Cache;
use crate::dtype::{DType, Type};
use crate::error::{Error, Result, ensure, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Function {
    Unary(Unary),
    Binary(Binary),
    Bitwise(Bitwise),
    Discrete(Discrete),
    Not,
    Compare(Compare),
    CompareSwapped(Compare),
    IsNan,
    IsFinite,
    IsInfinite,
    IsSignNegative,
    RoundTiesEven,
    Select,
    Clamp,
    MulAdd,
    Refined,
    Powi(i32),
    Re,
    Im,
    Conj,
    Arg,
    Cis,
    Complex,
    Cast(Type),
    /// The logarithm of a gamma draw, from its shape and uniform numbers, all `F64`.
    LogGamma,
    /// A Poisson count, from its rate and a uniform number, both `F64`.
    Poisson,
}

/// One element of a known type, as values in a builder.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Typed {
    pub re: Id,
    /// Present if and only if the type is complex.
    pub im: Option<Id>,
    pub ty: Type,
}

impl Typed {
    pub fn input(builder: &Builder, index: usize, ty: Type) -> Self {
        let parts = builder.input(index, ty.dtype);
        Self { re: parts[0], im: parts.get(1).copied(), ty }
    }

    pub fn output(self) -> Output {
        let parts: Parts = std::iter::once(self.re).chain(self.im).collect();
        Output { dtype: self.ty.dtype, parts }
    }

    fn real(re: Id, ty: Type) -> Self {
        Self { re, im: None, ty }
    }

    fn complex(z: Complex<'_>, ty: Type) -> Self {
        Self { re: z.re.0.id, im: Some(z.im.0.id), ty }
    }
}

/// A function's program, the operands that it takes, and its result's type.
pub(crate) type Specialised = (Arc<Program>, SmallVec<[usize; 4]>, Type);

impl Function {
    /// This function alone, for operands of the given types.
    pub fn program(self, types: &[Type]) -> Result<Specialised> {
        type Key = (Function, SmallVec<[Type; 4]>);
        static PROGRAMS: LazyLock<Cache<Key, Specialised>> = LazyLock::new(|| Cache::new(4096));
        PROGRAMS.get_or_make((self, types.into()), |_| {
            let builder = Builder::default();
            let input = |(index, &ty)| Typed::input(&builder, index, ty);
            let result =
                self.apply(&builder, &types.iter().enumerate().map(input).collect::<Vec<_>>())?;
            let dtypes: Vec<DType> = types.iter().map(|ty| ty.dtype).collect();
            let (program, kept) = builder.finish(&dtypes, vec![result.output()]);
            Ok((Arc::new(program), kept.into(), result.ty))
        })
    }

    /// Adds this function of `operands` to `builder`.
    pub fn apply(self, builder: &Builder, operands: &[Typed]) -> Result<Typed> {
        let typing = Typing(builder);
        match (self, operands) {
            (Self::Unary(function), &[x]) => typing.unary(function, x),
            (Self::Binary(function), &[a, b]) => typing.binary(function, a, b),
            (Self::Bitwise(function), &[a, b]) => typing.bitwise(function, a, b),
            (Self::Discrete(function), &[a, b]) => typing.discrete(function, a, b),
            (Self::Not, &[x]) => {
                let ones = if x.ty == Type::BOOL { 1 } else { -1 };
                let ones = Typed { re: builder.integer(ones, Kind::of(x.ty.dtype)), ..x };
                typing.bitwise(Bitwise::Xor, x, ones)
            }
            (Self::Compare(comparison), &[a, b]) | (Self::CompareSwapped(comparison), &[b, a]) => {
                typing.compare(comparison, a, b)
            }
            (Self::IsNan, &[x]) => typing.compare(Compare::Ne, x, x),
            (Self::IsFinite, &[x]) => {
                let zero_or_nan = typing.binary(Binary::Sub, x, x)?;
                typing.compare(Compare::Eq, zero_or_nan, zero_or_nan)
            }
            (Self::IsInfinite, &[x]) => {
                let x = typing.convert(x, x.ty.float());
                let test =
                    |part| builder.term(part).abs().eq(builder.term(part).like(f64::INFINITY)).0;
                let either = |any, im| builder.bitwise(Bitwise::Or, any, test(im));
                Ok(Typed::real(x.im.into_iter().fold(test(x.re), either), Type::BOOL))
            }
            (Self::IsSignNegative, &[x]) => {
                let x = typing.convert(x, real_only(x.ty.numeric())?);
                Ok(Typed::real(discrete::is_sign_negative(builder, x.re), Type::BOOL))
            }
            (Self::RoundTiesEven, &[x]) if x.ty.dtype.is_float() => {
                let part = |part| discrete::round_ties_even(builder.term(part)).0.id;
                Ok(Typed { re: part(x.re), im: x.im.map(part), ..x })
            }
            (Self::RoundTiesEven, &[x]) => typing.unary(Unary::Round, x),
            (Self::Select, &[mask, a, b]) => typing.select(mask, a, b),
            (Self::Clamp, &[x, low, high]) => {
                let ty = x.ty.promote(low.ty).promote(high.ty);
                let raised = typing.binary(Binary::Maximum, typing.convert(x, ty), low)?;
                typing.binary(Binary::Minimum, raised, high)
            }
            (Self::MulAdd, &[a, b, c]) => typing.mul_add(a, b, c),
            (Self::Refined, &[plain, value]) => {
                let value = typing.convert(value, plain.ty);
                let part = |(a, b)| builder.push(Op::Refined(a, b), builder.kind(a));
                let im = plain.im.zip(value.im).map(part);
                Ok(Typed { re: part((plain.re, value.re)), im, ..plain })
            }
            (Self::Powi(exponent), &[x]) => typing.powi(x, exponent),
            (Self::Re, &[x]) => Ok(Typed::real(x.re, x.ty.real())),
            (Self::Im, &[x]) => Ok(Typed::real(typing.imaginary(x), x.ty.real())),
            (Self::Conj, &[x]) => {
                Ok(Typed { im: x.im.map(|im| builder.unary(Unary::Neg, im)), ..x })
            }
            (Self::Arg, &[x]) => {
                let ty = x.ty.complex();
                Ok(Typed::real(typing.to_complex(x, ty).arg().0.id, ty.real()))
            }
            (Self::Cis, &[x]) => {
                let ty = real_only(x.ty.float())?;
                Ok(Typed::complex(
                    Complex::cis(builder.term(typing.convert(x, ty).re)),
                    ty.complex(),
                ))
            }
            (Self::Complex, &[re, im]) => {
                let ty = real_only(re.ty.promote(im.ty).float())?;
                let [re, im] = [re, im].map(|part| typing.convert(part, ty).re);
                Ok(Typed { re, im: Some(im), ty: ty.complex() })
            }
            (Self::Cast(ty), &[x]) => {
                let (from, to) = (x.ty.dtype, ty.dtype);
                ensure!(
                    to.is_complex() || !from.is_complex(),
                    Type,
                    "{from} to {to} would drop the imaginary part: take re() or abs() first"
                );
                Ok(typing.convert(x, ty))
            }
            (Self::LogGamma, [a, uniforms @ ..]) => {
                let uniforms: Vec<_> = uniforms.iter().map(|u| builder.term(u.re)).collect();
                Ok(Typed::real(draws::log_gamma(builder.term(a.re), &uniforms).0.id, a.ty))
            }
            (Self::Poisson, &[rate, u]) => {
                let count = draws::poisson(builder.term(rate.re), builder.term(u.re)).0.id;
                Ok(typing.convert(Typed::real(count, u.ty), Type::strong(DType::I64)))
            }
            _ => unreachable!("{self:?} does not take {} operands", operands.len()),
        }
    }
}

fn not_for_complex(ty: Type) -> Error {
    error!(Type, "takes real numbers, but got {}: take re(), im() or abs() first", ty.dtype)
}

fn real_only(ty: Type) -> Result<Type> {
    if ty.dtype.is_complex() { Err(not_for_complex(ty)) } else { Ok(ty) }
}

/// A builder that takes typed operands.
struct Typing<'b>(&'b Builder);

impl Deref for Typing<'_> {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        self.0
    }
}

impl<'b> Typing<'b> {
    fn imaginary(&self, x: Typed) -> Id {
        x.im.unwrap_or_else(|| self.literal(0.0, self.kind(x.re)))
    }

    fn constant(&self, value: f64, ty: Type) -> Typed {
        self.convert(Typed::real(self.literal(value, Kind::of(ty.dtype)), ty.real()), ty)
    }

    fn convert(&self, x: Typed, ty: Type) -> Typed {
        let cast = |part| self.cast(part, Kind::of(ty.dtype));
        Typed { re: cast(x.re), im: ty.dtype.is_complex().then(|| cast(self.imaginary(x))), ty }
    }

    fn to_complex(&self, x: Typed, ty: Type) -> Complex<'b> {
        let x = self.convert(x, ty);
        Complex { re: self.0.term(x.re), im: self.0.term(self.imaginary(x)) }
    }

    fn unary(&self, function: Unary, x: Typed) -> Result<Typed> {
        if x.ty.dtype.is_complex() {
            let z = self.to_complex(x, x.ty);
            return Ok(match function {
                Unary::Abs => Typed::real(z.abs().0.id, x.ty.real()),
                Unary::Abs2 => Typed::real(z.abs2().0.id, x.ty.real()),
                _ => Typed::complex(z.apply(function).ok_or_else(|| not_for_complex(x.ty))?, x.ty),
            });
        }
        let ty = x.ty.numeric();
        if ty.dtype == DType::I64 {
            let x = self.convert(x, ty);
            match function {
                Unary::Floor | Unary::Ceil | Unary::Round | Unary::Trunc => return Ok(x),
                Unary::Abs2 => return self.binary(Binary::Mul, x, x),
                Unary::Relu => return self.binary(Binary::Maximum, x, self.constant(0.0, ty)),
                _ => {}
            }
        }
        let ty = if function.integer_value(0).is_some() { ty } else { ty.float() };
        Ok(Typed::real(self.0.unary(function, self.convert(x, ty).re), ty))
    }

    fn binary(&self, function: Binary, a: Typed, b: Typed) -> Result<Typed> {
        let ty = a.ty.promote(b.ty).numeric();
        if !ty.dtype.is_complex() {
            let ty = if function.integer_value(0, 0).is_some() { ty } else { ty.float() };
            let [a, b] = [a, b].map(|x| self.convert(x, ty).re);
            return Ok(Typed::real(self.0.binary(function, a, b), ty));
        }
        // A real operand stays real: that saves work, and its zero cannot meet an infinity.
        let (z, w) = (self.to_complex(a, ty), self.to_complex(b, ty));
        let result = match (function, a.im, b.im) {
            (Binary::Add, None, _) => Complex { re: z.re + w.re, ..w },
            (Binary::Add, _, None) => Complex { re: z.re + w.re, ..z },
            (Binary::Add, ..) => z + w,
            (Binary::Sub, ..) => z - w,
            (Binary::Mul, None, _) => w.map(|part| z.re * part),
            (Binary::Mul, _, None) => z.map(|part| part * w.re),
            (Binary::Mul, ..) => z * w,
            (Binary::Div, _, None) => z.map(|part| part / w.re),
            (Binary::Div, ..) => z / w,
            (Binary::Pow, ..) => z.pow(w),
            _ => return Err(not_for_complex(ty)),
        };
        Ok(Typed::complex(result, ty))
    }

    fn bitwise(&self, function: Bitwise, a: Typed, b: Typed) -> Result<Typed> {
        let ty = a.ty.promote(b.ty);
        ensure!(
            !ty.dtype.is_float(),
            Type,
            "takes Bool or I64, but got {}: compare first",
            ty.dtype
        );
        let [a, b] = [a, b].map(|x| self.convert(x, ty).re);
        Ok(Typed::real(self.0.bitwise(function, a, b), ty))
    }

    fn discrete(&self, function: Discrete, a: Typed, b: Typed) -> Result<Typed> {
        let ty = real_only(a.ty.promote(b.ty).numeric())?;
        let is_shift = matches!(function, Discrete::ShiftLeft | Discrete::ShiftRight);
        ensure!(!is_shift || ty.dtype == DType::I64, Type, "takes I64, but got {}", ty.dtype);
        let ty = if function == Discrete::NextAfter { ty.float() } else { ty };
        let [a, b] = [a, b].map(|x| self.convert(x, ty).re);
        Ok(Typed::real(function.apply(self.0, a, b), ty))
    }

    fn compare(&self, comparison: Compare, a: Typed, b: Typed) -> Result<Typed> {
        let ty = a.ty.promote(b.ty).numeric();
        let [a, b] = [a, b].map(|x| self.convert(x, ty));
        let re = self.0.compare(comparison, a.re, b.re);
        let im = a.im.zip(b.im).map(|(a, b)| self.0.compare(comparison, a, b));
        let truth = match (comparison, im) {
            (_, None) => re,
            (Compare::Eq, Some(im)) => self.0.bitwise(Bitwise::And, re, im),
            (Compare::Ne, Some(im)) => self.0.bitwise(Bitwise::Or, re, im),
            _ => return Err(not_for_complex(ty)),
        };
        Ok(Typed::real(truth, Type::BOOL))
    }

    fn select(&self, mask: Typed, a: Typed, b: Typed) -> Result<Typed> {
        let found = mask.ty.dtype;
        ensure!(found == DType::Bool, Type, "the mask must be Bool, but is {found}: compare first");
        let ty = a.ty.promote(b.ty);
        let [a, b] = [a, b].map(|x| self.convert(x, ty));
        let choose = |(a, b)| self.0.select(mask.re, a, b);
        Ok(Typed { re: choose((a.re, b.re)), im: a.im.zip(b.im).map(choose), ty })
    }

    fn mul_add(&self, a: Typed, b: Typed, c: Typed) -> Result<Typed> {
        let ty = a.ty.promote(b.ty).promote(c.ty);
        let [a, b, c] = [a, b, c].map(|x| self.convert(x, ty));
        if !matches!(ty.dtype, DType::F32 | DType::F64) {
            return self.binary(Binary::Add, self.binary(Binary::Mul, a, b)?, c);
        }
        Ok(Typed::real(self.push(Op::MulAdd(a.re, b.re, c.re), Kind::of(ty.dtype)), ty))
    }

    /// By repeated squaring, whose product rule is right at 0 to every order.
    fn powi(&self, x: Typed, exponent: i32) -> Result<Typed> {
        // Squaring doubles the rounding error each time, and `pow` does not.
        let is_large = (9..1 << 24).contains(&exponent.unsigned_abs());
        if is_large && matches!(x.ty.dtype, DType::F32 | DType::F64) {
            return self.binary(Binary::Pow, x, self.constant(exponent.into(), x.ty));
        }
        let mut square = if exponent < 0 {
            self.unary(Unary::Recip, x)?
        } else {
            self.convert(x, x.ty.numeric())
        };
        let mut product = None;
        let mut remaining = exponent.unsigned_abs();
        while remaining > 0 {
            if remaining % 2 == 1 {
                product =
                    Some(product.map_or(Ok(square), |p| self.binary(Binary::Mul, p, square))?);
            }
            square = self.binary(Binary::Mul, square, square)?;
            remaining /= 2;
        }
        Ok(product.unwrap_or_else(|| self.constant(1.0, square.ty)))
    }
}
