//! Decay, clipping, schedules, batches, and maps over leaves.

use dualcast::optim::*;
use dualcast::*;

use super::assert_reference;
use crate::checks::real;
use crate::common::*;

#[test]
fn decayed_adam_is_pytorchs_adamw_and_spares_what_is_not_trained() -> Result<()> {
    let adamw = Decayed::new(Adam::default(), 0.3)?;
    let mut model = (real(0, [2, 3, 4]), Frozen(vector([5.0])), Array::scalar(7), vector([2.0]));
    let mut state = adamw.init(&model)?;
    assert_eq!(state.leaf_names(), Adam::default().init(&model)?.leaf_names());
    for _ in 0..3 {
        let gradient = grad(|model| model.0.powi(3).sum(), &model)?;
        (model, state) = adamw.matrices_only().update(&model, &gradient, &state, 0.1)?;
    }
    assert_reference("adamw", &model.0);
    assert_eq!(
        (model.1.0.item::<f64>()?, model.2.item::<i64>()?, model.3.item::<f64>()?),
        (5.0, 7, 2.0)
    );
    assert!(Decayed::new(Sgd::default(), -1.0).is_err());
    Ok(())
}

#[test]
fn clipping_scales_all_trained_leaves_alike() -> Result<()> {
    let single = |x: f64| vector([x]).cast(DType::F32);
    let gradient = (single(3e30), complex([(0.0, 4e30)], [1]), Frozen(single(1e38)));
    let ((a, z, Frozen(kept)), norm) = clip_by_norm(&gradient, 10.0)?;
    assert_alike(&a, &single(6.0), 1e-6);
    assert_close(
        &Array::stack(&[z.im().sum(), norm / 1e30, kept.sum() / 1e38], 0),
        [8.0, 5.0, 1.0],
        1e-6,
    );
    assert_alike(&clip_by_norm(&single(0.5), 1.0)?.0, &single(0.5), 0.0);
    assert_close(&clip_by_norm(&vector([1.0, f64::INFINITY]), 1.0)?.0, [f64::NAN; 2], 0.0);
    assert!(clip_by_norm(&gradient, 0.0).is_err());
    Ok(())
}

#[test]
fn a_schedule_rises_and_then_falls_along_a_cosine() {
    let steps = Array::new([0, 1, 2, 4, 8, 99], [6]).to(&device());
    let warm = Schedule::constant(3.0).warm_up(2);
    assert_close(&warm.at(&steps), [1.5, 3.0, 3.0, 3.0, 3.0, 3.0], 1e-15);
    assert_close(&warm.cosine(8, 1.0).at(&steps), [1.5, 3.0, 3.0, 2.5, 1.0, 1.0], 1e-15);
    assert!(warm.cosine(2, 0.0).at(0).shape().is_err());
}

#[test]
fn batches_hold_each_sample_once_in_an_order_that_the_key_fixes() -> Result<()> {
    let numbers = Array::arange(50, DType::I64, &device());
    let data = (numbers.clone(), numbers.unsqueeze(1) * vector([1.0, 2.0]));
    let pass = |seed| batches(&Key::new(seed), &data, 16).map(Vec::from_iter);
    let order = |seed| {
        Ok::<_, Error>(Array::concat(
            &Vec::from_iter(pass(seed)?.into_iter().map(|batch| batch.0)),
            0,
        ))
    };
    assert_eq!(
        Vec::from_iter(pass(0)?.iter().map(|batch| batch.0.size().unwrap())),
        [16, 16, 16, 2]
    );
    pass(0)?
        .iter()
        .for_each(|(x, rows)| assert_close(&rows.slice((.., 1)), elements(&(x * 2)), 0.0));
    assert_alike(&order(0)?.sort(0), &numbers, 0.0);
    assert_alike(&order(0)?, &order(0)?, 0.0);
    assert!(order(0)?.ne(order(1)?).any().item::<bool>()?);
    assert!(batches(&Key::new(0), &(numbers.clone(), numbers.slice(1..)), 4).is_err());
    Ok(())
}

#[test]
fn maps_see_only_trained_leaves_or_each_leafs_name() -> Result<()> {
    #[derive(Tree)]
    struct Model {
        #[tree(rename = "fc.weight")]
        weight: Array,
        #[tree(frozen, rename = "type")]
        kind: Array,
    }
    let model = Model { weight: Array::scalar(1.0), kind: Array::scalar(1.0) };
    assert_eq!(model.leaf_names(), ["fc.weight", "type"]);
    let changed = model.map_trained(|leaf| -leaf).map_named(|name, leaf| leaf * name.len());
    assert_eq!((changed.weight.item::<f64>()?, changed.kind.item::<f64>()?), (-9.0, 4.0));
    Ok(())
}
