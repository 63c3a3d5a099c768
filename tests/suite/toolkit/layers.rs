//! The layers and the losses.

use std::f64::consts::LN_2;

use dualcast::nn::*;
use dualcast::*;

use super::assert_refused;
use crate::common::{MODES, alone, array, assert_alike, assert_close, device, noise, vector};
use crate::motivating::reference::{assert_as_in_pytorch, seeded};

fn classes(classes: impl AsRef<[i64]>, shape: impl AsRef<[usize]>) -> Array {
    Array::new(classes, shape).to(&device())
}

fn lstm() -> Lstm {
    Lstm::new(&Key::new(0), 3, 4, DType::F64, &device())
}

#[test]
fn an_embedded_sequence_through_an_lstm_has_pytorchs_gradient() -> Result<()> {
    let model = seeded(70, &(Embedding::new(&Key::new(0), 6, 3, DType::F64, &device()), lstm()));
    let (tokens, targets) = (classes([0, 5, 2, 2, 5, 1], [3, 2]), noise(79, [3, 2, 4], DType::F64));
    let loss = |(embedding, lstm): &(Embedding, Lstm)| {
        let (outputs, state) = lstm.apply(&embedding.apply(&tokens), &lstm.zero_state([2]));
        mean_squared_error(&outputs, &targets) + state.cell.sum()
    };
    for mode in MODES {
        assert_as_in_pytorch("sequence", &mode.value_and_grad(loss, &model)?, 1e-12);
    }
    Ok(())
}

/// What `Lstm::apply` must match: one `Lstm::step` for each time.
fn stepped(lstm: &Lstm, sequence: &Array, state: &LstmState) -> (Array, LstmState) {
    let (mut outputs, mut state) = (Vec::new(), state.clone());
    for time in 0..sequence.shape().unwrap()[0] {
        state = lstm.step(&sequence.slice(time), &state);
        outputs.push(state.hidden.clone());
    }
    (Array::stack(&outputs, 0), state)
}

fn assert_same_leaves<T: Tree>(found: &T, expected: &T, tolerance: f64) {
    for (found, expected) in found.leaves().iter().zip(&expected.leaves()) {
        assert_alike(found, expected, tolerance);
    }
}

#[test]
fn an_lstm_takes_any_state_that_a_step_broadcasts_or_promotes() -> Result<()> {
    use DType::{F32, F64};
    let state = |hidden: &[usize], cell: &[usize], [first, second]: [DType; 2]| LstmState {
        hidden: noise(2, hidden, first),
        cell: noise(3, cell, second),
    };
    let cases: [(DType, &[usize], LstmState); 10] = [
        (F64, &[5, 2, 3], state(&[4], &[4], [F64; 2])),
        (F64, &[5, 2, 3], state(&[1, 4], &[2, 1], [F64; 2])),
        (F64, &[1, 2, 3], state(&[2, 4], &[], [F64; 2])),
        (F64, &[5, 3], state(&[4], &[2, 4], [F64; 2])),
        (F64, &[5, 2, 3], state(&[3, 1, 4], &[4], [F64; 2])),
        (F64, &[5, 0, 3], state(&[4], &[4], [F64; 2])),
        (F64, &[5, 2, 3], state(&[2, 4], &[2, 4], [F32; 2])),
        (F32, &[5, 2, 3], state(&[4], &[2, 4], [F32, F64])),
        (F32, &[5, 2, 3], state(&[2, 4], &[4], [F64, F32])),
        (F32, &[5, 2, 3], LstmState { hidden: noise(2, [4], F32), cell: Array::scalar(0.5) }),
    ];
    for (dtype, shape, state) in cases {
        let tolerance = if dtype == F64 && state.cell.dtype()? == F64 { 1e-12 } else { 1e-5 };
        let given =
            (Lstm::new(&Key::new(0), 3, 4, dtype, &device()), noise(1, shape, dtype), state);
        let [found, expected] = [Lstm::apply, stepped].map(|apply| {
            let loss = |(lstm, sequence, state): &(Lstm, Array, LstmState)| {
                let (outputs, last) = apply(lstm, sequence, state);
                outputs.abs2().sum() + last.cell.sum() + last.hidden.sin().sum()
            };
            grad(loss, &given).map(|slopes| (apply(&given.0, &given.1, &given.2), slopes))
        });
        assert_same_leaves(&found?, &expected?, tolerance);
    }
    Ok(())
}

#[test]
fn an_lstm_maps_over_sequences_that_share_a_state() -> Result<()> {
    let (lstm, sequences) = (lstm(), noise(1, [2, 5, 3], DType::F64));
    let state = lstm.zero_state([]);
    let found = vmap(|sequence| lstm.apply(sequence, &state), &sequences)?;
    let (outputs, last) = stepped(&lstm, &sequences.swap_axes(0, 1), &state);
    assert_same_leaves(&found, &(outputs.swap_axes(0, 1), last), 1e-12);
    Ok(())
}

#[test]
fn an_lstms_plan_does_not_grow_with_the_sequence() -> Result<()> {
    let steps = |times: usize| {
        let sequence = noise(1, [times, 2, 3], DType::F64);
        let loss = |lstm: &Lstm| lstm.apply(&sequence, &lstm.zero_state([2])).0.sum();
        plan(|lstm| grad(loss, lstm), &lstm()).map(|plan| plan.steps())
    };
    assert_eq!(steps(100)?, steps(200)?);
    Ok(())
}

#[test]
fn every_result_of_an_lstm_carries_its_error() {
    let (lstm, sequence) = (lstm(), noise(1, [5, 2, 3], DType::F64));
    let (state, wrong) = (lstm.zero_state([2]), lstm.zero_state([3]));
    let embedding = Embedding::new(&Key::new(0), 6, 3, DType::F64, &device());
    let narrow = LstmState { hidden: vector([0.0]), ..state.clone() };
    for (sequence, state, kind, operation) in [
        (sequence.slice((.., .., ..2)), &state, ErrorKind::Shape, "Lstm::apply"),
        (sequence.clone(), &narrow, ErrorKind::Shape, "Lstm::apply"),
        (sequence.clone(), &wrong, ErrorKind::Shape, "Lstm::apply"),
        (sequence.reshape([7]), &state, ErrorKind::Shape, "reshape"),
        (embedding.apply(&classes([0, 6], [1, 2])), &state, ErrorKind::Index, "Embedding::apply"),
    ] {
        for result in lstm.apply(&sequence, state).leaves() {
            let error = result.to_vec::<f64>().unwrap_err();
            assert_eq!((error.kind(), error.operation()), (kind, Some(operation)), "{error}");
            assert_eq!(error.location().unwrap().file(), file!(), "{error}");
        }
    }
}

#[test]
fn new_layers_start_as_documented() -> Result<()> {
    let weight = Dense::new(&Key::new(1), 100, 50, DType::F32, &device()).weight;
    // Of 5,000 uniform draws, some lie within 1% of each bound, and the mean within 4σ of 0.
    assert_close(&Array::stack(&[weight.min(), weight.max()], 0), [-0.199, 0.199], 1e-3);
    assert_close(&weight.mean(), [0.0], 4.0 * 0.2 / (3.0 * 5000.0_f64).sqrt());
    assert_eq!(weight.dtype()?, DType::F32);
    assert_close(&lstm().bias, [[0.0; 4], [1.0; 4], [0.0; 4], [0.0; 4]].concat(), 0.0);
    Ok(())
}

#[test]
fn state_carried_from_gradient_to_gradient_drops_its_history() {
    alone(|| {
        let (lstm, sequence) = (lstm(), noise(1, [3, 8, 3], DType::F64));
        let (mut state, mut live) = (lstm.zero_state([8]), Vec::new());
        for _ in 0..100 {
            let loss = |lstm: &Lstm| {
                let (outputs, state) = lstm.apply(&sequence, &state);
                (outputs.abs2().sum(), state)
            };
            ((_, state), _) = value_and_grad_with_aux(loss, &lstm).unwrap();
            wait(&state).unwrap();
            live.push(device().counters().live_bytes);
        }
        assert!(live[5] > 0 && live[5..].iter().all(|&bytes| bytes <= live[5]), "{live:?}");
    });
}

#[test]
fn dropout_keeps_its_share_and_the_gradient_has_the_same_mask() -> Result<()> {
    let (x, key) = (Array::full([4000], 3.0, DType::F32, &device()), Key::new(2));
    let (y, back) = vjp(|x| dropout(x, 0.75, &key), &x)?;
    let (y, slopes) = (y.to_vec::<f32>()?, back.call(&x.ones_like())?.to_vec::<f32>()?);
    assert!(y.iter().zip(&slopes).all(|pair| matches!(pair, (0.0, 0.0) | (12.0, 4.0))));
    // The count is binomial, with a mean of 1,000 and σ = 27.
    assert!(y.iter().filter(|&&y| y > 0.0).count().abs_diff(1000) < 110);

    for (probability, slope) in [(0.0, 1.0), (1.0, 0.0)] {
        let (sum, slopes) = value_and_grad(|x| dropout(x, probability, &key).sum(), &x)?;
        assert_close(&sum, [12000.0 * slope], 0.0);
        assert_close(&slopes, [slope; 4000], 0.0);
    }
    Ok(())
}

#[test]
fn a_class_target_ignores_the_other_classes_probabilities_and_weights() -> Result<()> {
    let (probabilities, weight) = (vector([0.5, -1e-17, 0.5]), vector([1.0, 1.0, f64::INFINITY]));
    for mode in MODES {
        let loss = |p: &Array| cross_entropy(p, &classes([0], []), &weight);
        let (loss, slopes) = mode.value_and_grad(loss, &probabilities)?;
        assert_close(&loss, [LN_2], 1e-14);
        assert_close(&slopes, [-2.0, 0.0, 0.0], 0.0);
    }
    Ok(())
}

#[test]
fn an_impossible_class_without_a_target_adds_nothing() -> Result<()> {
    let (probabilities, weight) =
        (array([0.0, 0.25, 0.75, 0.0, 0.5, 0.5], [2, 3]), vector([1.0, 3.0, 0.5]));
    let labels = classes([1, 2], [2]);
    for targets in [labels.one_hot(3, DType::F64), labels] {
        for mode in MODES {
            let loss = |p: &Array| cross_entropy(p, &targets, &weight);
            let (loss, slopes) = mode.value_and_grad(loss, &probabilities)?;
            assert_close(&loss, [3.25 * LN_2], 1e-14);
            assert_close(&slopes, [0.0, -6.0, 0.0, 0.0, 0.0, -0.5], 1e-14);

            let loss = |logits: &Array| logit_cross_entropy(logits, &targets);
            let (loss, slopes) = mode.value_and_grad(loss, &probabilities.ln())?;
            assert_close(&loss, [1.5 * LN_2], 1e-14);
            assert_close(&slopes, [0.0, -0.375, 0.375, 0.0, 0.25, -0.25], 1e-14);
        }
    }
    Ok(())
}

#[test]
fn a_sample_without_weight_adds_nothing() {
    let (probabilities, mask) = (array([0.0, 1.0, 0.5, 0.5], [2, 2]), array([0.0, 1.0], [2, 1]));
    assert_close(&cross_entropy(&probabilities, &classes([0, 0], [2]), mask), [0.5 * LN_2], 1e-15);
}

#[test]
fn bad_arguments_name_the_layer_or_loss_and_the_line() {
    use ErrorKind::*;
    let fault = |array: Array| wait(&array).err();
    let (row, column, key) = (vector([0.5, 0.5]), array([0.5, 0.5], [2, 1]), Key::new(0));

    let error = fault(mean_squared_error(&column, &row));
    assert_refused(
        error,
        Shape,
        "mean_squared_error: predictions have shape [2, 1], but targets [2]",
    );
    let error = fault(cross_entropy(&row, &column, 1.0));
    assert_refused(error, Shape, "cross_entropy: the targets must be floats of shape [2] or I64");
    assert_refused(fault(cross_entropy(&row, &row, &column)), Shape, "cross_entropy: shape [2, 1]");
    for class in [2, -1, -100] {
        let error = fault(logit_cross_entropy(&row, &classes([class], [])));
        assert_refused(
            error,
            Index,
            &format!("logit_cross_entropy: class {class} is out of range"),
        );
    }
    assert_refused(fault(dropout(&row, 1.5, &key)), Argument, "dropout: the probability must");

    let (lstm, state) = (lstm(), lstm().zero_state([]));
    assert_refused(
        fault(lstm.step(&row, &state).hidden),
        Shape,
        "Lstm::step: shapes [2] and [3, 16]",
    );
    for sequence in [row, array([], [0, 3])] {
        assert_refused(
            fault(lstm.apply(&sequence, &state).1.cell),
            Shape,
            "Lstm::apply: a sequence",
        );
    }
}
