//! Sizes at which accumulators, grids, offsets and stacks give out.

use dualcast::*;

use super::assert_relative;
use crate::common::{MODES, array, assert_close, device};

const BACKWARD: [Mode; 3] = [Mode::Mixed, Mode::StoredDuals, Mode::Reverse];

fn stored_ones(shape: &[usize]) -> Result<Array> {
    let ones = Array::ones(shape, DType::F32, &device());
    eval(&ones).map(|()| ones)
}

#[test]
#[ignore = "long"]
fn an_f32_sum_does_not_stall_at_2_to_the_24() -> Result<()> {
    let (a, b) = (stored_ones(&[1 << 25, 2])?, Array::zeros([2], DType::F32, &device()));
    for mode in MODES {
        let (y, slope) = mode.value_and_grad(|b| (&a + b).sum(), &b)?;
        assert_eq!((y.item::<f32>()?, slope.to_vec()?), (2f32.powi(26), vec![2f32.powi(25); 2]));
    }
    Ok(())
}

/// One accumulator would be off by 0.4 % here.
#[test]
fn an_f32_sum_does_not_drift() -> Result<()> {
    let (a, b) = (stored_ones(&[1 << 19, 2])?, Array::zeros([2], DType::F32, &device()));
    let column = f64::from(0.1_f32) * 2f64.powi(19);
    for mode in MODES {
        let (y, slope) = mode.value_and_grad(|b| ((&a + b) * &a * 0.1).sum(), &b)?;
        assert_relative(&y, &[2.0 * column], 1e-5);
        assert_relative(&slope, &[column; 2], 1e-5);
    }
    Ok(())
}

#[test]
fn rows_may_pass_the_grid_limit() -> Result<()> {
    let (x, zeros) = (array(vec![1.0; 140_000], [70_000, 2]), vec![0; 70_000]);
    let indices = Array::new(zeros, [70_000, 1]).to(&device());
    let loss = |x: &Array| x.gather(1, &indices).sum();
    for mode in BACKWARD {
        let (y, slope) = mode.value_and_grad(loss, &x)?;
        assert_eq!(y.item::<f64>()?, 70_000.0);
        assert_close(&slope, [1.0, 0.0].repeat(70_000), 0.0);
    }
    let direction = array([2.0, 5.0].repeat(70_000), [70_000, 2]);
    assert_eq!(jvp(loss, &x, &direction)?.1.item::<f64>()?, 140_000.0);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn offsets_may_pass_32_bits() -> Result<()> {
    let x = Array::ones([(1 << 31) + 8], DType::F32, &Device::cuda(0)?);
    eval(&x)?;
    let last = Array::new([-1], [1]).to(&x.device()?);
    let (by_slice, by_gather) =
        (|x: &Array| 3.0 * x.slice(-1), |x: &Array| 3.0 * x.gather(0, &last).sum());
    for loss in [&by_slice as &dyn Fn(&Array) -> Array, &by_gather] {
        for mode in BACKWARD {
            let (y, slope) = mode.value_and_grad(loss, &x)?;
            assert_eq!(y.item::<f32>()?, 3.0);
            assert_eq!(slope.slice(-2..).to_vec::<f32>()?, [0.0, 3.0]);
            assert_eq!(slope.abs().sum().item::<f32>()?, 3.0);
        }
        assert_eq!(jvp(loss, &x, &x.set_slice(-1, 2.0))?.1.item::<f32>()?, 6.0);
    }
    Ok(())
}

/// (1 + 1/n)ⁿ by n products, on a stack that a recursive walk or drop would overflow.
fn chain(log_steps: i32, expected: f64) {
    let factor = Array::scalar(1.0 + 2f64.powi(-log_steps));
    let power = move |x: &Array| (0..1 << log_steps).fold(x.clone(), |x, _| x * &factor);
    let run = move || {
        let one = array([1.0], []);
        assert_relative(&power(&one), &[expected], 1e-12);
        drop(power(&one));
        // Within a transform, no budget cuts the chain short.
        grad(|x| power(x).shape().map(|_| x.clone()), &one).map(drop).unwrap();
        for mode in MODES {
            let (y, slope) = mode.value_and_grad(&power, &one).unwrap();
            assert_relative(&y, &[expected], 1e-12);
            assert_relative(&slope, &[expected], 1e-12);
        }
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(run).unwrap().join().unwrap();
}

#[test]
fn a_chain_of_8192_steps_fits_a_small_stack() {
    chain(13, (8192.0 * 2f64.powi(-13).ln_1p()).exp());
}

#[test]
#[ignore = "long"]
fn a_chain_of_a_million_steps_fits_a_small_stack() {
    chain(20, 2.7182805322824);
}
