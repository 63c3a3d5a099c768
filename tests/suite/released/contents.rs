//! What the files beside this one hold. It must compile with the first release, and never change.

use std::collections::BTreeMap;

use dualcast::nn::{Dense, Embedding, Lstm, LstmState};
use dualcast::*;

pub const RATE: f64 = 0.125;
pub const MOMENTUM: f64 = 0.5;

/// An array of each type, and two of odd shapes.
pub fn arrays() -> BTreeMap<&'static str, Array> {
    let real = [1.5, -0.1, 3e30, f64::INFINITY, 1e-30, -6.0];
    let complex = real.map(|x| Complex64::new(x, 0.3 / x));
    BTreeMap::from([
        ("bool", Array::new([true, false, false, true, true, false], [2, 3])),
        ("c128", Array::new(complex, [2, 3])),
        ("c64", Array::new(complex.map(|z| Complex32::new(z.re as f32, z.im as f32)), [2, 3])),
        ("empty", Array::new([0.0_f32; 0], [0, 2])),
        ("f32", Array::new(real.map(|x| x as f32), [2, 3])),
        ("f64", Array::new(real, [2, 3])),
        ("i64", Array::new([0, -1, 2, i64::MAX, i64::MIN, 1 << 40], [2, 3])),
        ("number", Array::new([0.25], [])),
    ])
}

/// Every layer, in every kind of container.
#[derive(Tree)]
pub struct Model {
    pub embedding: Embedding,
    pub recurrent: (Lstm, Option<LstmState>),
    pub layers: Vec<Dense>,
    pub heads: BTreeMap<String, Box<Dense>>,
    pub gains: [Array; 2],
}

/// A model whose numbers count up from `first`, field by field, so that no two leaves are alike.
pub fn model(first: f64) -> Model {
    let mut count = first - 1.0;
    let mut next = |shape: &[usize]| {
        let numbers = (0..shape.iter().product()).map(|_: usize| {
            count += 1.0;
            count
        });
        Array::new(numbers.collect::<Vec<_>>(), shape)
    };
    let [lower, upper, head] = [(); 3].map(|()| Dense { weight: next(&[2, 2]), bias: next(&[2]) });
    let lstm = Lstm { input_weight: next(&[1, 4]), hidden_weight: next(&[1, 4]), bias: next(&[4]) };
    Model {
        embedding: Embedding { table: next(&[3, 2]) },
        recurrent: (lstm, Some(LstmState { hidden: next(&[1]), cell: next(&[1]) })),
        layers: vec![lower, upper],
        heads: BTreeMap::from([("left".into(), Box::new(head))]),
        gains: [next(&[]), next(&[2]) * Complex64::new(1.0, -2.0)],
    }
}

/// The gradient of the one step that each saved optimiser has taken.
pub fn gradient() -> Model {
    model(100.0)
}

pub fn key() -> Key {
    let [_, second] = Key::new(7).split();
    second
}
