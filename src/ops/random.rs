//! Random numbers, as elementwise functions of a key and of each element's position.
//!
//! A *word* is the 64 bits that Threefry makes of a key and a counter. For one key, different
//! counters give different words, and each use has counters of its own:
//!
//! | use | counter |
//! | --- | --- |
//! | word `w` of element `i` | `w·2⁵⁷ + i`, never negative |
//! | the key into which `fold_in` folds | −1 |
//! | part `n` of a split | `−2 − n` |

use std::f64::consts::TAU;
use std::ops::Range;

use crate::array::Array;
use crate::backend::Device;
use crate::device_id::DeviceId;
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::scalar::function::Function;
use crate::scalar::integer::Bitwise;
use crate::shape;

/// The source of random numbers: the same key always gives the same draw.
///
/// Use a key for one draw, and get others from [`split`](Self::split) or
/// [`fold_in`](Self::fold_in). Draws are made on their device, and are constants to derivatives.
/// Uniform, Bernoulli and integer draws have the same bits on every device; the others agree up to
/// rounding. They are not fit for cryptography.
///
/// A key is a [`Tree`](crate::Tree) with one `I64` leaf. Pass it to a compiled function as an
/// argument, since a key that the closure captures is the same on each call.
///
/// ```
/// use dualcast::*;
///
/// let device = Device::best();
/// let [for_weights, for_noise] = Key::new(7).split();
/// let weights = for_weights.normal([3, 2], DType::F32, &device);
///
/// let jitter = compile(move |(x, key): &(Array, Key)| x + key.uniform([2], DType::F32, &device));
/// let first = jitter.call(&(weights.clone(), for_noise.fold_in(0)))?;
/// let second = jitter.call(&(weights, for_noise.fold_in(1)))?;
/// assert_ne!(first.to_vec::<f32>()?, second.to_vec::<f32>()?);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Key(pub(crate) Array);

impl Key {
    /// The key of this seed.
    pub fn new(seed: u64) -> Self {
        Self(Array::scalar(seed as i64))
    }

    /// `N` keys that are independent of each other, and of this key's draws.
    #[track_caller]
    pub fn split<const N: usize>(&self) -> [Self; N] {
        std::array::from_fn(self.parts())
    }

    /// The keys of [`split`](Self::split) without end, for a count that is known only at run time.
    ///
    /// ```
    /// use dualcast::{nn::Dense, *};
    ///
    /// let (widths, cpu) = (vec![4, 16, 16, 1], Device::cpu());
    /// let layer = |(pair, key): (&[usize], Key)| Dense::new(&key, pair[0], pair[1], DType::F32, &cpu);
    /// let layers: Vec<_> = widths.windows(2).zip(Key::new(0).split_iter()).map(layer).collect();
    /// assert_eq!(layers[2].weight.shape()?, [16, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn split_iter(&self) -> impl Iterator<Item = Self> + use<> {
        (0..).map(self.parts())
    }

    /// The function from `n` to part `n` of a split, which does not depend on how many there are.
    #[track_caller]
    fn parts(&self) -> impl Fn(usize) -> Self + use<> {
        let key = Array::operation("split", [&self.0], |_| self.bits().cloned());
        move |part| Self(threefry(&key, -2 - part as i64))
    }

    /// An independent key for each integer, such as the number of a step.
    ///
    /// An `I64` array gives a batch of keys, over which [`vmap`](crate::vmap) maps.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let cpu = Device::cpu();
    /// let keys = Key::new(0).fold_in(Array::arange(5, DType::I64, &cpu));
    /// assert_eq!(vmap(|key| key.normal([2], DType::F64, &cpu), &keys)?.shape()?, [5, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn fold_in(&self, number: impl Into<Array>) -> Self {
        let number = number.into();
        Self(Array::operation("fold_in", [&self.0, &number], |[_, meta]| {
            let dtype = meta.dtype();
            ensure!(dtype == DType::I64, Type, "takes an integer that fits I64, but got {dtype}");
            Ok(threefry(&threefry(self.bits()?, -1), &number))
        }))
    }

    /// Numbers spread evenly over `[0, 1)`, as `F32` or `F64`.
    #[track_caller]
    pub fn uniform(&self, shape: impl AsRef<[usize]>, dtype: DType, device: &Device) -> Array {
        Array::operation("uniform", [&self.0], |_| {
            let is_real = matches!(dtype, DType::F32 | DType::F64);
            ensure!(is_real, Type, "draws F32 or F64, but {dtype} was asked for");
            Ok(fraction(&self.words(0, shape.as_ref(), device.0)?, dtype))
        })
    }

    /// Normal numbers of mean 0 and variance 1. Each part of a complex one has variance ½.
    #[track_caller]
    pub fn normal(&self, shape: impl AsRef<[usize]>, dtype: DType, device: &Device) -> Array {
        Array::operation("normal", [&self.0], |_| {
            ensure!(dtype.is_float(), Type, "draws floats, but {dtype} was asked for");
            let (words, real) = (|word| self.words(word, shape.as_ref(), device.0), dtype.real());
            // Box and Muller's method. In `F32`, one word has enough bits for both numbers.
            let first = words(0)?;
            let (tail, turns) = match real {
                DType::F32 => {
                    (positive(&first, 40, real), fraction(&(first * (1_i64 << 40)), real))
                }
                _ => (positive(&first, 53, real), fraction(&words(1)?, real)),
            };
            let (energy, angle) = (-tail.ln(), TAU * turns);
            Ok(match dtype.is_complex() {
                true => energy.sqrt() * angle.cis(),
                false => (2.0 * energy).sqrt() * angle.cos(),
            })
        })
    }

    /// A `Bool` mask that is true with probability `p`, a number or an array that broadcasts to
    /// `shape`. It is a uniform draw compared with `p`, so all true above 1 and all false below 0.
    #[track_caller]
    pub fn bernoulli(
        &self,
        p: impl Into<Array>,
        shape: impl AsRef<[usize]>,
        device: &Device,
    ) -> Array {
        let (p, shape) = (p.into(), shape.as_ref());
        Array::operation("bernoulli", [&self.0, &p], |[_, meta]| {
            let own = &meta.shape;
            let fits = shape::broadcast(own, shape).is_ok_and(|both| *both == *shape);
            ensure!(fits, Shape, "probabilities of shape {own:?} do not broadcast to {shape:?}");
            Ok(self.uniform(shape, DType::F64, device).lt(&p))
        })
    }

    /// `I64` numbers spread evenly over `range`, which holds at least 1 and fewer than 2⁶³.
    /// The probability of any event is right to within 2⁻³².
    #[track_caller]
    pub fn integers(
        &self,
        range: Range<i64>,
        shape: impl AsRef<[usize]>,
        device: &Device,
    ) -> Array {
        Array::operation("integers", [&self.0], |_| {
            ensure!(!range.is_empty(), Argument, "the range {range:?} is empty");
            let span = (range.end.checked_sub(range.start))
                .ok_or_else(|| error!(Limit, "the range {range:?} holds 2⁶³ numbers or more"))?;
            // The last `surplus` values of 63 bits would favour small remainders, so they are drawn
            // again, until it is unlikely enough that all attempts hit them. Short ranges need one.
            let surplus = ((1_u64 << 63) % span as u64) as i64;
            let attempts = (32.0 / (63.0 - (surplus as f64).log2())).ceil() as i64;
            let attempt = |word| self.words(word, shape.as_ref(), device.0).map(|w| top(&w, 63));
            let mut bits = attempt(0)?;
            for word in 1..attempts {
                bits = bits.le(i64::MAX - surplus).select(&bits, attempt(word)?);
            }
            Ok(bits % span + range.start)
        })
    }

    /// An `I64` class for each line of `logits` along `axis`, with the probabilities of their
    /// [`softmax`](Array::softmax). A logit of −∞ is never drawn, unless its whole line is −∞.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let logits = Array::new([f64::NEG_INFINITY, 0.3, f64::NEG_INFINITY], [3]);
    /// assert_eq!(Key::new(1).categorical(&logits, -1).item::<i64>()?, 1);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn categorical(&self, logits: &Array, axis: isize) -> Array {
        Array::operation("categorical", [&self.0, logits], |[_, meta]| {
            let dtype = meta.ty.float().dtype;
            ensure!(!dtype.is_complex(), Type, "logits must be real, but are {dtype}");
            // The largest logit after adding Gumbel noise, −ln(−ln(1 − u)). Rare classes win by a
            // small u, where floats are dense. The noise is finite, because u stays below 1.
            let below_one = 1.0 - 0.5_f64.powi(digits(dtype));
            let u = positive(&self.words(0, &meta.shape, meta.device)?, 53, dtype);
            let noise = -(-(-u.minimum(below_one)).ln_1p()).ln();
            Ok((logits.stop_gradient().below_peak(axis)? + noise).argmax(axis))
        })
    }

    /// The leaf, which a map over a tree may have replaced by anything.
    fn bits(&self) -> Result<&Array> {
        let dtype = self.0.dtype()?;
        ensure!(dtype == DType::I64, Type, "a key's leaf must stay I64, but is {dtype}");
        Ok(&self.0)
    }

    /// Word number `word` of each element of an array.
    pub(super) fn words(&self, word: i64, shape: &[usize], device: DeviceId) -> Result<Array> {
        let (key, meta) = (self.bits()?, self.0.meta()?);
        let batch = &meta.shape;
        ensure!(batch.is_empty(), Shape, "this is a batch of {batch:?} keys: draw inside vmap");
        shape::check(shape, DType::I64)?;
        let key = if meta.is_number() { key.clone() } else { key.moved(device) };
        Ok(threefry(&key, Array::iota(shape::count(shape), device).reshaped(shape) + (word << 57)))
    }
}

fn threefry(key: &Array, counter: impl Into<Array>) -> Array {
    let operands = [key.clone(), counter.into()];
    Array::elementwise("threefry", Function::Bitwise(Bitwise::Threefry), operands)
}

/// The highest `width` bits of each word.
fn top(words: &Array, width: i32) -> Array {
    let operands = [words.clone(), (64 - width).into()];
    Array::elementwise("shift", Function::Bitwise(Bitwise::ShiftRight), operands)
}

/// The bits in the significand of a real float.
fn digits(dtype: DType) -> i32 {
    (if dtype == DType::F32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS }) as i32
}

/// Uniform in `[0, 1)`. No step rounds.
fn fraction(words: &Array, dtype: DType) -> Array {
    top(words, digits(dtype)).cast(dtype) * 0.5_f64.powi(digits(dtype))
}

/// Uniform in `(0, 1]`, and at least `2^−width`.
pub(super) fn positive(words: &Array, width: i32, dtype: DType) -> Array {
    (top(words, width) + 1).cast(dtype) * 0.5_f64.powi(width)
}
