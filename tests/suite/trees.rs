//! Users' own structs and enums as trees, by `#[derive(Tree)]`.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use dualcast::*;

use crate::common::{assert_close, device, vector};

#[derive(Debug, Tree)]
struct Power {
    r#type: Array,
    #[tree(frozen)]
    bases: Vec<Array>,
    #[tree(constant)]
    exponent: i32,
}

impl Power {
    fn new(exponent: i32) -> Self {
        Self { r#type: vector([5.0]), bases: vec![vector([2.0])], exponent }
    }

    fn value(&self) -> Array {
        (&self.r#type * self.bases[0].powi(self.exponent)).sum()
    }
}

#[derive(Debug, Tree)]
struct Pair(Array, #[tree(frozen)] Array, #[tree(constant)] &'static str);

#[derive(Tree)]
struct Unit;

#[derive(Debug, Tree)]
enum Stage {
    Identity,
    Scale(Array),
    Shift(Array),
    Affine {
        scale: Array,
        #[tree(frozen)]
        shift: Array,
    },
}

impl Stage {
    fn apply(&self, x: &Array) -> Array {
        match self {
            Self::Identity => x.clone(),
            Self::Scale(scale) => x * scale,
            Self::Shift(shift) => x + shift,
            Self::Affine { scale, shift } => x * scale + shift,
        }
    }
}

#[test]
fn leaves_are_named_after_fields_and_variants() {
    let affine = Stage::Affine { scale: vector([1.0]), shift: vector([2.0]) };
    let tree = (Power::new(1), Pair(vector([1.0]), vector([2.0]), "note"), Unit, affine);
    let names = ["0.type", "0.bases.0", "1.0", "1.1", "3.Affine.scale", "3.Affine.shift"];
    assert_eq!(tree.leaf_names(), names);
    assert_eq!(tree.trained_leaves(), [true, false, true, false, true, false]);
}

#[test]
fn a_frozen_field_gets_zeros_and_a_constant_is_copied() -> Result<()> {
    let slopes = grad(Power::value, &Power::new(3))?;
    assert_close(&slopes.r#type, [8.0], 0.0);
    assert_close(&slopes.bases[0], [0.0], 0.0);
    assert_eq!(slopes.exponent, 3);
    Ok(())
}

#[test]
fn maps_reach_every_leaf_in_order() -> Result<()> {
    let pair = Pair(Array::new([1.0], [1]), Array::new([2.0], [1]), "note").to(&device());
    let Pair(a, b, note) = pair.zip_leaves(&pair.map_leaves(|x| 10.0 * x), |x, y| y - x)?;
    assert_close(&a, [9.0], 0.0);
    assert_close(&b, [18.0], 0.0);
    assert_eq!((a.device()?, b.device()?, note), (device(), device(), "note"));
    Ok(())
}

#[test]
fn zipping_two_variants_names_the_difference() {
    let (scale, shift) = (Stage::Scale(vector([1.0])), Stage::Shift(vector([1.0])));
    let error = scale.zip_leaves(&shift, |a, b| a + b).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Structure);
    assert_eq!(error.message(), "expected the leaf `Scale.0`, but found `Shift.0`");
}

#[test]
fn a_new_constant_or_variant_is_traced_anew_and_a_new_value_is_not() -> Result<()> {
    let traces = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&traces);
    let run = compile(move |(power, stage): &(Power, Stage)| {
        counter.fetch_add(1, Ordering::Relaxed);
        stage.apply(&power.value())
    });
    for (exponent, stage, expected, traced) in [
        (1, Stage::Scale(vector([3.0])), 30.0, 1),
        (1, Stage::Scale(vector([4.0])), 40.0, 1),
        (2, Stage::Scale(vector([4.0])), 80.0, 2),
        (2, Stage::Shift(vector([4.0])), 24.0, 3),
        (2, Stage::Identity, 20.0, 4),
        (1, Stage::Scale(vector([5.0])), 50.0, 4),
    ] {
        assert_close(&run.call(&(Power::new(exponent), stage))?, [expected], 0.0);
        assert_eq!(traces.load(Ordering::Relaxed), traced);
    }
    Ok(())
}

#[test]
fn generic_and_recursive_types_need_no_bounds_of_their_own() {
    trait Family {
        type Member;
    }
    struct Arrays;
    impl Family for Arrays {
        type Member = Array;
    }

    #[derive(Tree)]
    struct Mixed<K, F: Family, C, const N: usize = 1> {
        map: BTreeMap<K, Array>,
        members: [F::Member; N],
        #[tree(constant)]
        marker: PhantomData<C>,
    }

    #[derive(Tree)]
    enum List<T> {
        End,
        Link(T, Box<List<T>>),
    }

    #[derive(Tree)]
    enum Never {}

    let map = BTreeMap::from([('a', vector([1.0]))]);
    let mixed = Mixed::<_, Arrays, u8> { map, members: [vector([2.0])], marker: PhantomData };
    let tree = (List::Link(mixed, Box::new(List::End)), None::<Never>);
    assert_eq!(tree.leaf_names(), ["0.Link.0.map.a", "0.Link.0.members.0"]);
    assert_close(&tree.map_leaves(|x| -x).leaves()[1], [-2.0], 0.0);
}
