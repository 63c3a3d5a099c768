//! The example from its arguments to its PNG, on a small map.

use std::path::Path;

use super::*;

fn invert(out: &Path, steps: u64) -> Result<Outcome> {
    let device = std::env::var("DUALCAST_TEST_DEVICE").unwrap_or_else(|_| "cpu".into()).parse()?;
    run(&Options { out: out.into(), device: Some(device), steps, shots: 3, size: 24 })
}

#[test]
fn the_loss_and_the_maps_error_fall() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let out = folder.path().join("out.png");
    let (start, first, last) = (invert(&out, 0)?, invert(&out, 1)?, invert(&out, 15)?);
    assert!(first.loss < start.loss && last.loss < 0.2 * start.loss);
    assert!(last.relative_error < 0.85 * start.relative_error);
    assert_eq!(image::image_dimensions(&out).unwrap(), (245, 120));
    Ok(())
}

#[test]
fn a_pulse_arrives_when_its_speed_says_and_is_then_absorbed() -> Result<()> {
    let (size, device) = (72, Device::cpu());
    let speed = Array::full([size, size], 0.15, DType::F32, &device);
    let source = survey::ring(1, size, &device).slice(0);
    let heard = Survey::new(size, &device).record(&speed, &source)?;
    // The pulse lasts from tick 35 to 105, and the opposite sensor is 53 cells, or 353 ticks, away.
    let opposite = heard.slice((.., 32)).abs();
    let peak = opposite.argmax(0).item::<i64>()?;
    assert!((35..105).contains(&(peak - 353)), "{peak}");
    let echo = (opposite.slice(540..).max() / opposite.max()).item::<f64>()?;
    assert!(echo < 0.2, "{echo}");
    Ok(())
}

#[test]
fn an_unwritable_picture_fails_before_the_descent() -> Result<()> {
    let folder = tempfile::tempdir()?;
    for out in [folder.path().join("absent/out.png"), folder.path().into()] {
        let error = invert(&out, u64::MAX).err().unwrap().to_string();
        let expected = format!("cannot write the picture {}: ", out.display());
        assert!(error.starts_with(&expected), "{error}");
    }
    Ok(())
}

#[test]
fn split_shots_give_the_loss_gradient_and_curvature_of_one_process() -> Result<()> {
    let device = std::env::var("DUALCAST_TEST_DEVICE").unwrap_or_else(|_| "cpu".into()).parse()?;
    let (world, survey, sources) =
        (World::join()?, Survey::new(16, &device), survey::ring(7, 16, &device));
    let truth = maps::phantom(16, &device).cast(DType::F64);
    let whole = misfit(&survey, sources.clone(), &truth)?;
    let own = misfit(&survey, sources.slice(world.share(7)), &truth)?;
    let expected = jvp(|map| value_and_grad(&whole, map), &(0.5 * &truth), &truth.cos())?;
    let found = jvp(|map| world.value_and_grad(&own, map), &(0.5 * &truth), &truth.cos())?;
    for (found, expected) in found.leaves().iter().zip(expected.leaves()) {
        assert!(((found - &expected).norm() / expected.norm()).item::<f64>()? < 1e-12);
    }
    Ok(())
}
