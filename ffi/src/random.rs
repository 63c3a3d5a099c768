//! Random numbers
//!
//! A key is a 0-d `DC_I64` array, and the same key always gives the same draw: so use each once,
//! and pass it to a compiled function as an input. Uniform, Bernoulli and integer draws have the
//! same bits on every device. Draws are constants to derivatives, and are not fit for cryptography.

use dualcast::{Array, Key, Result, Tree};

use crate::argument::{self, position};
use crate::array::{self, dc_dtype, operation, operation_many, operations};
use crate::device::dc_device;
use crate::handle::dc_array;
use crate::status::dc_status;

operations! {
    /// The key of a seed.
    dc_key_new(seed: u64) => leaf(&Key::new(seed));
}

/// `n_outputs` keys that are independent of each other, and of this key's draws.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_key_split(
    key: dc_array,
    outputs: *mut dc_array,
    n_outputs: usize,
) -> dc_status {
    let parts = || Ok(self::key(key)?.split_iter().take(n_outputs).map(|key| leaf(&key)).collect());
    // SAFETY: the pointer rule.
    unsafe { operation_many("dc_key_split", outputs, n_outputs, parts) }
}

operations! {
    /// An independent key for each `DC_I64` `number`, such as that of a step. Several numbers give a
    /// batch of keys, for `dc_vmap`.
    dc_key_fold_in(key: dc_array, number: dc_array) =>
        leaf(&self::key(key)?.fold_in(number.get()?));
}

/// Numbers spread evenly over [0, 1), as `DC_F32` or `DC_F64`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_random_uniform(
    key: dc_array,
    shape: *const i64,
    rank: usize,
    dtype: dc_dtype,
    device: dc_device,
) -> dc_array {
    operation("dc_random_uniform", || {
        // SAFETY: the pointer rule.
        let shape = unsafe { argument::lengths(shape, rank, "shape") }?;
        Ok(self::key(key)?.uniform(shape, array::dtype(dtype)?, &device.get()?))
    })
}

/// Normal numbers of mean 0 and variance 1. Each part of a complex one has variance 1/2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_random_normal(
    key: dc_array,
    shape: *const i64,
    rank: usize,
    dtype: dc_dtype,
    device: dc_device,
) -> dc_array {
    operation("dc_random_normal", || {
        // SAFETY: the pointer rule.
        let shape = unsafe { argument::lengths(shape, rank, "shape") }?;
        Ok(self::key(key)?.normal(shape, array::dtype(dtype)?, &device.get()?))
    })
}

/// Booleans that are true with the probabilities `p`, which broadcast to the shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_random_bernoulli(
    key: dc_array,
    p: dc_array,
    shape: *const i64,
    rank: usize,
    device: dc_device,
) -> dc_array {
    operation("dc_random_bernoulli", || {
        // SAFETY: the pointer rule.
        let shape = unsafe { argument::lengths(shape, rank, "shape") }?;
        Ok(self::key(key)?.bernoulli(p.get()?, shape, &device.get()?))
    })
}

/// Integers spread evenly from `start` up to `end`, without `end`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_random_integers(
    key: dc_array,
    start: i64,
    end: i64,
    shape: *const i64,
    rank: usize,
    device: dc_device,
) -> dc_array {
    operation("dc_random_integers", || {
        // SAFETY: the pointer rule.
        let shape = unsafe { argument::lengths(shape, rank, "shape") }?;
        Ok(self::key(key)?.integers(start..end, shape, &device.get()?))
    })
}

operations! {
    /// A `DC_I64` class for each line of `logits` along an axis, with the probabilities of their
    /// softmax.
    dc_random_categorical(key: dc_array, logits: dc_array, axis: i64) =>
        self::key(key)?.categorical(&logits.get()?, position(axis));
    /// The `DC_I64` numbers from 0 up to `length`, in a random order.
    dc_random_permutation(key: dc_array, length: i64, device: dc_device) =>
        self::key(key)?.permutation(argument::length(length, "length")?, &device.get()?);
    /// `count` independent `DC_I64` positions along the last axis of `weights`, with probabilities in
    /// proportion to them. A line whose weights are negative, not finite or all zero gives its length.
    dc_random_choice(key: dc_array, weights: dc_array, count: i64) =>
        self::key(key)?.choice(&weights.get()?, argument::length(count, "count")?);
    /// `dc_random_choice` without replacement.
    dc_random_choice_distinct(key: dc_array, weights: dc_array, count: i64) =>
        self::key(key)?.choice_distinct(&weights.get()?, argument::length(count, "count")?);
}

pub(crate) fn key(key: dc_array) -> Result<Key> {
    let bits = key.get()?;
    Ok(Key::new(0).map_leaves(|_| bits.clone()))
}

fn leaf(key: &Key) -> Array {
    key.leaves().remove(0)
}
