//! Files that the first release saved (`released/save.rs`) still open, and mean the same.

mod contents;

use std::path::PathBuf;

use dualcast::optim::{Adam, Optimizer, Sgd};
use dualcast::*;
use tempfile::{TempDir, tempdir};

use self::contents::{MOMENTUM, RATE, arrays, gradient, key, model};
use crate::common::{assert_alike, assert_close, device, elements};

/// The files are embedded, so that the test binary runs away from the sources too.
struct Saved(TempDir);

impl Saved {
    fn new() -> Self {
        let folder = tempdir().unwrap();
        macro_rules! unpack {
            ($extension:literal: $($name:literal),+) => {$(
                let bytes = include_bytes!(concat!("released/", $name, $extension));
                std::fs::write(folder.path().join(concat!($name, $extension)), bytes).unwrap();
            )+};
        }
        unpack!(".npy": "bool", "c128", "c64", "empty", "f32", "f64", "i64", "number");
        unpack!(".safetensors": "adam", "arrays", "bare", "model", "momentum", "sgd");
        Self(folder)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Loads into zeros of the form of `like`, on the device under test.
    fn load<T: Tree>(&self, name: &str, like: &T) -> Result<T> {
        let blank = like.map_leaves(|leaf| leaf.zeros_like().to(&device()));
        io::load(self.path(&format!("{name}.safetensors")), &blank)
    }
}

#[test]
fn arrays_of_every_type_open_in_both_formats() -> Result<()> {
    let (saved, expected) = (Saved::new(), arrays());
    let tree = saved.load("arrays", &expected)?;
    for (name, array) in &expected {
        for found in [&tree[name], &io::load_npy(saved.path(&format!("{name}.npy")))?] {
            assert_alike(found, array, 0.0);
            if array.dtype()? == DType::I64 {
                assert_eq!(found.to_vec::<i64>()?, array.to_vec::<i64>()?);
            }
        }
    }
    assert_alike(&saved.load("bare", &expected["c128"])?, &expected["c128"], 0.0);
    Ok(())
}

#[test]
fn each_leaf_of_each_layer_finds_its_numbers() -> Result<()> {
    let (found, found_key) = Saved::new().load("model", &(model(1.0), Key::new(0)))?;
    assert_eq!(found.leaves().len(), 14);
    for (found, expected) in found.leaves().iter().zip(model(1.0).leaves()) {
        assert_alike(found, &expected, 0.0);
    }
    let draws = |key: Key| key.uniform([4], DType::F64, &device());
    assert_alike(&draws(found_key), &draws(key()), 0.0);
    Ok(())
}

/// Resumes with a gradient of zero, so that the step comes from the saved memory alone. `stride`
/// gives that step, over the rate, from one part of the first step's gradient.
fn assert_resumes(name: &str, optimizer: impl Optimizer, stride: fn(f64) -> f64) -> Result<()> {
    let zeros = model(1.0).map_leaves(|leaf| leaf.zeros_like().to(&device()));
    let state = Saved::new().load(name, &optimizer.init(&zeros)?)?;
    let (moved, state) = optimizer.update(&zeros, &zeros, &state, RATE)?;
    assert_eq!(state.steps().item::<i64>()?, 2);
    for (moved, gradient) in moved.leaves().iter().zip(gradient().leaves()) {
        let step = |g: Complex64| -RATE * Complex64::new(stride(g.re), stride(g.im));
        assert_close(moved, Vec::from_iter(elements(&gradient).into_iter().map(step)), 1e-12);
    }
    Ok(())
}

#[test]
fn each_optimiser_resumes_from_its_saved_state() -> Result<()> {
    assert_resumes("sgd", Sgd::default(), |_| 0.0)?;
    assert_resumes("momentum", Sgd::with_momentum(MOMENTUM)?, |g| MOMENTUM * g)?;
    // After the gradients g and 0, a moment with its bias corrected is β / (1 + β) of g or g².
    assert_resumes("adam", Adam::default(), |g| {
        0.9 / 1.9 * g / ((0.999 / 1.999 * g * g).sqrt() + 1e-8)
    })
}
