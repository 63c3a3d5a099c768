//! NaN, infinities and repeats in sorts, searches and interpolation, and windows out of range.

use dualcast::*;

use super::{assert_relative, check};
use crate::common::{MODES, vector};

const NAN: f64 = f64::NAN;

#[test]
fn any_nan_sorts_last_and_zeros_tie() -> Result<()> {
    let x = vector([2.0, -NAN, 0.0, -0.0, f64::NEG_INFINITY]);
    assert_eq!(x.argsort(0).to_vec::<i64>()?, [4, 2, 3, 0, 1]);
    assert_eq!(x.pad(0, 0, 3, NAN).argsort(0).to_vec::<i64>()?, [4, 2, 3, 0, 1, 5, 6, 7]);
    Ok(())
}

#[test]
fn nan_at_the_end_of_a_table_does_not_mislead_a_search() -> Result<()> {
    let found = vector([1.0, 3.0, NAN, NAN]).searchsorted(vector([2.0, 5.0, NAN]));
    assert_eq!(found.to_vec::<i64>()?, [1, 2, 2]);
    Ok(())
}

#[test]
fn a_window_out_of_range_is_an_error_in_value_and_slope_alike() {
    let (x, starts) = (vector([1.0, 2.0, 3.0, 4.0]), vector([0.0, 7.0]).cast(DType::I64));
    let batched = |x: &Array| Ok(vmap(|start: &Array| x.slice_at(0, start, 2), &starts)?.sum());
    let start = |at: f64| vector([at]).sum().cast(DType::I64);
    let nested = |x: &Array| Ok(x.slice_at(0, start(1.0), 2).slice_at(0, start(2.0), 1).sum());
    for loss in [&batched as &dyn Fn(&Array) -> Result<Array>, &nested] {
        let kind = |array: Result<Array>| array.and_then(|a| a.to_vec::<f64>()).unwrap_err().kind();
        assert_eq!(kind(loss(&x)), ErrorKind::Index);
        MODES.iter().for_each(|mode| assert_eq!(kind(mode.grad(loss, &x)), ErrorKind::Index));
    }
}

#[test]
fn interp_is_right_beside_inf_at_a_repeated_knot_and_at_nan() {
    let beside = vector([1.0]).interp(vector([0.0, 1.0, 2.0]), vector([5.0, 7.0, f64::INFINITY]));
    assert_relative(&beside, &[7.0], 0.0);
    let (knots, values) = (vector([0.0, 1.0, 1.0, 2.0]), vector([0.0, 2.0, 6.0, 10.0]));
    assert_relative(&vector([1.0, 1.5, NAN]).interp(&knots, &values), &[6.0, 8.0, NAN], 0.0);
    let point = vector([1.5]);
    check(|point| point.interp(&knots, &values), &point, 8.0, &[4.0]);
    check(|knots| point.interp(knots, &values), &knots, 8.0, &[0.0, 0.0, -2.0, -2.0]);
    check(|values| point.interp(&knots, values), &values, 8.0, &[0.0, 0.0, 0.5, 0.5]);
}
