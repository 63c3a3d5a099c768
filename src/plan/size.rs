//! How much an expression or a kernel may hold.

use smallvec::SmallVec;

use super::Source;
use super::expressions::Expressions;

/// What evaluating some expressions from memory takes.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub instructions: usize,
    /// Bundles of loads, and the slots that are written.
    pub arrays: usize,
    /// Single loads and sinks, by their weight.
    pub fields: usize,
    pub numbers: usize,
}

impl Size {
    /// The most that one lazy expression may take. An instruction that some kernel already computes
    /// counts 1 and a new one [`Self::NEW_INSTRUCTION`], so that a pullback has room to recompute a
    /// forward kernel. The bound on arrays also bounds what laziness keeps alive.
    pub const EXPRESSION: Self = Self { instructions: 1024, arrays: 24, fields: 128, numbers: 56 };
    pub const NEW_INSTRUCTION: usize = 3;

    /// The most that merging or unrolling may put in one kernel, and the most that any kernel
    /// holds. The gap leaves room to store more of its values later.
    pub const MERGED: Self = Self { instructions: 1024, arrays: 28, fields: 200, numbers: 64 };
    pub const KERNEL: Self =
        Self { instructions: usize::MAX, arrays: 32, fields: 224, numbers: 64 };

    /// The weight of a load that does not share its cache lines with the rest of its bundle.
    const STREAM: usize = 3;

    /// Of `instructions` instructions over these distinct loads.
    pub fn of(
        expressions: &Expressions,
        instructions: usize,
        loads: impl IntoIterator<Item = usize>,
    ) -> Self {
        let mut size = Self { instructions, ..Self::default() };
        let mut bundles = SmallVec::<[usize; 32]>::new();
        for index in loads {
            let (load, bundle) = (expressions.load(index), expressions.bundle(index));
            match load.source {
                Source::Number(_) | Source::Checked(_) => size.numbers += 1,
                Source::Inside(_) => size.fields += Self::STREAM,
                _ => {
                    size.fields += if load.is_field() { 1 } else { Self::STREAM };
                    bundles.extend((!bundles.contains(&bundle)).then_some(bundle));
                }
            }
        }
        Self { arrays: bundles.len(), ..size }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            instructions: self.instructions.saturating_add(other.instructions),
            arrays: self.arrays.saturating_add(other.arrays),
            fields: self.fields.saturating_add(other.fields),
            numbers: self.numbers.saturating_add(other.numbers),
        }
    }

    pub fn fits(self, limit: Self) -> bool {
        self.instructions <= limit.instructions
            && self.arrays <= limit.arrays
            && self.fields <= limit.fields
            && self.numbers <= limit.numbers
    }
}
