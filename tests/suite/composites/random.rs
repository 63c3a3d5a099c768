//! Keys and their draws. Seeds are fixed, and statistical bounds are five standard deviations.

use std::collections::HashSet;
use std::f64::consts::{SQRT_2, TAU};

use dualcast::DType::{C64, C128, F32, F64, I64};
use dualcast::*;

use crate::common::{MODES, array, assert_alike, assert_close, device, elements, noise, vector};

const DRAWS: usize = 20_000;

const SEED: u64 = 0x0123_4567_89ab_cdef;
/// What JAX's `threefry2x32_p` makes of that key and the counters 0 to 3, low half first.
const WORDS: [u64; 4] =
    [0x6b35_c4f4_aaa4_d889, 0xd3dd_8613_75a5_2907, 0x8ed1_7fe4_35d0_e5f1, 0x0284_dbe3_7c2f_19d8];
/// The same from the counter 2⁵⁷ on.
const SECOND_WORDS: [u64; 4] =
    [0xf525_5c8f_e696_a453, 0x4740_fee0_3a1f_446f, 0xd7a9_b27f_7aa8_785f, 0x3cdb_bed0_5f47_756f];

fn fraction(word: u64, bits: i32) -> f64 {
    (word >> (64 - bits)) as f64 / 2_f64.powi(bits)
}

fn bits(key: &Key) -> u64 {
    key.leaves()[0].item::<i64>().unwrap() as u64
}

/// Asserts that `event` happens about as often as its probability says.
#[track_caller]
fn assert_frequency<T>(draws: &[T], event: impl Fn(&T) -> bool, probability: f64) {
    let (hits, n) = (draws.iter().filter(|draw| event(draw)).count() as f64, draws.len() as f64);
    let deviation = (n * probability * (1.0 - probability)).sqrt();
    assert!((hits - n * probability).abs() <= 5.0 * deviation, "{hits} of {n} for {probability}");
}

#[test]
fn draws_and_keys_have_the_bits_of_threefry() -> Result<()> {
    let (key, device) = (Key::new(SEED), device());
    assert_close(&key.uniform([2, 2], F64, &device), WORDS.map(|word| fraction(word, 53)), 0.0);
    assert_close(&key.uniform([4], F32, &device), WORDS.map(|word| fraction(word, 24)), 0.0);
    let (mask, integers) = (key.bernoulli(0.5, [4], &device), key.integers(-3..7, [4], &device));
    assert_eq!(mask.to_vec::<bool>()?, WORDS.map(|word| word < 1 << 63));
    assert_eq!(integers.to_vec::<i64>()?, WORDS.map(|word| (word >> 1) as i64 % 10 - 3));
    let normal = |n: usize| {
        let tail = fraction(WORDS[n], 53) + 2_f64.powi(-53);
        (-2.0 * tail.ln()).sqrt() * (TAU * fraction(SECOND_WORDS[n], 53)).cos()
    };
    assert_close(&key.normal([4], F64, &device), [0, 1, 2, 3].map(normal), 1e-14);

    for key in [key.clone(), key.to(&device)] {
        let parts = key.split().each_ref().map(bits);
        assert_eq!(parts, [0xe19a_60b4_b0f4_215b, 0x7e39_c6dc_3fc5_955f]);
        assert_eq!(bits(&key.fold_in(7)), 0xdc58_de7a_7d47_85f7);
    }
    Ok(())
}

#[test]
fn splits_folds_and_draws_share_no_bits() -> Result<()> {
    let key = Key::new(0);
    let mut keys = Vec::from(key.split::<4>());
    keys.extend((-6..6).map(|n| key.fold_in(n)));
    keys.push(key);
    let mut seen = HashSet::new();
    for key in keys {
        let draws = key.uniform([8], F64, &device()).to_vec::<f64>()?;
        for number in draws.into_iter().chain([fraction(bits(&key), 53)]) {
            assert!(seen.insert(number.to_bits()), "{number} came twice");
        }
    }
    Ok(())
}

#[test]
fn uniform_draws_fill_the_square_with_their_neighbours_and_siblings() -> Result<()> {
    let [a, b] =
        Key::new(1).split().map(|key| key.uniform([DRAWS], F32, &device()).to_vec::<f64>());
    let (a, b) = (a?, b?);
    assert!(a.iter().all(|u| (0.0..1.0).contains(u)));
    for others in [&a[1..], &b] {
        let cell = |(u, v): (&f64, &f64)| (4.0 * u) as usize * 4 + (4.0 * v) as usize;
        let cells: Vec<usize> = a.iter().zip(others).map(cell).collect();
        (0..16).for_each(|cell| assert_frequency(&cells, |&found| found == cell, 1.0 / 16.0));
    }
    Ok(())
}

#[test]
fn normal_draws_follow_the_normal_distribution() -> Result<()> {
    let tails =
        [(0.0, 0.5), (0.5, 0.308_538), (1.0, 0.158_655), (2.0, 0.022_750), (3.0, 0.001_350)];
    for dtype in [F32, F64, C64, C128] {
        let drawn = Key::new(2).normal([DRAWS], dtype, &device());
        assert_eq!(drawn.dtype()?, dtype);
        let draws = elements(&drawn);
        let scale = if dtype.is_complex() { SQRT_2 } else { 1.0 };
        for (edge, tail) in tails {
            assert_frequency(&draws, |z| scale * z.re > edge, tail);
            assert_frequency(&draws, |z| scale * z.re < -edge, tail);
            if dtype.is_complex() {
                assert_frequency(&draws, |z| z.re > 0.0 && scale * z.im < -edge, 0.5 * tail);
            }
        }
    }
    Ok(())
}

#[test]
fn a_mask_is_true_as_often_as_each_probability_says() -> Result<()> {
    let probabilities = [0.0, 0.01, 0.7, 1.0];
    let mask = Key::new(3).bernoulli(array(probabilities, [4, 1]), [4, DRAWS], &device());
    for (row, p) in mask.to_vec::<bool>()?.chunks(DRAWS).zip(probabilities) {
        assert_frequency(row, |&is_true| is_true, p);
    }
    Ok(())
}

#[test]
fn integers_are_even_over_short_and_huge_ranges() -> Result<()> {
    // A plain remainder of 63 bits would put half of the last range's draws in its first third.
    for (start, third) in [(-1, 1), (i64::MIN, 1 << 61)] {
        let range = start..start + 3 * third;
        let draws = Key::new(4).integers(range.clone(), [DRAWS], &device()).to_vec::<i64>()?;
        assert!(draws.iter().all(|n| range.contains(n)));
        (0..3)
            .for_each(|part| assert_frequency(&draws, |n| (n - start) / third == part, 1.0 / 3.0));
    }
    assert_eq!(Key::new(4).integers(5..6, [2], &device()).to_vec::<i64>()?, [5, 5]);
    Ok(())
}

#[test]
fn classes_come_as_often_as_the_softmax_says() -> Result<()> {
    let (masked, weights) = (f64::NEG_INFINITY, [1.0, 0.0, 2_f64.exp(), (-2_f64).exp()]);
    // Beside 2²³, an `f32` has no room for the fraction of the noise.
    for (dtype, offset) in [(F64, 0.0), (F32, 8_388_608.0)] {
        let logits = (array([0.0, masked, 2.0, -2.0], [4, 1]) + offset).cast(dtype);
        let draws = Key::new(5).categorical(&logits.broadcast_to([4, DRAWS]), 0).to_vec::<i64>()?;
        for (class, weight) in (0..).zip(weights) {
            assert_frequency(&draws, |&n| n == class, weight / weights.iter().sum::<f64>());
        }
    }
    Ok(())
}

#[test]
fn draws_may_be_empty_or_one_number() -> Result<()> {
    let (key, device) = (Key::new(SEED), device());
    assert_alike(&key.normal([0, 3], F64, &device), &array([], [0, 3]), 0.0);
    let one = key.uniform([], F64, &device);
    assert_alike(&one, &array([fraction(WORDS[0], 53)], []), 0.0);
    assert_eq!(one.device()?, device);
    Ok(())
}

fn masked_sum((x, key): &(Array, Key)) -> Array {
    (key.bernoulli(0.5, [4], &device()) * x).sum()
}

#[test]
fn a_checkpoint_recomputes_the_mask_that_it_drew() -> Result<()> {
    let pair = (vector([1.0, 2.0, 4.0, 8.0]), Key::new(SEED));
    for mode in MODES {
        let (sum, (slope, key)) =
            mode.value_and_grad(|pair| checkpoint(masked_sum, pair), &pair)?;
        assert_close(&sum, [9.0], 0.0);
        assert_close(&slope, [1.0, 0.0, 0.0, 1.0], 0.0);
        assert_eq!(bits(&key), 0);
    }
    Ok(())
}

#[test]
fn a_replay_draws_from_each_new_key() -> Result<()> {
    for mode in MODES {
        let step = compile(move |(x, key): &(Array, Key)| {
            let [next, now] = key.split();
            Ok((mode.grad(masked_sum, &(x.clone(), now))?.0, next))
        });
        let (mut key, mut masks) = (Key::new(6), HashSet::new());
        for _ in 0..6 {
            let expected = key.split::<2>()[1].bernoulli(0.5, [4], &device());
            let (mask, next) = step.call(&(vector([1.0; 4]), key))?;
            assert_close(&mask, elements(&expected), 0.0);
            masks.insert(expected.to_vec::<bool>()?);
            key = next;
        }
        assert!(masks.len() > 3);
    }
    Ok(())
}

#[test]
fn a_batch_of_keys_draws_what_each_key_would() -> Result<()> {
    let (key, device, logits) = (Key::new(7), device(), noise(1, [5, 3], F64));
    let draw = |key: &Key| {
        let [first, second] = key.split();
        first.normal([5], F64, &device) + second.categorical(&logits, 1)
    };
    for home in [Device::cpu(), device.clone()] {
        let batch = vmap(draw, &key.fold_in(Array::arange(3, I64, &home)))?;
        (0..3).for_each(|n| assert_alike(&batch.slice(n), &draw(&key.fold_in(n)), 1e-14));
    }
    Ok(())
}
