//! Seeded choices.

use dualcast::{Array, Complex64, DType};

use crate::common::noise_values;

#[derive(Clone)]
pub struct Dice(u64);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    /// A number in `0..bound`, from the high bits of Knuth's MMIX generator after mixing.
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        ((self.0 ^ self.0 >> 29).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as usize % bound
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub fn shuffled(&mut self, len: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..len).collect();
        (1..len).for_each(|last| order.swap(last, self.below(last + 1)));
        order
    }

    /// Some distinct axes of an array of this rank, in any order.
    pub fn axes(&mut self, rank: usize) -> Vec<usize> {
        self.shuffled(rank)[self.below(rank.max(1))..].into()
    }

    /// Numbers whose parts have sizes from 0.25 to 1.25.
    pub fn numbers(&mut self, count: usize) -> Vec<Complex64> {
        let parts = noise_values(self.below(1 << 32) as u64, 2 * count);
        let part = |x: f64| x + 0.25_f64.copysign(x);
        parts.chunks(2).map(|z| Complex64::new(part(z[0]), part(z[1]))).collect()
    }

    /// A CPU array of such numbers.
    pub fn array(&mut self, shape: &[usize], dtype: DType) -> Array {
        stored(&self.numbers(shape.iter().product()), shape, dtype)
    }

    /// A CPU array of indices into an axis of length `len`, from either end.
    pub fn indices(&mut self, shape: &[usize], len: usize) -> Array {
        let index = |_| self.below(2 * len.max(1)) as i64 - len as i64;
        Array::new((0..shape.iter().product()).map(index).collect::<Vec<_>>(), shape)
    }
}

/// A CPU array of a floating-point type, with no pending work behind it.
pub fn stored(numbers: &[Complex64], shape: &[usize], dtype: DType) -> Array {
    macro_rules! converted {
        ($convert:expr) => {
            Array::new(numbers.iter().map($convert).collect::<Vec<_>>(), shape)
        };
    }
    match dtype {
        DType::F32 => converted!(|z| z.re as f32),
        DType::F64 => converted!(|z| z.re),
        DType::C64 => converted!(|z| dualcast::Complex32::new(z.re as f32, z.im as f32)),
        _ => Array::new(numbers, shape),
    }
}
