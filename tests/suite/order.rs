//! Sorting, searching, selecting and random choices, against the standard library and plain loops.

use dualcast::ErrorKind::{Argument, Shape, Tracing, Type};
use dualcast::*;

use crate::checks::{assert_transforms, fails};
use crate::common::*;

/// Numbers with many ties, among them both zeros, both infinities and NaN.
fn tied(len: usize) -> Vec<f64> {
    let odd = [f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0];
    let pick = |x: f64| (x * 40.0).round();
    noise_values(1, len)
        .into_iter()
        .map(pick)
        .map(|x| *odd.get(x.abs() as usize).unwrap_or(&x))
        .collect()
}

fn stable_order(line: &[f64]) -> Vec<i64> {
    let mut order: Vec<usize> = (0..line.len()).collect();
    let nan_last = |a: f64, b: f64| a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()));
    order.sort_by(|&a, &b| nan_last(line[a], line[b]));
    order.into_iter().map(|at| at as i64).collect()
}

#[test]
fn a_sort_is_stable_at_every_length_and_along_any_axis() -> Result<()> {
    for len in [0, 1, 2, 5, 6, 7, 100, 2049, 70_001] {
        let numbers = tied(3 * len);
        let expected: Vec<i64> = numbers.chunks(len.max(1)).flat_map(stable_order).collect();
        for dtype in [DType::F32, DType::F64] {
            let x = array(&numbers, [3, len]).cast(dtype);
            assert_eq!(x.argsort(1).to_vec::<i64>()?, expected);
            assert_eq!(x.transpose().argsort(0).transpose().to_vec::<i64>()?, expected);
        }
        let mut integers = vector(&numbers).cast(DType::I64).to_vec::<i64>()?;
        let sorted = Array::new(&integers, [3 * len]).to(&device()).sort(0);
        integers.sort();
        assert_eq!(sorted.to_vec::<i64>()?, integers);
    }
    Ok(())
}

#[test]
fn a_search_counts_the_elements_before_each_query() -> Result<()> {
    for len in [0, 1, 2, 7, 64, 100] {
        let (table, queries) = (vector(tied(len)).sort(0), tied(200));
        let entries = table.to_vec::<f64>()?;
        let counts = |is_before: fn(f64, f64) -> bool| {
            let count = |&q: &f64| entries.iter().filter(|&&x| is_before(x, q)).count() as i64;
            Vec::from_iter(queries.iter().map(count))
        };
        let left = counts(|x, q| x < q || q.is_nan() && !x.is_nan());
        assert_eq!(table.searchsorted(vector(&queries)).to_vec::<i64>()?, left);
        let tables = Array::stack(&[table.clone(), table.clone()], 0);
        assert_eq!(tables.searchsorted(vector(&queries)).to_vec::<i64>()?, left.repeat(2));
        let right = counts(|x, q| x <= q || q.is_nan());
        assert_eq!(table.searchsorted_right(vector(&queries)).to_vec::<i64>()?, right);
    }
    Ok(())
}

#[test]
fn running_extremes_equal_a_plain_loop() {
    for len in [0, 1, 2, 33, 1000] {
        let numbers = noise_values(2, len);
        let running = |f: fn(f64, f64) -> f64| {
            Vec::from_iter((0..len).map(|at| numbers[..=at].iter().copied().reduce(f).unwrap()))
        };
        assert_close(&vector(&numbers).cummax(0), running(f64::max), 0.0);
        assert_close(&vector(&numbers).cummin(0), running(f64::min), 0.0);
    }
    assert_close(&vector([1.0, f64::NAN, 2.0]).cummax(0), [1.0, f64::NAN, f64::NAN], 0.0);
}

#[test]
fn quantiles_are_linear_between_sorted_elements() {
    let (nan, inf) = (f64::NAN, f64::INFINITY);
    let x = array([4.0, 1.0, 2.0, 8.0, 3.0, nan, 0.0, 1.0, inf, 1.0, 2.0, inf], [3, 4]);
    assert_close(&x.median(1), [3.0, nan, inf], 0.0);
    let expected = [1.0, 1.75, 8.0, nan, nan, nan, nan, nan, 1.0, 1.75, inf, nan];
    assert_close(&x.quantile(1, vector([0.0, 0.25, 1.0, 1.5])), expected, 0.0);
    assert_close(&vector([5.0]).quantile(0, 0.3), [5.0], 0.0);
}

#[test]
fn slopes_follow_their_elements_under_every_transform() -> Result<()> {
    for len in [4, 9] {
        let x = noise(1, [2, len], DType::F64);
        assert_transforms(|x| x.sort(1) * x, &x)?;
        assert_transforms(|x| x.top_k(1, 2).0, &x)?;
        assert_transforms(|x| x.cummax(1) * x.cummin(0), &x)?;
        assert_transforms(|x| x.quantile(1, x.slice((0, ..2)).sigmoid()) + x.median(0).sum(), &x)?;
        assert_transforms(|x| x.cos().interp((2.0 * x).sort(1), x.exp()), &x)?;
    }
    Ok(())
}

#[test]
fn selections_have_the_length_of_their_mask() -> Result<()> {
    let x = array([1.0, -2.0, 0.0, 3.0, -2.0, 1.0], [3, 2]);
    assert_eq!(x.gt(0.0).nonzero().to_vec::<i64>()?, [0, 0, 1, 1, 2, 1]);
    assert_eq!(x.gt(9.0).nonzero().shape()?, [0, 2]);
    assert_alike(&x.filter(x.slice((.., 1)).gt(0.0)), &x.slice(1..), 0.0);
    let slope = grad(|x| x.filter(x.lt(0.0)).abs2().sum(), &x)?;
    assert_close(&slope, [0.0, -4.0, 0.0, 0.0, -4.0, 0.0], 0.0);
    let Unique { values, positions, counts, inverse, .. } = x.unique();
    assert_close(&values, [-2.0, 0.0, 1.0, 3.0], 0.0);
    assert_eq!(positions.to_vec::<i64>()?, [1, 2, 0, 3]);
    assert_eq!(counts.to_vec::<i64>()?, [2, 1, 2, 1]);
    assert_alike(&values.take(0, inverse), &x, 0.0);
    assert_eq!(x.slice(..0).unique().counts.shape()?, [0]);
    let traced = compile(|x: &Array| x.filter(x.gt(0.0))).call(&x).unwrap_err();
    assert!(traced.kind() == Tracing && traced.message().contains("use select"), "{traced}");
    Ok(())
}

/// The bounds are five standard errors.
#[test]
fn random_orders_and_choices_have_their_probabilities() -> Result<()> {
    const DRAWS: usize = 20_000;
    let assert_shares = |draws: Array, expected: [f64; 4]| {
        let error = 2.5 / (DRAWS as f64).sqrt();
        assert_close(&draws.one_hot(4, DType::F64).mean_axes(0), expected, error);
    };
    let (key, weights) = (Key::new(1), vector([1.0, 0.0, 2.0, 5.0]));
    assert_shares(key.choice(&weights, DRAWS), [0.125, 0.0, 0.25, 0.625]);
    let pairs = key.choice_distinct(&weights.broadcast_to([DRAWS, 4]), 2);
    assert_shares(pairs.slice((.., 0)), [0.125, 0.0, 0.25, 0.625]);
    let second = |w: f64, others: [f64; 2]| others.iter().map(|o| o / 8.0 * w / (8.0 - o)).sum();
    let shares = [second(1.0, [2.0, 5.0]), 0.0, second(2.0, [1.0, 5.0]), second(5.0, [1.0, 2.0])];
    assert_shares(pairs.slice((.., 1)), shares);

    let order = key.permutation(4 * DRAWS, &device());
    assert!(order.sort(0).to_vec::<i64>()?.into_iter().eq(0..4 * DRAWS as i64));
    assert_shares(order.slice(..DRAWS).floor_divide(DRAWS), [0.25; 4]);
    assert_eq!(key.choice(&vector([1.0, -1.0]), 1).to_vec::<i64>()?, [2]);
    assert_eq!(key.choice_distinct(&weights, 4).slice(3).item::<i64>()?, 4);
    Ok(())
}

#[test]
fn bad_arguments_are_named() {
    let x = noise(1, [2, 3], DType::F64);
    fails(x.cast(DType::C128).sort(0), Type, "sort: have no order");
    fails(x.top_k(1, 4).0, Argument, "top_k: cannot take 4 of the 3");
    fails(x.slice(..0).median(0), Shape, "median: along an empty axis");
    fails(x.searchsorted(x.transpose()), Shape, "searchsorted: do not broadcast");
    fails(x.interp(&x, x.transpose()), Shape, "interp: need a value each");
    fails(x.filter(&x), Type, "filter: must be Bool");
    fails(x.filter(x.slice(0).gt(0.0)), Shape, "filter: does not match the first axes");
    fails(Key::new(0).choice(&x.slice((.., ..0)), 1), Shape, "choice: nothing to choose");
}
