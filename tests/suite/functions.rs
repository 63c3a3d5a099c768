//! Walks the rule table on arrays: each function, real and complex, against mpmath to second order.

use dualcast::*;

use crate::common::*;

/// An elementwise function, with one letter for each operand: `x` if real and `z` if complex.
#[derive(Clone, Copy)]
pub struct Function {
    pub name: &'static str,
    pub kinds: &'static str,
    pub apply: fn(&[Array]) -> Array,
}

/// Every function in the library's tables, for each kind of operands that it takes.
pub fn functions() -> Vec<Function> {
    use std::ops::{Add, Div, Mul, Neg, Rem, Sub};
    type Row = (&'static str, usize, fn(&[Array]) -> Array);
    let mut rows: Vec<Row> = vec![
        ("powi(-3)", 1, |x| x[0].powi(-3)),
        ("powi(11)", 1, |x| x[0].powi(11)),
        ("polygamma(2)", 1, |x| x[0].polygamma(2)),
        ("select", 3, |x| x[0].re().gt(0.0).select(&x[1], &x[2])),
    ];
    macro_rules! rows {
        (unary $($(#[$doc:meta])* $variant:ident $method:ident,)*) => { rows!($($method() = ();)*) };
        (binary $($(#[$doc:meta])* $variant:ident $method:ident,)*) => { rows!($($method(b) = ();)*) };
        ($($(#[$doc:meta])* $method:ident($($operand:ident),*) = $function:expr;)*) => {$(
            if rows.iter().all(|row| row.0 != stringify!($method)) {
                rows.push((stringify!($method), ["" $(, stringify!($operand))*].len(), |x| {
                    let [first $(, $operand)*] = x else { panic!("the arity differs") };
                    first.$method($($operand),*)
                }));
            }
        )*};
    }
    __unary_functions!(rows unary);
    __binary_functions!(rows binary);
    __composed_functions!(rows);
    rows!(unary Neg neg,);
    rows!(binary Add add, Sub sub, Mul mul, Div div, Rem rem,);

    let signatures = ["x", "z", "xx", "zz", "zx", "xz", "xxx", "zzz"];
    let mut functions = Vec::new();
    for (name, arity, apply) in rows {
        for kinds in signatures.into_iter().filter(|kinds| kinds.len() == arity) {
            let function = Function { name, kinds, apply };
            match apply(&function.operands(|| Array::scalar(0.5))).dtype() {
                Ok(_) => functions.push(function),
                Err(error) => assert!(kinds.contains('z') && error.kind() == ErrorKind::Type),
            }
        }
    }
    functions
}

impl Function {
    /// Operands from their real arguments, in order.
    pub fn operands(&self, mut next: impl FnMut() -> Array) -> Vec<Array> {
        let operand = |kind| if kind == 'z' { next().with_im(next()) } else { next() };
        self.kinds.chars().map(operand).collect()
    }

    fn label(&self) -> String {
        let Self { name, kinds, .. } = *self;
        if kinds.contains('z') { format!("{name}:{kinds}") } else { name.into() }
    }

    /// The value, the gradient and the Hessian in the real arguments, as the reference lists them.
    pub fn derivatives(&self, mode: Mode, operands: &Vec<Array>) -> Result<Vec<Array>> {
        let dtype = operands[0].dtype()?.real();
        let value = |x: &Vec<Array>| {
            let y = (self.apply)(x);
            Ok(if y.dtype()?.is_complex() { y.re() + 2.0 * y.im() } else { y.cast(dtype) })
        };
        let slopes = |f: &dyn Fn(&Vec<Array>) -> Result<Array>, x: &Vec<Array>| {
            let gradient = mode.grad(|x| Ok(f(x)?.sum()), x)?;
            let parts = gradient.iter().zip(self.kinds.chars()).flat_map(|(slope, kind)| {
                [slope.re(), slope.im()].into_iter().take(if kind == 'z' { 2 } else { 1 })
            });
            Ok::<Vec<Array>, Error>(parts.collect())
        };
        let mut all = vec![value(operands)?];
        all.extend(slopes(&value, operands)?);
        for row in 0..all.len() - 1 {
            all.extend(slopes(&|x| Ok(slopes(&value, x)?.remove(row)), operands)?);
        }
        Ok(all)
    }
}

const REFERENCE: &str = include_str!("duals/reference.txt");

/// The reference's columns for one function: its real arguments, and then its derivatives.
fn columns(label: &str) -> Vec<Vec<f64>> {
    let rows = REFERENCE.lines().filter_map(|line| line.strip_prefix(label)?.strip_prefix(' '));
    let parse = |row: &str| row.split(' ').map(|word| word.parse().unwrap()).collect();
    let rows: Vec<Vec<f64>> = rows.map(parse).collect();
    assert!(!rows.is_empty(), "reference.py has no entry for {label}");
    (0..rows[0].len()).map(|column| rows.iter().map(|row| row[column]).collect()).collect()
}

fn check(mode: Mode) {
    let functions = functions();
    // One plan for all lets a GPU compile the kernels in parallel.
    let all = compile(|operands: &Vec<Vec<Array>>| {
        let each = functions.iter().zip(operands).map(|(f, x)| f.derivatives(mode, x));
        each.collect::<Result<Vec<_>>>()
    });
    let mut faults = Vec::new();
    for dtype in [DType::F32, DType::F64] {
        let upload = |column: Vec<f64>| Array::new(&column, [column.len()]).cast(dtype);
        let (operands, expected): (Vec<_>, Vec<_>) = (functions.iter())
            .map(|f| {
                let mut columns = columns(&f.label()).into_iter();
                let operands = f.operands(|| upload(columns.next().unwrap()));
                (operands.iter().map(|x| x.to(&device())).collect(), columns.collect::<Vec<_>>())
            })
            .unzip();
        for ((f, found), expected) in
            functions.iter().zip(all.call(&operands).unwrap()).zip(expected)
        {
            assert_eq!(found.len(), expected.len());
            for (entry, found) in found.iter().enumerate() {
                assert_eq!(found.dtype().unwrap(), dtype, "{}", f.label());
                for (point, found) in found.to_vec::<f64>().unwrap().into_iter().enumerate() {
                    // The parts of a complex number round relative to the largest of them.
                    let largest = expected.iter().map(|all| all[point].abs()).fold(0.0, f64::max);
                    let (expected, is_real) = (expected[entry][point], !f.kinds.contains('z'));
                    let scale = if is_real { expected.abs() } else { largest };
                    let is_near = (found - expected).abs() <= 32.0 * epsilon(dtype) * scale;
                    faults.extend((!is_near).then(|| {
                        let label = f.label();
                        format!("{label} {dtype}, row {point} entry {entry}: {found} ≠ {expected}")
                    }));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_function_matches_mpmath_in_mixed_mode() {
    check(Mode::Mixed);
}

#[test]
fn every_function_matches_mpmath_with_stored_duals() {
    check(Mode::StoredDuals);
}

#[test]
fn every_function_matches_mpmath_in_reverse_mode() {
    check(Mode::Reverse);
}

#[test]
fn every_function_matches_mpmath_in_forward_mode() {
    check(Mode::Forward);
}

#[test]
fn every_reference_has_its_function() {
    let labels: Vec<String> = functions().iter().map(Function::label).collect();
    for (label, _) in REFERENCE.lines().filter_map(|line| line.split_once(' ')) {
        assert!(labels.iter().any(|known| known == label), "arrays do not take {label}");
    }
}

#[test]
fn comparisons_and_logic_follow_rust_at_ties_and_nan() -> Result<()> {
    let numbers = [-1.0, -0.0, 0.0, 2.0, f64::INFINITY, f64::NAN];
    let b = Array::new(numbers, [6]).to(&device());
    let a = b.unsqueeze(1);
    let table = |f: fn(f64, f64) -> bool| numbers.map(|a| numbers.map(|b| f(a, b))).concat();
    let cases = [
        (a.lt(&b), table(|a, b| a < b)),
        (a.le(&b), table(|a, b| a <= b)),
        (a.gt(&b), table(|a, b| a > b)),
        (a.ge(&b), table(|a, b| a >= b)),
        (a.eq(&b), table(|a, b| a == b)),
        (a.ne(&b), table(|a, b| a != b)),
        (a.is_nan() | b.is_finite(), table(|a, b| a.is_nan() | b.is_finite())),
        (a.gt(0) & !b.gt(0), table(|a, b| (a > 0.0) & (b <= 0.0 || b.is_nan()))),
        (a.cast(DType::Bool) ^ b.lt(1), table(|a, b| (a != 0.0) ^ (b < 1.0))),
        (a.maximum(&b).is_nan(), table(|a, b| a.is_nan() || b.is_nan())),
    ];
    for (case, (found, expected)) in cases.into_iter().enumerate() {
        assert_eq!(found.to_vec::<bool>()?, expected, "case {case}");
    }
    Ok(())
}

#[test]
fn complex_functions_are_smooth_on_the_axes() -> Result<()> {
    // Each formula changes branch there. A holomorphic f gives Re f the gradient conj(f′).
    let points = [(2.0, 0.0), (0.0, 2.0), (0.0, -2.0), (1.0, 1.0), (-1.0, 1.0)];
    let points = points.map(|(re, im)| Complex64::new(re, im));
    let z = Array::new(points, [5]).to(&device());
    let expected = points.map(|z| (0.5 / z.sqrt() - 1.0 / (z * z) + 1.0 / z).conj());
    for mode in MODES {
        let found = mode.grad(|z| (z.sqrt() + z.recip() + z.ln()).re().sum(), &z)?;
        assert_close(&found, expected, 1e-15);
    }
    Ok(())
}

/// The CPU compiles a loop for a large array, and interprets a small one.
#[test]
fn every_function_rounds_alike_at_every_size() -> Result<()> {
    const REPEATS: usize = 2100;
    for (f, dtype) in functions().iter().flat_map(|f| [(f, DType::F32), (f, DType::F64)]) {
        let run = |repeats: usize| {
            let mut columns = columns(&f.label()).into_iter().map(|column| column.repeat(repeats));
            let operands = f.operands(|| columns.next().map(vector).unwrap().cast(dtype));
            eval(&operands)?;
            let (y, back) = vjp(|x| (f.apply)(x), &operands)?;
            let all = [back.call(&y)?, vec![y]].concat();
            Ok::<Vec<_>, Error>(all.iter().map(elements).collect())
        };
        for (small, large) in run(1)?.iter().zip(run(REPEATS)?) {
            assert!(small.repeat(REPEATS) == large, "{} in {dtype}", f.label());
        }
    }
    Ok(())
}

#[test]
fn arrays_and_duals_agree_at_zeros_infinities_and_extremes() -> Result<()> {
    use scalar::Scalar;
    let sizes = [0.0, 1e-310, 1e-150, 0.5, 1.0, 30.0, 700.0, 800.0, 1e200, f64::INFINITY, f64::NAN];
    let points = [sizes, sizes.map(|x| -x)].concat();
    let mut faults = Vec::new();
    let mut check = |name: &str, f: fn(&Array) -> Array, dual: fn(Dual<f64, 1>) -> Dual<f64, 1>| {
        let x = vector(&points);
        let (y, back) = vjp(f, &x)?;
        let (values, slopes) = (y.to_vec::<f64>()?, back.call(&x.ones_like())?.to_vec::<f64>()?);
        for (n, &x) in points.iter().enumerate() {
            let expected = dual(Dual::new(x, [1.0]));
            for (a, b) in [(values[n], expected.value), (slopes[n], expected.partials[0])] {
                let is_near = b.is_finite() && (a - b).abs() <= 1e-13 * b.abs() + 1e-320;
                if !(a == b || a.is_nan() && b.is_nan() || is_near) {
                    faults.push(format!("{name} at {x:e}: {a:e} ≠ {b:e}"));
                }
            }
        }
        Ok::<(), Error>(())
    };
    macro_rules! check_all {
        ($($(#[$doc:meta])* $variant:ident $method:ident,)*) => {$(
            check(stringify!($method), Array::$method, Scalar::$method)?;
        )*};
    }
    __unary_functions!(check_all);
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}
