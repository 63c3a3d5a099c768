//! Holomorphic functions against mpmath to third order, at poles, cuts and the edges of the range,
//! and against the C library at zeros, infinities and NaN.

use dualcast::*;
use safetensors::{Dtype, SafeTensors};

use crate::common::*;
use crate::functions::functions;

type Function<'f> = &'f dyn Fn(&Array) -> Array;

const REFERENCE: &[u8] = include_bytes!("holomorphic/reference.safetensors");

/// Calls `check` with each function's name, the function, and the rows of its table `label`.
fn each_table(label: &str, mut check: impl FnMut(&str, Function<'_>, &[&[Complex64]])) {
    let mut tables = SafeTensors::deserialize(REFERENCE).unwrap().tensors();
    tables.retain(|(key, _)| key.ends_with(label));
    tables.sort_by(|a, b| a.0.cmp(&b.0));
    assert!(!tables.is_empty());
    let all = functions();
    for (key, table) in tables {
        let name = key.split('.').next().unwrap();
        let parts: Vec<f64> = match table.dtype() {
            Dtype::F64 => bytemuck::pod_collect_to_vec(table.data()),
            _ => bytemuck::pod_collect_to_vec::<u8, f32>(table.data())
                .into_iter()
                .map(f64::from)
                .collect(),
        };
        let apply = all.iter().find(|f| f.name == name).unwrap().apply;
        let arity = if name == "powf" { 2 } else { 1 };
        let f = |z: &Array| apply(&[z.clone(), Complex64::new(2.5, -0.75).into()][..arity]);
        let rows: Vec<&[Complex64]> =
            bytemuck::cast_slice(&parts).chunks(table.shape()[1] / 2).collect();
        check(name, &f, &rows);
    }
}

fn points(rows: &[&[Complex64]], dtype: DType) -> Array {
    let points: Vec<Complex64> = rows.iter().map(|row| row[0]).collect();
    Array::new(points, [rows.len()]).cast(dtype).to(&device())
}

/// The complex derivative of that order. Tangents point along i, and cotangents along 1.
fn derivative(mode: Mode, order: usize, f: Function<'_>, z: &Array) -> Array {
    let lower = |z: &Array| derivative(mode, order - 1, f, z);
    match (order, mode) {
        (0, _) => f(z),
        (_, Mode::Forward) => {
            let (_, turned) = jvp(lower, z, &(z.ones_like() * Complex64::I)).unwrap();
            turned.im().with_im(-turned.re())
        }
        _ => mode.grad(|z| lower(z).re().sum(), z).unwrap().conj(),
    }
}

/// Whether `found` is within `ulps` of `expected`, relative to `scale`.
fn is_near(found: f64, expected: f64, scale: f64, ulps: f64, dtype: DType) -> bool {
    let least = if dtype == DType::C64 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
    let slack = ulps * epsilon(dtype) * scale.max(least);
    found == expected || expected.is_finite() && (found - expected).abs() <= slack
}

fn size(z: Complex64) -> f64 {
    z.re.abs().max(z.im.abs())
}

/// What rounding the product in a power's exponent costs, in ulps.
fn exponent_error(name: &str, z: Complex64) -> f64 {
    if name == "powf" { 3.0 * z.ln().norm() } else { 0.0 }
}

const PRECISIONS: [(&str, DType); 2] = [("f32", DType::C64), ("f64", DType::C128)];

#[test]
fn the_reference_has_every_holomorphic_function() {
    let mut names =
        vec!["neg", "abs", "abs2", "sign"].into_iter().map(String::from).collect::<Vec<_>>();
    each_table("f64", |name, _, _| names.push(name.into()));
    macro_rules! check {
        ($($(#[$doc:meta])* $variant:ident $method:ident,)*) => {$(
            let takes_complex = Array::scalar(Complex64::I).$method().dtype().is_ok();
            assert_eq!(takes_complex, names.contains(&stringify!($method).into()), stringify!($method));
        )*};
    }
    __unary_functions!(check);
}

#[test]
fn each_part_of_a_value_is_accurate_however_small() {
    let mut faults = Vec::new();
    for (label, dtype) in PRECISIONS {
        each_table(label, |name, f, rows| {
            for (found, row) in elements(&f(&points(rows, dtype))).into_iter().zip(rows) {
                let (z, expected) = (row[0], row[1]);
                // The real parts of these are differences, and a power's angle is rounded.
                let floor =
                    if ["exp_m1", "sigmoid"].contains(&name) { size(expected) } else { 0.0 };
                let both = if name == "powf" { size(expected) } else { 0.0 };
                let ulps = 12.0 + exponent_error(name, z);
                let parts =
                    [(found.re, expected.re, floor.max(both)), (found.im, expected.im, both)];
                if !parts
                    .iter()
                    .all(|&(a, b, floor)| is_near(a, b, b.abs().max(floor), ulps, dtype))
                {
                    faults.push(format!("{name}({z:e}) in {dtype} is {found:e}, not {expected:e}"));
                }
            }
        });
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn check_derivatives(mode: Mode) {
    let mut faults = Vec::new();
    for (label, dtype) in PRECISIONS {
        each_table(label, |name, f, rows| {
            for order in 1..=3 {
                let found = elements(&derivative(mode, order, f, &points(rows, dtype)));
                for (found, row) in found.into_iter().zip(rows) {
                    let (z, expected) = (row[0], row[1 + order]);
                    let ulps = 16.0 * order as f64 + exponent_error(name, z);
                    let is_near = |a, b| is_near(a, b, size(expected), ulps, dtype);
                    let holds = match expected.is_finite() {
                        true => is_near(found.re, expected.re) && is_near(found.im, expected.im),
                        false => !found.is_finite(),
                    };
                    if !holds {
                        faults.push(format!(
                            "{name}({z:e}) in {dtype}, order {order}: {found:e}, not {expected:e}"
                        ));
                    }
                }
            }
        });
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn derivatives_match_mpmath_to_third_order_in_mixed_mode() {
    check_derivatives(Mode::Mixed);
}

#[test]
fn derivatives_match_mpmath_to_third_order_with_stored_duals() {
    check_derivatives(Mode::StoredDuals);
}

#[test]
fn derivatives_match_mpmath_to_third_order_in_reverse_mode() {
    check_derivatives(Mode::Reverse);
}

#[test]
fn derivatives_match_mpmath_to_third_order_in_forward_mode() {
    check_derivatives(Mode::Forward);
}

#[test]
fn zeros_infinities_and_nan_give_what_c99_says() {
    let mut faults = Vec::new();
    for (_, dtype) in PRECISIONS {
        each_table("special", |name, f, rows| {
            for (found, row) in elements(&f(&points(rows, dtype))).into_iter().zip(rows) {
                let (z, expected) = (row[0], row[1]);
                // The standard leaves a sign open where it would come from an undefined number.
                let has_signs =
                    !z.is_nan() && !expected.is_nan() && (z.re.is_finite() || z.im.is_finite());
                let holds = |a: f64, b: f64| {
                    let has_sign = !has_signs || a.is_sign_negative() == b.is_sign_negative();
                    a.is_nan() && b.is_nan()
                        || has_sign && is_near(a.abs(), b.abs(), b.abs(), 12.0, dtype)
                };
                if !(holds(found.re, expected.re) && holds(found.im, expected.im)) {
                    faults.push(format!("{name}({z:?}) in {dtype} is {found:?}, not {expected:?}"));
                }
            }
        });
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
