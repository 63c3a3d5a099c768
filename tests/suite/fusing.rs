//! Shifts, joins, lookups, short axes and rows against plain loops, at sizes where they fuse.
//!
//! Each operation sits between elementwise work, and meets every type under every transform. All
//! numbers are small and whole, so that sums are exact in any order.

mod oracle;

use dualcast::*;

use self::oracle::{Linear, Position, assert_same, place, positions, whole, with};
use crate::common::{assert_alike, assert_close, device, elements, noise, noise_values};

/// Long axes beside short ones in each place, below and above the size of a compiled loop.
const SHAPES: [Position; 10] = [
    [19, 2, 3],
    [3, 37, 4],
    [2, 16, 33],
    [41, 17, 9],
    [4099, 1, 3],
    [4, 2500, 2],
    [3, 2, 3001],
    [67, 131, 2],
    [23, 29, 16],
    [3, 701, 7],
];

/// `count` indices below `len`, and an array of them in which some count from the end.
fn indices(count: usize, len: usize) -> (Vec<usize>, Array) {
    let signed: Vec<i64> =
        noise_values(7, count).iter().map(|x| (x * len as f64).floor() as i64).collect();
    let plain = signed.iter().map(|index| index.rem_euclid(len as i64) as usize).collect();
    (plain, Array::new(signed, [count]).to(&device()))
}

/// Each shape, with each axis and its length.
fn axes() -> impl Iterator<Item = (Position, usize, usize)> {
    SHAPES.into_iter().flat_map(|shape| [0, 1, 2].map(|axis| (shape, axis, shape[axis])))
}

#[test]
fn rolls_wrap_around_their_axes() {
    Linear::check_all(axes().map(|(shape, axis, len)| {
        let (next, shift) = ((axis + 1) % 3, len / 3 + 1);
        let terms = positions(shape).flat_map(|p| {
            let back = with(p, axis, (p[axis] + len - 1) % len);
            let diagonal = with(back, next, (p[next] + 1) % shape[next]);
            [(p, with(p, axis, (p[axis] + shift) % len)), (p, diagonal)]
        });
        Linear::new(shape, shape, terms, move |x| {
            x.roll(axis as isize, shift as isize) + x.roll(axis as isize, -1).roll(next as isize, 1)
        })
    }));
}

#[test]
fn a_slice_broadcasts_along_its_axis() {
    Linear::check_all(axes().map(|(shape, axis, _)| {
        let terms = positions(shape).flat_map(|p| [(p, p), (with(p, axis, 0), p)]);
        Linear::new(shape, shape, terms, move |x| x + x.slice_axis(axis as isize, ..1))
    }));
}

#[test]
fn padding_surrounds_the_elements_with_its_value() {
    Linear::check_all(axes().map(|(shape, axis, len)| {
        let next = (axis + 1) % 3;
        let to = with(with(shape, axis, len + 3), next, shape[next] + 1);
        let terms = positions(shape).map(|p| (p, with(p, axis, p[axis] + 2)));
        let padded = move |x: &Array| x.pad(axis as isize, 2, 1, 3).pad(next as isize, 0, 1, 3);
        Linear::new(shape, to, terms, padded).filled_with(3.0)
    }));
}

#[test]
fn a_concatenation_lays_its_pieces_end_to_end() {
    Linear::check_all(axes().map(|(shape, axis, len)| {
        let (along, cut) = (axis as isize, len / 2);
        let sources: Vec<usize> = (cut..len).chain((0..len).rev()).chain([0]).collect();
        let to = with(shape, axis, sources.len());
        let terms = positions(to).map(|p| (with(p, axis, sources[p[axis]]), p));
        Linear::new(shape, to, terms, move |x| {
            let pieces = [x.slice_axis(along, cut..), x.flip(along), x.slice_axis(along, ..1)];
            Array::concat(&pieces, along)
        })
    }));
}

#[test]
fn take_reads_at_its_indices() {
    Linear::check_all(axes().map(|(shape, axis, len)| {
        let ((list, array), to) = (indices(len + 1, len), with(shape, axis, len + 1));
        let terms = positions(to).map(|p| (with(p, axis, list[p[axis]]), p));
        Linear::new(shape, to, terms, move |x| x.take(axis as isize, &array))
    }));
}

/// Sums into bins along each axis. `spread` gives the shape of the indices.
fn check_scatters(spread: fn(Position, usize) -> Position) {
    Linear::check_all(axes().map(|(shape, axis, len)| {
        let (bins, spread, along) = (len / 2 + 1, spread(shape, axis), axis as isize);
        let (list, array) = indices(spread.iter().product(), bins);
        let bin = |p: Position| list[place([0, 1, 2].map(|n| p[n] % spread[n]), spread)];
        let terms = positions(shape).map(|p| (p, with(p, axis, bin(p))));
        Linear::new(shape, with(shape, axis, bins), terms, move |x| {
            x.slice_axis(along, ..bins).zeros_like().scatter_add(along, array.reshape(spread), x)
        })
    }));
}

#[test]
fn scatter_add_adds_whole_slices_at_shared_indices() {
    check_scatters(|shape, axis| with([1; 3], axis, shape[axis]));
}

#[test]
fn scatter_add_adds_each_element_at_its_own_index() {
    check_scatters(|shape, _| shape);
}

#[test]
fn sums_along_short_and_long_axes_add_their_terms() {
    Linear::check_all(axes().map(|(shape, axis, _)| {
        let terms = positions(shape).map(|p| (p, with(p, axis, 0)));
        Linear::new(shape, with(shape, axis, 1), terms, move |x| x.sum_axes(Keep(axis as isize)))
    }));
}

/// The loops take a term for each pair of places in a row, so the rows here are short.
fn short_rows() -> impl Iterator<Item = (Position, usize, usize)> {
    axes().chain([([50, 3, 70], 2, 70)]).filter(|&(_, _, len)| len <= 70)
}

#[test]
fn a_row_can_read_its_own_sum() {
    Linear::check_all(short_rows().map(|(shape, axis, len)| {
        let row = |p| (0..len).map(move |n| (with(p, axis, n), p)).chain([(p, p)]);
        let terms = positions(shape).flat_map(row);
        Linear::new(shape, shape, terms, move |x| x + x.sum_axes(Keep(axis as isize)))
    }));
}

#[test]
fn a_running_sum_adds_all_that_came_before() {
    Linear::check_all(short_rows().map(|(shape, axis, _)| {
        let before = |p: Position| (0..=p[axis]).map(move |n| (with(p, axis, n), p));
        let terms = positions(shape).flat_map(before);
        Linear::new(shape, shape, terms, move |x| x.cumsum(axis as isize))
    }));
}

#[test]
fn masks_move_through_rolls_pads_and_lookups() -> Result<()> {
    for (shape, axis, len) in axes() {
        let ((xs, x), (list, array)) = (whole(1, shape, DType::F32), indices(len, len + 2));
        let moved = x.gt(0).roll(axis as isize, 1).pad(axis as isize, 2, 0, true);
        let expected = positions(shape).map(|p| match list[p[axis]].checked_sub(2) {
            Some(index) => xs[place(with(p, axis, (index + len - 1) % len), shape)].re > 0.0,
            None => true,
        });
        let found = moved.take(axis as isize, array).to_vec::<bool>()?;
        assert!(found.into_iter().eq(expected), "{shape:?} along {axis}");
    }
    Ok(())
}

#[test]
fn a_bad_index_amid_fused_work_is_an_error_at_its_own_line() {
    for (len, bad) in [(50, 50), (50, -51), (20_000, i64::MAX), (20_000, i64::MIN)] {
        let (x, (_, good)) = (whole(1, [len, 1, 3], DType::F32).1, indices(len, len));
        let faulty = good.set_slice(len - 2, bad);
        let ends = |x: &Array| (x.take(0, &faulty), line!());
        let loss = |x: &Array| (x.sin().take(0, &good) - ends(&x.cos()).0).abs2().sum();
        let slope = grad(loss, &x).and_then(|slope| slope.to_vec::<f32>());
        for error in [loss(&x).item::<f32>().unwrap_err(), slope.unwrap_err()] {
            assert_eq!(error.kind(), ErrorKind::Index, "{error}");
            assert_eq!(error.location().unwrap().line(), ends(&x).1, "{error}");
        }
    }
}

/// A card goes through a transposed operand in bands of lines.
#[test]
fn the_first_bad_index_is_named_beside_a_transposed_operand() {
    let (table, turned) = (noise(1, [100], DType::F32), noise(2, [2, 64, 64], DType::F32));
    let at = Array::zeros([2, 64, 64], DType::I64, &device());
    let at = at.set_slice((0, 8, 0), 256).set_slice((1, 0, 0), 255);
    eval(&at).unwrap();
    let error = wait(&(table.take(0, &at) + turned.transpose())).unwrap_err().to_string();
    assert!(error.contains("256"), "{error}");
}

/// A card looks over the indices of so long a run before it starts.
#[test]
fn a_long_run_fails_just_when_an_index_that_it_uses_is_bad() -> Result<()> {
    let (table, (_, good)) = (whole(1, [40, 1, 1 << 14], DType::F32).1, indices(300, 40));
    let rows = compile(|at: &Array| Ok(table.take(0, at.slice(1..))));
    let expected = table.sum_axes([1, 2]).take(0, good.slice(1..));
    for (place, bad) in [(299, 40), (1, -41), (150, i64::MIN), (0, 40)] {
        let found = rows.call(&good.set_slice(place, bad));
        match place {
            0 => assert_alike(&found?.sum_axes([1, 2]), &expected, 0.0),
            _ => assert_eq!(found.and_then(|all| wait(&all)).unwrap_err().kind(), ErrorKind::Index),
        }
        assert_alike(&rows.call(&good)?.sum_axes([1, 2]), &expected, 0.0);
    }
    Ok(())
}

/// A block has a multiprocessor to itself, and takes several of these rows.
#[test]
fn many_long_rows_each_get_their_own_shares() {
    for len in [12_001, 16_384] {
        let x = noise(1, [301, len], DType::F32);
        let expected = x.cast(DType::F64).softmax(-1) * len;
        assert_close(&(x.softmax(-1) * len), elements(&expected), 1e-5);
    }
}

/// A sum, a maximum and a running sum along one axis are read again, and then summed across it.
#[test]
fn results_along_a_row_can_be_read_again() -> Result<()> {
    for (shape, axis, len) in axes() {
        let (xs, x) = whole(3, shape, DType::F64);
        let xs: Vec<f64> = xs.iter().map(|z| z.re).collect();
        let (mut expected, mut across) = (vec![0.0; xs.len()], vec![0.0; len]);
        for start in positions(with(shape, axis, 1)) {
            let row: Vec<usize> = (0..len).map(|n| place(with(start, axis, n), shape)).collect();
            let sum: f64 = row.iter().map(|&n| xs[n]).sum();
            let most = row.iter().map(|&n| xs[n] * sum).fold(f64::MIN, f64::max);
            let mut running = 0.0;
            for (&n, across) in row.iter().zip(&mut across) {
                running += xs[n] * sum - most;
                expected[n] = running * xs[n];
                *across += expected[n];
            }
        }
        let (along, others) = (axis as isize, [(axis + 1) % 3, (axis + 2) % 3]);
        let scaled = &x * x.sum_axes(Keep(along));
        let y = (&scaled - scaled.max_axes(Keep(along))).cumsum(along) * &x;
        let found = [y.sum_axes(others), y.sum(), y];
        eval(&found)?;
        let case = format!("{shape:?} along {axis}");
        assert_same(&found[0], &across, &case);
        assert_same(&found[1], &[across.iter().sum::<f64>()], &case);
        assert_same(&found[2], &expected, &case);
    }
    Ok(())
}

#[test]
fn the_pullback_of_a_running_sum_runs_from_the_end() -> Result<()> {
    for (shape, axis, len) in axes() {
        let ((xs, x), (mut tails, w)) = (whole(1, shape, DType::F32), whole(2, shape, DType::F32));
        for p in
            positions(shape).collect::<Vec<_>>().into_iter().rev().filter(|p| p[axis] + 1 < len)
        {
            let next = tails[place(with(p, axis, p[axis] + 1), shape)];
            tails[place(p, shape)] += next;
        }
        let expected: Vec<_> = xs.iter().zip(tails).map(|(x, tail)| 2.0 * x * tail).collect();
        let slope = grad(|x| ((x * x).cumsum(axis as isize) * &w).sum(), &x)?;
        assert_same(&slope, &expected, &format!("{shape:?} along {axis}"));
    }
    Ok(())
}

#[test]
fn batches_of_small_products_match_loops() -> Result<()> {
    let sides = [[3, 3, 3], [2, 4, 1], [1, 3, 2], [4, 4, 4]];
    for ([m, k, n], [batch, others]) in sides
        .into_iter()
        .flat_map(|sides| [[17, 17], [9001, 9001], [9001, 1]].map(|batches| (sides, batches)))
    {
        let shapes = [[batch, m, k], [others, k, n], [batch, m, n]];
        let [(xs, x), (ys, y), (ws, w)] = [0, 1, 2].map(|n| whole(n as u64, shapes[n], DType::F32));
        let mut expected = [&xs, &ys, &ws].map(|numbers| vec![Complex64::ZERO; numbers.len()]);
        for (target, [member, i, j]) in positions(shapes[2]).enumerate() {
            for inner in 0..k {
                let left = place([member, i, inner], shapes[0]);
                let right = place([member % others, inner, j], shapes[1]);
                expected[0][left] += ys[right] * ws[target];
                expected[1][right] += (xs[left] + 1.0) * ws[target];
                expected[2][target] += (xs[left] + 1.0) * ys[right] * ws[target];
            }
        }
        let weighted = |(x, y): &(Array, Array)| (x + 1.0).matmul(y) * &w;
        let (by_x, by_y) = grad(|both| weighted(both).sum(), &(x.clone(), y.clone()))?;
        for (found, expected) in [by_x, by_y, weighted(&(x, y))].iter().zip(&expected) {
            assert_same(found, expected, &format!("{shapes:?}"));
        }
    }
    Ok(())
}
