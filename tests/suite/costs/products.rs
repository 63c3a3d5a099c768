//! Matrix products in which members of a batch share a factor.

use dualcast::*;

use crate::common::*;

type Pair = (Array, Array);

/// In each, a factor of 32 by 40 serves several members.
const SHAPES: [(&[usize], &[usize]); 7] = [
    (&[32, 40], &[24, 40, 2]),
    (&[1, 32, 40], &[24, 40, 1]),
    (&[2, 1, 32, 40], &[2, 24, 40, 2]),
    (&[2, 32, 40], &[24, 2, 40, 3]),
    (&[24, 2, 2, 32], &[2, 32, 40]),
    (&[2, 24, 1, 32], &[2, 1, 32, 40]),
    (&[2, 1, 32, 40], &[24, 40, 2]),
];

fn by_sums((a, b): &Pair) -> Array {
    (a.unsqueeze(-1) * b.unsqueeze(-3)).sum_axes(-2)
}

#[test]
fn products_with_a_shared_factor_are_sums_of_terms() -> Result<()> {
    let empty: (&[usize], &[usize]) = (&[2, 1, 32, 40], &[0, 40, 2]);
    for (a, b) in SHAPES.into_iter().chain([empty]) {
        let pair = (noise(1, a, DType::C128), noise(2, b, DType::C128));
        assert_alike(&pair.0.matmul(&pair.1), &by_sums(&pair), 1e-13);
        let expected = grad(|pair| by_sums(pair).abs2().sum(), &pair)?;
        let found = grad(|(a, b)| a.matmul(b).abs2().sum(), &pair)?;
        assert_alike(&found.0, &expected.0, 1e-11);
        assert_alike(&found.1, &expected.1, 1e-11);
    }
    Ok(())
}

#[test]
fn a_shared_factor_and_its_cotangent_are_not_repeated_for_each_member() -> Result<()> {
    let plain = |(a, b): &Pair| Ok(a.matmul(b));
    let mapped = |(a, b): &Pair| vmap(|b| a.matmul(b), b);
    let forms = SHAPES.map(|shapes| (shapes, plain as fn(&Pair) -> Result<Array>));
    for ((a, b), product) in
        forms.into_iter().chain([(SHAPES[0], mapped as _), (SHAPES[3], mapped as _)])
    {
        let pair = (noise(1, a, DType::F32), noise(2, b, DType::F32));
        let data = 4 * (pair.0.size()? + pair.1.size()? + product(&pair)?.size()?);
        for mode in MODES {
            let slope = |pair: &Pair| {
                let loss = |pair: &Pair| Ok(product(pair)?.sin().sum());
                match mode {
                    Mode::Forward => Ok(vec![mode.jvp(loss, pair, pair)?.1]),
                    _ => mode.grad(loss, pair).map(|slopes| slopes.leaves()),
                }
            };
            let plan = plan(slope, &pair)?;
            assert!(plan.bytes() < 4 * data, "{a:?} and {b:?} in {mode:?}:\n{plan}");
        }
    }
    Ok(())
}

#[test]
fn a_small_factor_leaves_wide_members_where_they_lie() -> Result<()> {
    let pair = (noise(1, [32, 40], DType::F32), noise(2, [6, 40, 200], DType::F32));
    let plan = plan(|(a, b): &Pair| a.matmul(b), &pair)?;
    assert!(plan.steps() == 1 && plan.to_string().contains("matmul of 6 ×"), "{plan}");
    Ok(())
}
