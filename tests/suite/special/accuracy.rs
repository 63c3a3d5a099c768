//! The errors that docs/operations.md states, against mpmath.
//!
//! `DUALCAST_TEST_SPECIAL` names a longer output of reference.py, and `--nocapture` shows the worst
//! errors.

use dualcast::*;

use super::derivative;
use crate::common::{epsilon, vector};

const ORDERS: [usize; 4] = [0, 1, 2, 5];

/// A function, and the ulps that it may be off by at each of the orders.
type Row = (&'static str, fn(&Array) -> Array, [f64; 4]);

const USUAL: [f64; 4] = [4.0, 6.0, 8.0, 16.0];

const ROWS: [Row; 20] = [
    ("lgamma", Array::lgamma, USUAL),
    ("lgamma-", Array::lgamma, USUAL),
    ("digamma", Array::digamma, USUAL),
    ("digamma-", Array::digamma, USUAL),
    ("polygamma(1)", |x| x.polygamma(1), USUAL),
    ("polygamma(5)", |x| x.polygamma(5), [12.0, 16.0, 20.0, 20.0]),
    ("polygamma(5)-", |x| x.polygamma(5), [12.0, 16.0, 20.0, 20.0]),
    ("erfinv", Array::erfinv, USUAL),
    ("erfcx", Array::erfcx, [4.0, 6.0, 8.0, 64.0]),
    ("ndtr", Array::ndtr, [4.0, 16.0, 16.0, 16.0]),
    ("log_ndtr", Array::log_ndtr, [4.0, 512.0, 512.0, 512.0]),
    ("ndtri", Array::ndtri, USUAL),
    ("bessel_i0", Array::bessel_i0, USUAL),
    ("bessel_i1", Array::bessel_i1, USUAL),
    ("bessel_i0e", Array::bessel_i0e, USUAL),
    ("bessel_i1e", Array::bessel_i1e, [4.0, 6.0, 12.0, 16.0]),
    ("bessel_j0", Array::bessel_j0, USUAL),
    ("bessel_j1", Array::bessel_j1, USUAL),
    ("sinc", Array::sinc, USUAL),
    ("xlogy(0.3)", |x| Array::scalar(0.3).xlogy(x), USUAL),
];

/// The error in units of the last place of `size`. Numbers beyond the range of the type count as its
/// largest.
fn ulps(found: f64, expected: f64, size: f64, dtype: DType) -> f64 {
    let (least, most) = match dtype {
        DType::F32 => (f32::MIN_POSITIVE.into(), f32::MAX.into()),
        _ => (f64::MIN_POSITIVE, f64::MAX),
    };
    let unit = epsilon(dtype) * size.clamp(least, most).log2().floor().min(1023.0).exp2();
    let error = (found.clamp(-most, most) - expected.clamp(-most, most)).abs() / unit;
    if error.is_nan() { f64::INFINITY } else { error }
}

fn check(label: &str, dtype: DType) {
    let reference = match std::env::var("DUALCAST_TEST_SPECIAL") {
        Ok(path) => std::fs::read_to_string(path).unwrap(),
        Err(_) => include_str!("reference.txt").into(),
    };
    let mut faults = Vec::new();
    for (name, f, bounds) in ROWS {
        let prefix = format!("{name} {label} ");
        let parse = |row: &str| row.split(' ').map(|word| word.parse().unwrap()).collect();
        let rows: Vec<Vec<f64>> =
            reference.lines().filter_map(|line| line.strip_prefix(&prefix)).map(parse).collect();
        assert!(!rows.is_empty(), "reference.py has no entry for {name}");
        let x = vector(rows.iter().map(|row| row[0]).collect::<Vec<_>>()).cast(dtype);
        for (column, (order, bound)) in ORDERS.into_iter().zip(bounds).enumerate() {
            let found = derivative(order, &f, &x).to_vec::<f64>().unwrap();
            let errors = found.iter().zip(&rows).map(|(&found, row)| {
                let beyond = if dtype == DType::F32 { f32::MAX.into() } else { f64::MAX };
                if order > 1 && found.is_nan() && row[1 + 2 * column].abs() > beyond {
                    return (0.0, row[0]);
                }
                (ulps(found, row[1 + 2 * column], row[2 + 2 * column], dtype), row[0])
            });
            let (error, x) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
            let report = format!("{prefix}order {order}: {error:.1} ulp at {x:e}");
            println!("{report}");
            faults.extend((error > bound).then_some(report));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn single_precision_keeps_the_stated_bounds() {
    check("f32", DType::F32);
}

#[test]
fn double_precision_keeps_the_stated_bounds() {
    check("f64", DType::F64);
}
