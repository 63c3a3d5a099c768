//! Updates at arrays of indices, and sums of segments.

use dualcast::DType::F64;
use dualcast::*;

use super::{assert_transforms, both, integers, real};
use crate::common::{
    MODES, array, assert_alike, assert_close, noise, noise_values, place, positions, vector,
};

type Update = (fn(&At, Array) -> Array, fn(f64, f64) -> f64);

/// Each update, and what it makes of an element and one value.
const UPDATES: [Update; 4] =
    [(At::set, |_, new| new), (At::add, |a, b| a + b), (At::max, f64::max), (At::min, f64::min)];

/// Integers from `-reach` to `reach - 1`.
fn draws(seed: u64, count: usize, reach: f64) -> Vec<i64> {
    noise_values(seed, count).iter().map(|x| (x * reach).floor() as i64).collect()
}

/// Each rule for indices, with the reach of those that it takes, and where it puts one.
type Rule = (Option<Boundary>, f64, fn(i64, i64) -> Option<i64>);
const RULES: [Rule; 3] = [
    (None, 3.0, |index, len| Some(index.rem_euclid(len))),
    (Some(Boundary::Clamp), 6.0, |index, len| Some(index.clamp(0, len - 1))),
    (Some(Boundary::Fill(0.0)), 5.0, |index, len| (0..len).contains(&index).then_some(index)),
];

#[test]
fn updates_by_two_arrays_of_indices_equal_a_plain_loop() -> Result<()> {
    let (shape, given) = ([2, 3, 4, 2], [2, 6, 7, 1]);
    let (x, values) = (noise(1, shape, F64), noise(2, given, F64));
    let (before, news) = (x.to_vec::<f64>()?, values.to_vec::<f64>()?);
    for (boundary, reach, put) in RULES {
        let (rows, columns) = (draws(3, 6, reach), draws(4, 7, reach));
        let at = x.at(1, [integers(&rows, [6, 1]), integers(&columns, [7])]);
        let at = boundary.into_iter().fold(at, At::boundary);
        for (update, combine) in UPDATES {
            let mut expected = before.clone();
            for p in positions(&[2, 6, 7, 2]) {
                if let (Some(i), Some(j)) = (put(rows[p[1]], 3), put(columns[p[2]], 4)) {
                    let element = &mut expected[place(&[p[0], i as _, j as _, p[3]], &shape)];
                    *element = combine(*element, news[place(&p, &given)]);
                }
            }
            assert_ne!(expected, before);
            assert_alike(&update(&at, values.clone()), &array(expected, shape), 1e-14);
        }
    }
    Ok(())
}

#[test]
fn updates_along_an_axis_equal_a_plain_loop() -> Result<()> {
    let (shape, x) = ([2, 3, 2], noise(1, [2, 3, 2], F64));
    for ((boundary, reach, put), count) in RULES.into_iter().flat_map(|r| [(r, 0), (r, 1), (r, 5)])
    {
        let (indices, values) = (draws(3, 2 * count, reach), noise(2, [2, count, 2], F64));
        let at = x.at_along(1, integers(&indices, [2, count, 1]));
        let at = boundary.into_iter().fold(at, At::boundary);
        for (update, combine) in UPDATES {
            let mut expected = x.to_vec::<f64>()?;
            for (p, new) in positions(&[2, count, 2]).iter().zip(values.to_vec()?) {
                if let Some(j) = put(indices[p[0] * count + p[1]], 3) {
                    let element = &mut expected[place(&[p[0], j as _, p[2]], &shape)];
                    *element = combine(*element, new);
                }
            }
            assert_alike(&update(&at, values.clone()), &array(expected, shape), 1e-14);
        }
    }
    Ok(())
}

#[test]
fn overwritten_values_get_no_slope() -> Result<()> {
    let weights = vector([1.0, 10.0, 100.0]);
    let loss = |[x, u]: &[Array; 2]| (x.at(0, [integers([1, 1], [2])]).set(u) * &weights).sum();
    for mode in MODES {
        let inputs = [vector([1.0, 2.0, 3.0]), vector([7.0, 9.0])];
        let (value, [x, u]) = mode.value_and_grad(loss, &inputs)?;
        assert_close(&value, [391.0], 0.0);
        assert_close(&x, [1.0, 0.0, 100.0], 0.0);
        assert_close(&u, [0.0, 10.0], 0.0);
    }
    Ok(())
}

#[test]
fn tied_extremes_share_the_slope() -> Result<()> {
    let indices = integers([0, 0, 0, 1, 1], [5]);
    let inputs = [vector([5.0, f64::NEG_INFINITY, 1.0]), vector([5.0, 4.0, 5.0, 2.0, 2.0])];
    for mode in MODES {
        let largest = |[x, u]: &[Array; 2]| x.at(0, [&indices]).max(u).sum();
        let smallest = |[x, u]: &[Array; 2]| -(-x).at(0, [&indices]).min(-u).sum();
        for (value, [x, u]) in
            [mode.value_and_grad(largest, &inputs)?, mode.value_and_grad(smallest, &inputs)?]
        {
            assert_close(&value, [8.0], 0.0);
            assert_close(&x, [1.0 / 3.0, 0.0, 1.0], 1e-15);
            assert_close(&u, [1.0 / 3.0, 0.0, 1.0 / 3.0, 0.5, 0.5], 1e-15);
        }
    }
    Ok(())
}

#[test]
fn extremes_keep_nan_and_the_ends_of_each_type() -> Result<()> {
    let (indices, inf, nan) = (integers([0, 0, 1, 2, 2], [5]), f64::INFINITY, f64::NAN);
    let (at, values) =
        (vector([0.0, nan, 0.0]).at(0, [&indices]), vector([nan, 1.0, 1.0, inf, -inf]));
    assert_close(&at.max(&values), [nan, nan, inf], 0.0);
    assert_close(&at.min(&values), [nan, nan, -inf], 0.0);
    assert_close(&at.set(&values), [1.0, 1.0, -inf], 0.0);

    let (x, values) = (integers([0; 3], [3]), integers([i64::MIN, 1, 2, i64::MAX, -1], [5]));
    assert_eq!(x.at(0, [&indices]).min(&values).to_vec::<i64>()?, [i64::MIN, 0, -1]);
    assert_eq!(x.at(0, [&indices]).max(&values).to_vec::<i64>()?, [1, 2, i64::MAX]);
    let masks = x.eq(0).at(0, [&indices]);
    assert_eq!(masks.min(values.gt(0)).to_vec::<bool>()?, [false, true, false]);
    assert_eq!(masks.set(values.gt(0)).to_vec::<bool>()?, [true, true, false]);
    Ok(())
}

#[test]
fn each_member_of_a_batch_may_have_its_own_indices() -> Result<()> {
    let (x, values) = (vector([1.0, 2.0, 3.0]), vector([9.0, 7.0]));
    let indices = integers([0, 0, 2, -2], [2, 2]);
    let set = vmap(|i: &Array| x.at(0, [i]).set(&values), &indices)?;
    assert_close(&set, [7.0, 2.0, 3.0, 1.0, 7.0, 9.0], 0.0);
    let raised = vmap(|i: &Array| x.at(0, [i]).max(&values), &indices)?;
    assert_close(&raised, [9.0, 2.0, 3.0, 1.0, 7.0, 9.0], 0.0);
    Ok(())
}

#[test]
fn segments_are_summed_along_any_axis_with_shared_ids_or_their_own() {
    let x = array([1.0, 2.0, 4.0, 8.0, 16.0, 32.0], [2, 3]);
    let shared = x.segment_sum(1, integers([2, 0, 2], [3]), 3);
    assert_alike(&shared, &array([2.0, 0.0, 5.0, 16.0, 0.0, 40.0], [2, 3]), 0.0);
    let own = x.segment_sum(-1, integers([0, 0, 0, 1, 0, 1], [2, 3]), 2);
    assert_alike(&own, &array([7.0, 0.0, 16.0, 40.0], [2, 2]), 0.0);
    let counts = x.gt(3.0).segment_sum(0, integers([0, 0], [2]), 1);
    assert_alike(&counts, &integers([1, 1, 2], [1, 3]), 0.0);
    assert_alike(&vector([]).segment_sum(0, integers([], [0]), 2), &vector([0.0; 2]), 0.0);
}

#[test]
fn updates_work_under_every_transform() -> Result<()> {
    let (x, indices) = (both(1, [2, 3]), integers([2, 0, 2], [3]));
    assert_transforms(|x| x.at(1, [&indices]).set(x.sin()), &x)?;
    assert_transforms(|x| x.at(1, [&indices]).add(x.segment_sum(1, &indices, 3).sin()), &x)?;
    assert_transforms(|x| x.at(1, [&indices]).max(x.sin()), &real(1, [2, 3]))
}
