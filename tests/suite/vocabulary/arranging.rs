//! Repeats, grids, differences and reductions of truth values.

use dualcast::*;

use super::{assert_reference, assert_transforms, both, integers, real};
use crate::common::{array, assert_alike, complex, device};

#[test]
fn repeats_moves_and_differences_agree_with_numpy() {
    let x = real(0, [2, 3]);
    assert_reference("tile", &x.tile(2));
    assert_reference("tile with new axes", &x.tile([2, 3, 1]));
    assert_reference("repeat", &x.repeat(0, 3));
    assert_reference("repeat each", &real(0, [2, 5]).repeat(-1, [0, 2, 0, 3, 0]));
    assert_reference("move_axes", &real(0, [2, 3, 1, 2]).move_axes([0, -1], [2, 0]));
    for order in [0, 1, 3, 6] {
        assert_reference(&format!("diff {order}"), &both(0, [5, 2]).diff(0, order));
    }
    for indexing in [MeshIndexing::Ij, MeshIndexing::Xy] {
        let grids = Array::meshgrid(vec![real(0, [2]), real(1, [3]), real(2, [2])], indexing);
        assert_reference(&format!("meshgrid {indexing:?}"), &Array::stack(&grids, 0));
    }
}

#[test]
fn zero_repeats_and_empty_axes_give_empty_arrays() -> Result<()> {
    let x = real(0, [2, 3]);
    for (found, shape) in [
        (x.tile([0, 2]), [0, 6]),
        (x.repeat(1, 0), [2, 0]),
        (x.repeat(0, [0, 0]), [0, 3]),
        (array([], [0, 3]).repeat(0, ()), [0, 3]),
        (array([], [0, 3]).diff(1, 1), [0, 2]),
        (x.diff(0, usize::MAX), [0, 3]),
    ] {
        assert_eq!((found.shape()?, found.to_vec::<f64>()?), (&shape[..], vec![]));
    }
    assert!(array([], [0, 3]).unstack(0)?.is_empty());
    Ok(())
}

#[test]
fn differences_of_a_mask_say_where_it_changes() -> Result<()> {
    assert_eq!(integers([1, 1, 0, 1], [4]).gt(0).diff(0, 1).to_vec::<bool>()?, [false, true, true]);
    Ok(())
}

#[test]
fn arrays_are_taken_apart_broadcast_and_filled_in_their_own_types() -> Result<()> {
    let x = integers([1, 2, 3, 4, 5, 6], [2, 3]);
    let columns = x.unstack(-1)?;
    assert_eq!(columns.len(), 3);
    assert_alike(&columns[1], &integers([2, 5], [2]), 0.0);
    let [same, spread] = Array::broadcast_arrays([x.clone(), array([0.5, 1.5], [2, 1])]);
    assert_alike(&same, &x, 0.0);
    assert_alike(&spread, &array([0.5, 0.5, 0.5, 1.5, 1.5, 1.5], [2, 3]), 0.0);
    let [_, number] = Array::broadcast_arrays([&x, &Array::scalar(2)]);
    assert_alike(&(number * &x), &(&x + &x), 0.0);
    assert_alike(&x.full_like(7.9), &integers([7; 6], [2, 3]), 0.0);
    assert_eq!(x.full_like(1).device()?, device());
    Ok(())
}

#[test]
fn whatever_is_not_zero_is_true() -> Result<()> {
    let parts = [(0.0, 0.0), (0.0, 1.0), (f64::NAN, 0.0), (-0.0, 0.0), (2.0, 0.0), (0.0, 0.0)];
    let x = complex(parts, [2, 3]);
    assert_eq!(x.all_axes(0).to_vec::<bool>()?, [false, true, false]);
    assert_eq!(x.any_axes(0).to_vec::<bool>()?, [false, true, true]);
    assert_alike(&x.count_nonzero_axes(Keep(1)), &integers([2, 1], [2, 1]), 0.0);
    assert_eq!((x.all().item()?, x.any().item()?, x.count_nonzero().item()?), (false, true, 3_i64));
    let none = array([], [0]);
    assert_eq!((none.all().item()?, none.any().item()?), (true, false));
    Ok(())
}

#[test]
fn rearrangements_work_under_every_transform() -> Result<()> {
    let x = both(0, [2, 3]);
    assert_transforms(|x| x.tile([2, 1]).repeat(1, [2, 0, 1]).move_axes(0, 1).diff(1, 2), &x)?;
    let grids = |x: &Array| {
        let [u, v] = Array::meshgrid([x.slice(0), x.slice(1).repeat(0, 2)], MeshIndexing::Xy);
        u * &v + v.full_like(x.sum()) * x.re().gt(0.1).count_nonzero()
    };
    assert_transforms(grids, &x)
}
