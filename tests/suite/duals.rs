//! Dual numbers and the scalar entry points.

mod entry_points;
mod numbers;
mod rules;

/// Passes if `actual` is `expected`, or is within a relative `tolerance` of a finite `expected`.
#[track_caller]
fn assert_near(actual: f64, expected: f64, tolerance: f64, what: &str) {
    let is_near = expected.is_finite() && (actual - expected).abs() <= tolerance * expected.abs();
    assert!(actual == expected || is_near, "{what}: {actual:e} is not {expected:e}");
}
