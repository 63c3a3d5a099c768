//! Joining, splitting, padding, reordering and looking up.

use dualcast::DType::{Bool, C128, F32, F64, I64};
use dualcast::*;

use super::{assert_maps, by_lines};
use crate::common::{MODES, array, assert_alike, assert_close, device, elements, noise, vector};

type Line<'a> = &'a [Complex64];
type Arrangement = (fn(&Array) -> Array, fn(Line) -> Vec<Complex64>);

fn indices(values: impl AsRef<[i64]>, shape: impl AsRef<[usize]>) -> Array {
    Array::new(values, shape).to(&device())
}

fn pick<const N: usize>(line: Line, order: [usize; N]) -> Vec<Complex64> {
    order.map(|n| line[n]).into()
}

/// Linear maps of axis 1, of length 5, and what each does to a line.
const ARRANGEMENTS: [Arrangement; 10] = [
    (|x| Array::concat(&[x.clone(), x.slice((.., ..0)), x.clone()], 1), |line| line.repeat(2)),
    (|x| Array::stack(&x.split::<5>(1)[3..], 1).squeeze(2), |line| pick(line, [3, 4])),
    (|x| x.split_lengths(1, [1, 0, 3, 1]).unwrap().remove(2), |line| pick(line, [1, 2, 3])),
    (|x| x.pad(1, 2, 1, 0.0), |line| [&[0.0.into(); 2], line, &[0.0.into()]].concat()),
    (|x| x.flip(1), |line| pick(line, [4, 3, 2, 1, 0])),
    (|x| x.roll(1, 6), |line| pick(line, [4, 0, 1, 2, 3])),
    (|x| x.roll(1, -1), |line| pick(line, [1, 2, 3, 4, 0])),
    (|x| x.fftshift(1), |line| pick(line, [3, 4, 0, 1, 2])),
    (|x| x.ifftshift(1), |line| pick(line, [2, 3, 4, 0, 1])),
    (|x| x.take(1, indices([2, -1, 2, 0], [4])), |line| pick(line, [2, 4, 2, 0])),
];

fn all_arrangements(x: &Array) -> Array {
    Array::concat(&ARRANGEMENTS.map(|(arrange, _)| arrange(x)), 1)
}

#[test]
fn arrangements_match_plain_loops() {
    for dtype in [F32, C128] {
        let x = noise(1, [2, 5, 3], dtype);
        for (arrange, reference) in ARRANGEMENTS {
            assert_eq!(arrange(&x).dtype().unwrap(), dtype);
            assert_close(&arrange(&x), by_lines(&x, 1, reference), 0.0);
        }
    }
}

#[test]
fn each_element_gets_the_slopes_of_all_its_copies() -> Result<()> {
    // With x = 1, …, 5, each element of the result names its source, and 0 stands for padding.
    let x = array([1.0, 2.0, 3.0, 4.0, 5.0], [1, 5]);
    let sources: Vec<_> = ARRANGEMENTS.iter().flat_map(|(_, line)| line(&elements(&x))).collect();
    let weights = noise(2, [sources.len()], F64);
    let mut totals = [0.0; 6];
    sources.iter().zip(elements(&weights)).for_each(|(n, w)| totals[n.re as usize] += w.re);
    let loss = |x: &Array| (all_arrangements(x).powi(3) * &weights).sum();
    let slopes = [1, 2, 3, 4, 5].map(|n| 3.0 * (n * n) as f64 * totals[n]);
    let curvatures = [1, 2, 3, 4, 5].map(|n| 6.0 * n as f64 * totals[n]);
    for mode in MODES {
        assert_close(&mode.grad(loss, &x)?, slopes, 1e-13);
        assert_close(&mode.hvp(loss, &x, &x.ones_like())?, curvatures, 1e-13);
    }
    gradcheck(all_arrangements, &noise(3, [1, 5], C128))
}

#[test]
fn arrangements_map_over_a_batch_and_keep_empty_arrays_empty() -> Result<()> {
    assert_maps(all_arrangements, &noise(4, [2, 3, 5], F64))?;
    let (classes, table) = (indices([0, 2, 1, 1], [2, 2]), noise(5, [3, 2], F64));
    assert_maps(|classes| table.take(0, classes), &classes)?;
    assert_maps(|classes| classes.one_hot(3, F64), &classes)?;
    assert_maps(|value| table.pad(0, 1, 1, value), &Array::new([7.0, 8.0], [2]))?;

    let none = all_arrangements(&array([], [0, 5]));
    assert_eq!((none.shape()?, none.to_vec::<f64>()?), (&[0, 52][..], vec![]));
    assert!(vector([]).roll(0, 3).flip(0).fftshift(0).to_vec::<f64>()?.is_empty());
    assert_close(&vector([]).pad(0, 1, 1, 2.0), [2.0; 2], 0.0);
    assert_alike(&table.take(1, indices([], [0])), &array([], [3, 0]), 0.0);
    assert_alike(&indices([], [0]).one_hot(3, F64), &array([], [0, 3]), 0.0);
    Ok(())
}

#[test]
fn joins_promote_types_and_take_numbers() -> Result<()> {
    let single = vector([1.0]).cast(F32);
    let joined = Array::concat(&[indices([7], [1]), single.clone(), single.cast(Bool)], -1);
    assert_alike(&joined, &vector([7.0, 1.0, 1.0]).cast(F32), 0.0);
    let stacked = Array::stack(&[Array::scalar(0.5), single.sum()], 0);
    assert_alike(&stacked, &vector([0.5, 1.0]).cast(F32), 0.0);
    assert_eq!(stacked.device()?, device());
    assert_eq!(single.cast(Bool).pad(0, 1, 0, false).to_vec::<bool>()?, [false, true]);
    Ok(())
}

#[test]
fn a_padding_value_gets_its_gradient() -> Result<()> {
    for mode in MODES {
        let loss = |(x, value): &(Array, Array)| x.pad(0, 2, 1, value).abs2().sum();
        let (dx, dvalue) = mode.grad(loss, &(vector([1.0, 2.0]), Array::scalar(5.0)))?;
        assert_close(&dx, [2.0, 4.0], 0.0);
        assert_close(&dvalue, [30.0], 0.0);
    }
    Ok(())
}

#[test]
fn several_axes_flip_and_shift_together() {
    let x = array([0.0, 1.0, 2.0, 3.0, 4.0, 5.0], [2, 3]);
    assert_close(&x.flip([-1, 0]), [5.0, 4.0, 3.0, 2.0, 1.0, 0.0], 0.0);
    assert_close(&x.fftshift([0, 1]), [5.0, 3.0, 4.0, 2.0, 0.0, 1.0], 0.0);
    assert_close(&x.ifftshift([0, 1]), [4.0, 5.0, 3.0, 1.0, 2.0, 0.0], 0.0);
    // −2⁶³ is 1 modulo 3.
    assert_close(&x.roll(1, isize::MIN), [2.0, 0.0, 1.0, 5.0, 3.0, 4.0], 0.0);
}

#[test]
fn the_axes_of_indices_replace_the_axis_taken() {
    let x = array([0.0, 1.0, 2.0, 3.0, 4.0, 5.0], [2, 3]);
    let taken = x.take(-1, indices([2, 0], [2, 1]));
    assert_alike(&taken, &array([2.0, 0.0, 5.0, 3.0], [2, 2, 1]), 0.0);
    assert_alike(&x.take(0, 1), &vector([3.0, 4.0, 5.0]), 0.0);
}

#[test]
fn repeated_indices_add_their_slopes() -> Result<()> {
    for mode in MODES {
        let loss = |x: &Array| x.take(0, indices([2, 0, 2, 2], [4])).sum();
        let (value, slope) = mode.value_and_grad(loss, &vector([1.0, 2.0, 4.0]))?;
        assert_close(&value, [13.0], 0.0);
        assert_close(&slope, [1.0, 0.0, 3.0], 0.0);
    }
    Ok(())
}

#[test]
fn one_hot_adds_a_last_axis() {
    let expected = array([0.0, 0.0, 1.0, 1.0, 0.0, 0.0], [2, 1, 3]);
    for dtype in [F32, I64, Bool] {
        assert_alike(&indices([2, 0], [2, 1]).one_hot(3, dtype), &expected.cast(dtype), 0.0);
    }
    assert_alike(&Array::scalar(1).one_hot(2, F64), &vector([0.0, 1.0]), 0.0);
}

#[test]
fn frequencies_count_cycles_for_each_unit_of_spacing() {
    let device = device();
    assert_close(&Array::fftfreq(5, 0.1, F64, &device), [0.0, 2.0, 4.0, -4.0, -2.0], 1e-15);
    assert_close(&Array::fftfreq(4, 2.0, F32, &device), [0.0, 0.125, -0.25, -0.125], 0.0);
    assert_close(&Array::rfftfreq(5, 0.1, F64, &device), [0.0, 2.0, 4.0], 1e-15);
    assert_close(&Array::rfftfreq(4, 2.0, F32, &device), [0.0, 0.125, 0.25], 0.0);
    assert_close(&Array::fftfreq(1, 1.0, F64, &device), [0.0], 0.0);
}
