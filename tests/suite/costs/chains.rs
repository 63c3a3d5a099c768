//! Random chains of small changes give the same values in place as they do on the host.

use std::sync::LazyLock;

use dualcast::scalar::Dual;
use dualcast::*;

use crate::common::*;

const SIDE: usize = 72;
const STEPS: usize = 60;

#[derive(Clone, Copy)]
enum Change {
    SetRow,
    AddToColumn,
    SetRowAt,
    ScatterRow,
    /// Reads the old version after making the new one.
    SetRowThenRead,
    /// Keeps all of the old version until the end.
    SetRowAndKeep,
    /// Reads through a view and elementwise work.
    SetRowFromColumn,
    /// Passes the array through a user's function, which keeps its argument's memory as its result.
    Lend,
}

/// Changes, each with the line that it writes and the line that it reads.
fn changes(seed: u64) -> Vec<(Change, usize, usize)> {
    use Change::*;
    let common = [SetRow, AddToColumn, SetRowAt, ScatterRow, SetRowThenRead, SetRowFromColumn];
    let kinds = [&common.repeat(4)[..], &[SetRowAndKeep, Lend]].concat();
    let pick = |draw: f64, len: usize| ((draw + 1.0) / 2.0 * len as f64) as usize;
    // Few lines, so that steps often read what others wrote.
    let change = |d: &[f64]| (kinds[pick(d[0], kinds.len())], 9 * pick(d[1], 8), 9 * pick(d[2], 8));
    noise_values(seed, 3 * STEPS).chunks(3).map(change).collect()
}

fn on_arrays(seed: u64, x: &Array) -> Result<Array> {
    static LEND: LazyLock<Custom<Array, Array>> = LazyLock::new(|| {
        let lend = Opaque::new(Array::clone, Array::clone).on_device();
        Custom::new(move |x| lend.call(x)).tangent(|_, seed| seed.clone())
    });
    let (mut table, mut kept) = (x.clone(), x.zeros_like());
    for (change, to, from) in changes(seed) {
        let row = table.slice(from).sin();
        table = match change {
            Change::SetRow => table.set_slice(to, row),
            Change::AddToColumn => table.add_slice((.., to), row),
            Change::SetRowAt => table.set_slice_at(0, to, table.take(0, from).sin()),
            Change::ScatterRow => {
                table.scatter_add(0, Array::full([1, 1], to, DType::I64, &device()), row)
            }
            Change::SetRowThenRead => {
                let next = table.set_slice(to, row);
                kept = kept.add_slice(from, table.slice(to));
                next
            }
            Change::SetRowAndKeep => {
                let next = table.set_slice(to, row);
                kept += table.cos();
                next
            }
            Change::SetRowFromColumn => table.set_slice(to, table.sin().transpose().slice(from)),
            Change::Lend => {
                kept += LEND.call(&table)?;
                table.set_slice(to, row)
            }
        };
    }
    Ok(table + kept)
}

fn on_host(seed: u64, x: &[Dual<f64, 1>]) -> Vec<Dual<f64, 1>> {
    let (mut table, mut kept) = (x.to_vec(), vec![Dual::constant(0.0); x.len()]);
    for (change, to, from) in changes(seed) {
        let old = table.clone();
        for k in 0..SIDE {
            let (own, read) = (to * SIDE + k, old[from * SIDE + k].sin());
            match change {
                Change::AddToColumn => table[k * SIDE + to] += read,
                Change::ScatterRow => table[own] += read,
                Change::SetRowFromColumn => table[own] = old[k * SIDE + from].sin(),
                _ => table[own] = read,
            }
            if let Change::SetRowThenRead = change {
                kept[from * SIDE + k] += old[own];
            }
        }
        match change {
            Change::SetRowAndKeep => kept.iter_mut().zip(old).for_each(|(sum, x)| *sum += x.cos()),
            Change::Lend => kept.iter_mut().zip(old).for_each(|(sum, x)| *sum += x),
            _ => {}
        }
    }
    table.into_iter().zip(kept).map(|(a, b)| a + b).collect()
}

#[test]
fn changes_in_place_leave_every_version_as_it_was() -> Result<()> {
    let [x, direction, weights] = [1, 2, 3].map(|seed| noise(seed, [SIDE, SIDE], DType::F64));
    let pairs = x.to_vec()?.into_iter().zip(direction.to_vec()?);
    let duals: Vec<_> = pairs.map(|(x, slope)| Dual::new(x, [slope])).collect();
    let values = |duals: &[Dual<f64, 1>]| Vec::from_iter(duals.iter().map(|x| x.value));
    for seed in 0..6 {
        let (f, expected) = (|x: &Array| on_arrays(seed, x), on_host(seed, &duals));
        let tangent = array(Vec::from_iter(expected.iter().map(|x| x.partials[0])), [SIDE, SIDE]);
        assert_close(&f(&x)?, values(&expected), 1e-12);
        assert_close(&vmap(f, &x.unsqueeze(0))?, values(&expected), 1e-12);
        assert_close(&iterate(2, f, &x)?, values(&on_host(seed, &expected)), 1e-10);
        assert_alike(&jvp(f, &x, &direction)?.1, &tangent, 1e-12);

        let mode = MODES[seed as usize % 3];
        let both = |x: &Array| {
            let (y, back) = mode.vjp(f, x)?;
            Ok((y, back.call(&weights)?))
        };
        for (y, slope) in [both(&x)?, compile(both).call(&x)?] {
            assert_close(&y, values(&expected), 1e-12);
            assert_close(&(slope * &direction).sum(), [inner(&tangent, &weights)], 1e-11);
        }
        assert_close(&x, values(&duals), 0.0);
    }
    Ok(())
}

#[test]
fn a_bad_index_within_a_chain_is_an_error() {
    let x = noise(1, [SIDE, SIDE], DType::F64);
    let step = |table: Array, i: usize| {
        table.set_slice(i, table.take(0, if i == 20 { SIDE } else { i - 1 }).sin())
    };
    let error = wait(&(1..40).fold(x, step)).unwrap_err();
    assert_eq!((error.kind(), error.operation()), (ErrorKind::Index, Some("take")));
}
