//! Reading by arrays of indices, padding, windows and sampling.

use dualcast::DType::F64;
use dualcast::*;

use super::{BOUNDARIES, assert_reference, assert_transforms, both, integers, real};
use crate::common::{MODES, array, assert_alike, assert_close, device, vector};

#[test]
fn several_arrays_of_indices_broadcast_and_replace_their_axes() {
    let indices = [integers([2, -3], [2, 1]), integers([3, -1, 0], [3])];
    assert_reference("two indices", &real(0, [2, 3, 4, 2]).at(-3, indices).get());
    assert_close(&array([1.0, 2.0, 3.0, 4.0], [2, 2]).at(0, [-1, 0]).get(), [3.0], 0.0);
}

#[test]
fn padding_and_lookups_beyond_an_axis_agree_with_numpy() {
    for boundary in BOUNDARIES {
        for (len, before, after) in [(3, 2, 1), (3, 0, 3), (3, 8, 7), (1, 2, 3)] {
            let (name, x) = (format!("pad {boundary:?} {len} {before} {after}"), real(0, [len, 2]));
            assert_reference(&name, &x.pad_with(0, before, after, boundary));
            let indices = Array::arange(before + len + after, DType::I64, &device()) - before;
            assert_reference(&name, &x.at(0, [&indices]).boundary(boundary).get());
            assert_reference(&name, &x.at_along(0, indices.unsqueeze(1)).boundary(boundary).get());
        }
    }
}

#[test]
fn each_index_meets_the_boundary_of_its_own_axis() -> Result<()> {
    let x = integers([1, 2, 3, 4, 5, 6], [2, 3]);
    let indices = [integers([0, 1, i64::MIN, 1], [4]), integers([3, -1, 1, i64::MAX], [4])];
    let read = |boundary| x.at(0, &indices).boundary(boundary).get().to_vec::<i64>();
    assert_eq!(read(Boundary::Fill(-1.0))?, [-1; 4]);
    assert_eq!(read(Boundary::Clamp)?, [3, 4, 2, 6]);
    assert_eq!(read(Boundary::Wrap)?, [1, 6, 2, 5]);
    let beyond = x.at(0, [0, 3]).get().to_vec::<i64>().unwrap_err();
    assert_eq!(beyond.kind(), ErrorKind::Index);
    Ok(())
}

#[test]
fn an_empty_axis_can_be_filled_and_takes_no_updates() -> Result<()> {
    let (x, indices) = (array([], [2, 0]), integers([0, 1, -1], [3]));
    let at = x.at(0, [&indices, &indices]).boundary(Boundary::Fill(7.0));
    assert_close(&at.get(), [7.0; 3], 0.0);
    for updated in [at.set(1.0), at.add(1.0), at.max(1.0)] {
        assert_eq!((updated.shape()?, updated.to_vec::<f64>()?), (&[2, 0][..], vec![]));
    }
    assert_close(&x.pad_with(1, 1, 0, Boundary::Fill(7.0)), [7.0; 2], 0.0);
    Ok(())
}

#[test]
fn windows_agree_with_numpy() {
    for (size, len, step) in [(7, 3, 1), (8, 5, 2), (7, 2, 3), (3, 3, 9), (19, 17, 1)] {
        let windows = real(0, [size, 2]).windows(0, len, step);
        assert_reference(&format!("windows {size} {len} {step}"), &windows);
    }
}

#[test]
fn a_padded_moving_sum_is_one_kernel() -> Result<()> {
    let x = Array::zeros([4096], F64, &device());
    for boundary in BOUNDARIES {
        let planned = plan(|x| x.pad_with(0, 1, 1, boundary).windows(0, 3, 1).sum_axes(-1), &x)?;
        assert_eq!(planned.steps(), 1, "{boundary:?}: {planned}");
    }
    Ok(())
}

#[test]
fn samples_of_a_grid_agree_with_scipy() {
    for boundary in BOUNDARIES {
        for shape in [&[4][..], &[3, 4], &[2, 1, 3]] {
            let points = 1.0 + 6.0 * real(1, [12, shape.len()]).powi(3);
            let values = both(0, shape).sample_linear(points, boundary);
            assert_reference(&format!("sample {boundary:?} {shape:?}"), &values);
        }
    }
}

#[test]
fn the_leading_axes_of_grids_and_points_broadcast() -> Result<()> {
    let (grids, points) = (real(0, [3, 2, 4]), 2.0 * real(1, [2, 1, 5, 2]));
    let values = grids.sample_linear(&points, Boundary::Wrap);
    assert_eq!(values.shape()?, [2, 3, 5]);
    for (i, j, k) in [(0, 2, 1), (1, 0, 4), (1, 1, 0)] {
        let one = grids.slice(j).sample_linear(points.slice((i, 0, k)), Boundary::Wrap);
        assert_alike(&values.slice((i, j, k)), &one, 1e-15);
    }
    Ok(())
}

#[test]
fn a_sample_on_a_node_owes_nothing_to_its_neighbours() -> Result<()> {
    let (inf, nan) = (f64::INFINITY, f64::NAN);
    let points = array([0.0, 2.0, 2.5, inf, -inf, nan], [6, 1]);
    let sample = |boundary| vector([1.0, inf, 4.0]).sample_linear(&points, boundary);
    assert_close(&sample(Boundary::Fill(nan)), [1.0, 4.0, nan, nan, nan, nan], 0.0);
    assert_close(&sample(Boundary::Fill(0.0)), [1.0, 4.0, 2.0, 0.0, 0.0, nan], 0.0);
    assert_close(&sample(Boundary::Clamp), [1.0, 4.0, 4.0, 4.0, 1.0, nan], 0.0);
    assert_close(&sample(Boundary::Wrap), [1.0, 4.0, 2.5, nan, nan, nan], 0.0);

    let nodes = array([0.0, 1.0, 2.0, 3.0], [4, 1]);
    for mode in MODES {
        let total = |at: &Array| vector([1.0, 3.0, 8.0]).sample_linear(at, Boundary::Clamp).sum();
        assert_close(&mode.grad(total, &nodes)?, [2.0, 5.0, 5.0, 0.0], 0.0);
    }
    Ok(())
}

#[test]
fn lookups_work_under_every_transform() -> Result<()> {
    let (x, indices) = (both(0, [2, 3]), [integers([1, 0, 1], [3]), integers([2, 3, 2], [3])]);
    assert_transforms(|x| x.at(0, &indices).boundary(Boundary::Fill(0.5)).get(), &x)?;
    assert_transforms(|x| x.pad_with(1, 2, 1, Boundary::Reflect).windows(1, 3, 2), &x)?;
    assert_transforms(|x| x.pad_with(0, 9, 8, Boundary::Wrap).windows(0, 17, 1), &real(0, [2]))
}

#[test]
fn samples_are_differentiable_in_the_grid_and_the_points() -> Result<()> {
    let sample = |x: &Array| x.sample_linear(1.7 * x.re().transpose(), Boundary::Fill(0.5));
    assert_transforms(sample, &both(1, [2, 3]))
}
