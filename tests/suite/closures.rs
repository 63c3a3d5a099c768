//! `broadcast` and its kin: scalar closures over arrays.

use dualcast::scalar::{Mask, Scalar};
use dualcast::*;

use crate::common::*;

fn cell<S: Scalar>(c: S, g: S) -> S {
    (c.gt(0.0) & g.is_finite()).select(c * g.sin(), g.powi(3) * 0.5 - c.exp())
}

#[test]
fn one_function_serves_numbers_duals_and_a_broadcast() -> Result<()> {
    let (c, g) = ([1.5_f64, -0.5], 0.25_f64);
    let values = [c[0] * g.sin(), 0.5 * g * g * g - c[1].exp()];
    let partials = [[g.sin(), c[0] * g.cos()], [-c[1].exp(), 1.5 * g * g]];
    assert_eq!(c.map(|c| cell(c, g)), values);
    for (c, expected) in c.into_iter().zip(partials) {
        let [c, g] = Dual::variables([c, g]);
        assert_close(&vector(cell(c, g).partials), expected, 1e-15);
    }
    let over_arrays = |(c, g): &(Array, Array)| broadcast([c, g], |[c, g]| cell(c, g));
    let arguments = (vector(c), Array::scalar(g));
    assert_close(&over_arrays(&arguments), values, 1e-15);
    for mode in MODES {
        let (dc, dg) = mode.grad(|x| over_arrays(x).sum(), &arguments)?;
        assert_close(&dc, [partials[0][0], partials[1][0]], 1e-15);
        assert_close(&dg, [partials[0][1] + partials[1][1]], 1e-15);
    }
    Ok(())
}

#[test]
fn a_closure_mixes_real_and_complex_inputs_and_outputs() -> Result<()> {
    let arguments = (array([2.0, 3.0], [2, 1]), complex([(1.0, 2.0), (0.0, -1.0)], [2]));
    let three = |(x, z): &(Array, Array)| {
        broadcast_many([x, z], |[x, z]| [x * z.conj(), z.abs2() + x, x.gt(2.5)])
    };
    let [product, power, mask] = three(&arguments);
    assert_alike(
        &product,
        &complex([(2.0, -4.0), (0.0, 2.0), (3.0, -6.0), (0.0, 3.0)], [2, 2]),
        0.0,
    );
    assert_alike(&power, &array([7.0, 3.0, 8.0, 4.0], [2, 2]), 0.0);
    assert_eq!(mask.to_vec::<bool>()?, [false, false, true, true]);
    for mode in MODES {
        // Σ −x·Im z + |z|² + x
        let loss = |x: &(Array, Array)| {
            let [product, power, _] = three(x);
            product.im().sum() + power.sum()
        };
        let (dx, dz) = mode.grad(loss, &arguments)?;
        assert_alike(&dx, &array([1.0, 1.0], [2, 1]), 0.0);
        assert_alike(&dz, &complex([(4.0, 3.0), (0.0, -9.0)], [2]), 0.0);
    }
    Ok(())
}

#[test]
fn a_closure_may_ignore_repeat_or_return_its_inputs() -> Result<()> {
    let arguments = (vector([1.0, 2.0]), array([5.0, 6.0, 7.0], [3, 1]));
    let odd =
        |(x, y): &(Array, Array)| broadcast_many([x, y, x], |[x, _, w]| [x, x, x * w, 4.0.into()]);
    assert_close(&odd(&arguments)[3], [4.0; 6], 0.0);
    for mode in MODES {
        let loss =
            |x: &(Array, Array)| odd(x).iter().fold(Array::scalar(0), |sum, y| sum + y.sum());
        let (dx, dy) = mode.grad(loss, &arguments)?;
        assert_close(&dx, [12.0, 18.0], 0.0);
        assert_close(&dy, [0.0; 3], 0.0);
    }
    Ok(())
}

#[test]
fn a_closure_may_be_wider_than_one_kernel() -> Result<()> {
    const WIDTH: usize = 70;
    let inputs: Vec<Array> = (0..WIDTH).map(|n| vector([n as f64, 1.0])).collect();
    let loss = |x: &Vec<Array>| {
        let results = broadcast_slice(x, |x| {
            let terms = x.iter().enumerate().map(|(n, &x)| x * x * (n + 1));
            let total = terms.reduce(|a, b| a + b).unwrap();
            x.iter().map(|&x| x + x).chain([total]).collect()
        })?;
        Ok(results.iter().fold(Array::scalar(0), |sum, y| sum + y).sum())
    };
    for mode in [Mode::Mixed, Mode::StoredDuals, Mode::Reverse] {
        for (n, slope) in mode.grad(loss, &inputs)?.iter().enumerate() {
            assert_close(slope, [n, 1].map(|x| (2 * x * (n + 1) + 2) as f64), 0.0);
        }
    }
    Ok(())
}

#[test]
fn a_closure_may_be_longer_than_one_kernel() -> Result<()> {
    fn orbit<S: Scalar>(x: S) -> S {
        (0..300).fold(x, |y, _| y.sin() + x * 0.01)
    }
    let expected = orbit(Dual::new(0.5, [1.0]));
    for mode in MODES {
        let (y, slope) =
            mode.value_and_grad(|x| broadcast([x], |[x]| orbit(x)).sum(), &vector([0.5]))?;
        assert_close(&y, [expected.value], 1e-13);
        assert_close(&slope, expected.partials, 1e-13);
    }
    Ok(())
}

#[test]
fn an_unfused_function_may_share_a_costly_number() -> Result<()> {
    let both = |x: &Array| {
        broadcast_many([x], |[x]| {
            let y = (0..8).fold(x, |y, _| y.sin());
            [y + 1.0, y * 2.0]
        })
    };
    let [sum, product] = compile(both).unfused().call(&array([0.5], []))?;
    let y = (0..8).fold(0.5_f64, |y, _| y.sin());
    assert_close(&sum, [y + 1.0], 1e-15);
    assert_close(&product, [y * 2.0], 1e-15);
    Ok(())
}
