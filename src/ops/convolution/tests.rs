//! The primitive and its derivatives against a product of patches. On the CPU it runs as plain loops.

use crate::graph::{Convolution, Precision, Role, Sweep};
use crate::nn::{Sliding, conv};
use crate::*;

/// Lengths, sizes, stride, dilation, padding and groups.
type Case = (&'static [usize], &'static [usize], [usize; 4]);

const CASES: [Case; 4] = [
    (&[9], &[3], [2, 1, 1, 1]),
    (&[6, 7], &[3, 2], [1, 2, 2, 2]),
    (&[8, 5], &[2, 2], [3, 1, 0, 4]),
    (&[4, 3, 5], &[2, 2, 3], [1, 1, 1, 1]),
];

fn agrees_with_patches(device: &Device, dtype: DType) -> Result<()> {
    for (lengths, sizes, [stride, dilation, padding, groups]) in CASES {
        let sliding = Sliding::default().stride(stride).dilation(dilation).padding(padding);
        let (sliding, sweep) = (sliding.groups(groups), Sweep { stride, dilation, padding });
        let by_patches =
            |(x, w): &(Array, Array)| conv(x, &w.with_axis_moved(sizes.len() + 1, 1), &sliding);
        let by_primitive = |both @ (x, w): &(Array, Array)| {
            let (sweeps, precision) = (vec![sweep; sizes.len()].into(), Precision::Full);
            let kind = Convolution { result: Role::Output, sweeps, groups, precision };
            by_patches(both).then(|result| kind.of([x, w], result))
        };
        // Small whole numbers make every sum exact.
        let draw = |seed, shape: &[&[usize]]| {
            Key::new(seed).uniform(shape.concat(), dtype, device).mul_add(3.0, -1.0).floor()
        };
        let xs = draw(0, &[&[3, 2], lengths, &[4]]);
        let ws = draw(1, &[&[3, 8], sizes, &[4 / groups]]);
        let (x, w) = (xs.slice(0), ws.slice(1));

        let everything = |f: &dyn Fn(&(Array, Array)) -> Array| -> Result<Vec<Vec<f64>>> {
            let slopes = |both: &(Array, Array)| grad(|both| f(both).abs2().sum(), both);
            let (one, all) = ((x.clone(), w.clone()), (xs.clone(), ws.clone()));
            let second =
                grad(|both| slopes(both).map(|(a, b)| (a * &x).sum() + (b * &w).sum()), &one)?;
            let shared = [
                vmap(|x| slopes(&(x.clone(), w.clone())), &xs)?,
                vmap(|w| slopes(&(x.clone(), w.clone())), &ws)?,
            ];
            let results = (f(&one), jvp(slopes, &one, &one)?, second, shared, vmap(slopes, &all)?);
            results.leaves().iter().map(|leaf| leaf.cast(DType::F64).to_vec()).collect()
        };
        assert_eq!(everything(&by_primitive)?, everything(&by_patches)?, "{lengths:?}");
    }
    Ok(())
}

#[test]
fn the_rules_agree_with_a_product_of_patches() -> Result<()> {
    agrees_with_patches(&Device::cpu(), DType::F64)
}

#[test]
#[ignore = "needs a GPU and cuDNN"]
fn cudnn_agrees_with_a_product_of_patches() -> Result<()> {
    agrees_with_patches(&Device::cuda(0)?, DType::F32)
}
