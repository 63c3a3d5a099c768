//! The functions of integers and masks. None has a derivative.

use super::table::{Binary, Unary};

/// A function of two `I64`s, or for the first three, of two `Bool`s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Bitwise {
    And,
    Or,
    Xor,
    /// A logical shift by the low six bits of the second operand.
    ShiftRight,
    /// The wrapping quotient, rounded towards zero, or 0 for a divisor of 0.
    Quotient,
    /// 64 random bits from a key and a counter.
    Threefry,
}

impl Bitwise {
    #[inline(always)]
    pub fn value(self, a: i64, b: i64) -> i64 {
        match self {
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::ShiftRight => (a as u64).wrapping_shr(b as u32) as i64,
            Self::Quotient if b == 0 => 0,
            Self::Quotient => a.wrapping_div(b),
            Self::Threefry => threefry(a as u64, b as u64) as i64,
        }
    }
}

/// Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, 2011). Word 0 is the low half.
#[inline(always)]
fn threefry(key: u64, counter: u64) -> u64 {
    const ROTATIONS: [[u32; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
    let (k0, k1) = (key as u32, (key >> 32) as u32);
    let schedule = [k0, k1, k0 ^ k1 ^ 0x1BD1_1BDA];
    let mut x0 = (counter as u32).wrapping_add(k0);
    let mut x1 = ((counter >> 32) as u32).wrapping_add(k1);
    for block in 1..=5 {
        for rotation in ROTATIONS[(block - 1) % 2] {
            x0 = x0.wrapping_add(x1);
            x1 = x1.rotate_left(rotation) ^ x0;
        }
        x0 = x0.wrapping_add(schedule[block % 3]);
        x1 = x1.wrapping_add(schedule[(block + 1) % 3]).wrapping_add(block as u32);
    }
    u64::from(x0) | u64::from(x1) << 32
}

impl Unary {
    /// The wrapping value at an integer, for the machine functions that keep integers integers.
    #[inline(always)]
    pub(crate) fn integer_value(self, x: i64) -> Option<i64> {
        match self {
            Self::Neg => Some(x.wrapping_neg()),
            Self::Abs => Some(x.wrapping_abs()),
            Self::Sign => Some(x.signum()),
            _ => None,
        }
    }
}

impl Binary {
    /// The wrapping value at two integers, for the functions that keep integers integers.
    #[inline(always)]
    pub(crate) fn integer_value(self, a: i64, b: i64) -> Option<i64> {
        match self {
            Self::Add => Some(a.wrapping_add(b)),
            Self::Sub => Some(a.wrapping_sub(b)),
            Self::Mul => Some(a.wrapping_mul(b)),
            Self::Rem => Some(a.checked_rem(b).unwrap_or(0)),
            Self::Minimum => Some(a.min(b)),
            Self::Maximum => Some(a.max(b)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    /// The known answers published with Random123.
    #[test]
    fn threefry_matches_its_published_vectors() {
        assert_eq!(super::threefry(0, 0), 0x99ba_4efe_6b20_0159);
        assert_eq!(super::threefry(u64::MAX, u64::MAX), 0xbb00_2be7_1cb9_96fc);
        assert_eq!(
            super::threefry(0x0370_7344_1319_8a2e, 0x85a3_08d3_243f_6a88),
            0x483d_f7a0_c492_3a9c
        );
    }
}
