//! Collectives against one process. These pass in a world of any size: `.ci/ranks` starts several.

mod faults;
mod programs;

use dualcast::ranks::World;
use dualcast::*;

use crate::common::{MODES, assert_alike, assert_close, device, noise, vector};

fn world() -> World {
    World::join().unwrap()
}

/// The whole loss of shares, and its gradient and Hessian-vector product, are those of `whole`.
fn assert_split(
    split: impl Fn(&Array) -> Result<Array> + Sync,
    whole: impl Fn(&Array) -> Result<Array>,
    x: &Array,
) -> Result<()> {
    let direction = noise(9, x.shape()?, x.dtype()?);
    let (loss, slope) = value_and_grad(&whole, x)?;
    let curvature = hvp(&whole, x, &direction)?;
    let share = |all: &Array| Array::from(all.shape().map(|own| all.slice(world().share(own[0]))));
    let all = |x: &Array| Ok((value_and_grad(&split, x)?, hvp(&split, x, &share(&direction))?));
    for ((own, own_slope), own_curvature) in [all(&share(x))?, compile(all).call(&share(x))?] {
        assert_alike(&world().sum(&own)?, &loss, 1e-11);
        assert_alike(&own_slope, &share(&slope), 1e-11);
        assert_alike(&own_curvature, &share(&curvature), 1e-11);
    }
    Ok(())
}

#[test]
fn shares_cover_an_axis_once_and_differ_by_one_at_most() -> Result<()> {
    for len in [0, 1, 7, 12] {
        let own = Array::arange(len, DType::I64, &device()).slice(world().share(len));
        assert!(own.size()?.abs_diff(len / world().size()) <= 1);
        assert_eq!(
            world().all_gather(&own, 0, len)?.to_vec::<i64>()?,
            Vec::from_iter(0..len as i64)
        );
    }
    Ok(())
}

#[test]
fn a_shared_weight_gets_the_whole_slope_once() -> Result<()> {
    let (world, w) = (world(), vector([2.0]));
    let own = vector([1.0, 2.0, 3.0]).slice(world.share(3));
    let (loss, slope) = world.value_and_grad(|w| (w * &own).abs2().sum(), &w)?;
    assert_eq!((loss.item::<f64>()?, slope.item::<f64>()?), (56.0, 56.0));
    Ok(())
}

#[test]
fn the_adjoint_of_a_sum_adds_cotangents_that_differ_between_ranks() -> Result<()> {
    let world = world();
    for mode in MODES {
        // The first rank's loss is s², the last one's 10s, and the others ignore s.
        let loss = |x: &Array| {
            let s = world.sum(&x.sum())?;
            let [first, last] = [0, world.size() - 1].map(|rank| rank == world.rank());
            let terms = [first.then(|| s.abs2()), last.then(|| 10.0 * &s)];
            Ok(terms.into_iter().flatten().fold(s.zeros_like(), |sum, term| sum + term))
        };
        let (own, slope) = mode.value_and_grad(loss, &vector([1.0, 2.0]).slice(world.share(2)))?;
        assert_close(&world.sum(&own)?, [39.0], 0.0);
        assert_close(&world.all_gather(&slope, 0, 2)?, [16.0, 16.0], 0.0);
    }
    Ok(())
}

#[test]
fn every_type_travels_in_one_tree() -> Result<()> {
    let (world, size) = (world(), world().size());
    let types = [DType::F32, DType::F64, DType::C64, DType::C128, DType::I64, DType::Bool];
    let of = |rank: usize| {
        let small =
            types.map(|dtype| (9.0 * noise(rank as u64, [2, 3], DType::F64)).floor().cast(dtype));
        (small, noise(rank as u64, [1 << 18], DType::F64).floor(), Array::scalar(-0.0))
    };
    let (own, last) = (of(world.rank()), of(size - 1).leaves());
    let sent = world.broadcast(&own, size - 1)?.leaves();
    sent.iter().zip(&last).for_each(|(sent, last)| assert_alike(sent, last, 0.0));
    assert!(sent[7].item::<f64>()?.is_sign_negative());
    for (at, sum) in world.sum(&own)?.leaves().iter().enumerate() {
        let terms = Vec::from_iter((0..size).map(|rank| of(rank).leaves().remove(at)));
        assert_alike(sum, &Array::stack(&terms, 0).sum_axes(0), 0.0);
    }
    let shares = of(0).0.map(|leaf| leaf.slice((.., world.share(3))));
    let turned = world.all_to_all(&shares, -1, 3, 0)?;
    turned
        .iter()
        .zip(of(0).0)
        .for_each(|(own, all)| assert_alike(own, &all.slice(world.share(2)), 0.0));
    Ok(())
}

#[test]
fn a_wave_that_is_split_by_halos_matches_the_whole() -> Result<()> {
    let start = noise(1, [11, 6], DType::F64);
    // With little memory, the pullback runs steps again from checkpoints.
    for (wraps, memory) in [(true, 1 << 30), (false, 2 << 10)] {
        let wave = |speed: &Array, start: &Array, pad: &dyn Fn(&Array) -> Result<Array>| {
            let step = |(u, old): &(Array, Array)| {
                let padded = pad(u)?;
                let around = padded.slice(2..) + padded.slice(..-2) + u.roll(1, 1) + u.roll(1, -1);
                Ok((2.0 * u - old + (0.2 + 0.05 * speed.sin()) * (around - 4.0 * u), u.clone()))
            };
            let looped = Loop::default().memory(memory);
            Ok(looped.iterate(14, step, &(start.clone(), start.clone()))?.0.abs2().sum())
        };
        let halos = |u: &Array| match wraps {
            true => world().with_periodic_halos(u, 0, 1),
            false => world().with_halos(u, 0, 1),
        };
        let whole = |u: &Array| match wraps {
            true => Ok(Array::concat(&[u.slice(-1..), u.clone(), u.slice(..1)], 0)),
            false => Ok(u.pad(0, 1, 1, 0.0)),
        };
        let own = start.slice(world().share(11));
        assert_split(
            |x| wave(x, &own, &halos),
            |x| wave(x, &start, &whole),
            &noise(2, [11, 6], DType::F64),
        )?;
    }
    Ok(())
}

#[test]
fn split_transforms_match_the_whole() -> Result<()> {
    let world = world();
    for shape in [&[7, 10][..], &[2, 3], &[5, 7, 9]] {
        let (axes, last) = (Vec::from_iter(0..shape.len()), shape[shape.len() - 1]);
        for (dtype, is_real) in [(DType::F64, true), (DType::C128, false)] {
            let x = noise(1, shape, dtype);
            let spectrum = if is_real { x.rfft(&axes) } else { x.fft(&axes) };
            let filter = noise(2, spectrum.shape()?, DType::C128);
            let own = filter.slice_axis(1, world.share(filter.shape()?[1]));
            let split = |x: &Array| {
                let y = if is_real { world.rfft(x, shape) } else { world.fft(x, shape) }? * &own;
                let back = if is_real { world.irfft(&y, shape) } else { world.ifft(&y, shape) }?;
                Ok(back.abs2().sin().sum() + y.im().cos().sum())
            };
            let whole = |x: &Array| {
                let y = if is_real { x.rfft(&axes) } else { x.fft(&axes) } * &filter;
                let back = if is_real { y.irfft(last, &axes) } else { y.ifft(&axes) };
                Ok(back.abs2().sin().sum() + y.im().cos().sum())
            };
            assert_split(split, whole, &x)?;
        }
    }
    Ok(())
}

#[test]
fn a_jacobian_counts_its_argument_as_shared() -> Result<()> {
    let (world, w) = (world(), vector([2.0, 5.0]));
    let own = vector([1.0, 2.0, 3.0]).slice(world.share(3)).unsqueeze(1);
    let slope = |w: &Array| Ok(world.value_and_grad(|w| (w * &own).abs2().sum(), w)?.1);
    for mode in MODES {
        assert_close(&mode.jacobian(slope, &w)?, [28.0, 0.0, 0.0, 28.0], 0.0);
    }
    Ok(())
}

#[test]
fn a_rank_may_have_no_data_and_a_number_stays_weak() -> Result<()> {
    let (world, w) = (world(), vector([2.0]).cast(DType::F32));
    let loss = |w: &Array| world.share(1).map(|_| w.abs2().sum()).sum::<Array>();
    let (loss, slope) = world.value_and_grad(loss, &w)?;
    assert_close(&(loss + slope), [8.0], 0.0);
    let (count, _) = world.sum(&(Array::scalar(1.0), Array::new([1.0], [1])))?;
    assert_eq!((count * w).dtype()?, DType::F32);
    Ok(())
}

#[test]
fn explicit_fixed_steps_may_communicate() -> Result<()> {
    let (ode, times) = (solve::Ode::default().fixed_step(0.1), vector([0.0, 0.3]));
    let split = |x: &Array| Ok(ode.solve(|_, y| Ok(y * world().sum(&y.sum())?), x, &times)?.sum());
    let whole = |x: &Array| Ok(ode.solve(|_, y| y * y.sum(), x, &times)?.sum());
    assert_split(split, whole, &noise(1, [5], DType::F64))
}

#[test]
#[ignore = "needs mpirun, and 9 GiB for two ranks"]
fn a_message_may_pass_32_bits_of_count() -> Result<()> {
    let (world, len) = (world(), (1_usize << 31) + 5);
    let marks = Array::arange(len, DType::I64, &device()).lt(len - 2).unsqueeze(0);
    let all = world.all_gather(&marks.slice(world.share(1)), 0, 1)?;
    assert_eq!(all.slice((0, len - 3..)).to_vec::<bool>()?, [true, false, false]);
    assert!(all.slice((0, ..len - 2)).all().item::<bool>()?);
    Ok(())
}
