//! How large a program is, and how often each size comes.

use super::dice::Dice;
use super::kinds::{self, Kind, Mix};
use super::loops;

/// Any run of this many seeds has each scale in its exact share.
pub const CYCLE: u64 = 200;

/// Lengths that a kernel may unroll: the last two only along an inner axis.
const SHORT: [usize; 8] = [1, 2, 2, 3, 3, 4, 9, 16];

#[derive(Clone)]
pub struct Scale {
    /// The shape that the inputs broadcast to.
    pub lengths: Vec<usize>,
    pub inputs: usize,
    pub steps: usize,
    /// The most elements that a step's result may have.
    pub elements: usize,
    pub mix: Mix,
    /// The kind of the last step, unless that is drawn like the others.
    pub last: Option<&'static Kind>,
    /// How many loops and branches the program lies within.
    pub nesting: usize,
}

fn three_of(dice: &mut Dice, choices: &[usize]) -> Vec<usize> {
    (0..3).map(|_| dice.pick(choices)).collect()
}

impl Scale {
    pub fn of(seed: u64, dice: &mut Dice) -> Self {
        let small = Self::small(dice);
        // The stride spreads a short run over the scales too.
        match seed % CYCLE * 37 % CYCLE {
            // Past the sizes at which the planner stores repeated work.
            0 => Self::structured(three_of(dice, &[37, 52, 64]), 5),
            // One to three rows, each too long for a cache or a block's registers.
            1 => {
                let lengths = [1, 1 + dice.below(3), 33_000 + dice.below(40_000)];
                Self::structured(dice.shuffled(3).iter().map(|&axis| lengths[axis]).collect(), 3)
            }
            // Past the sizes at which the CPU compiles its loops, and threads pay.
            2..5 => {
                Self { mix: Mix::Operations, ..Self::structured(three_of(dice, &[17, 19, 32]), 8) }
            }
            // Enough rows for every core or multiprocessor. Gains have sums across them as slopes.
            slot @ 5..11 => {
                let (rows, len) = (96 + dice.below(100), 86 + dice.below(140));
                let last = (slot < 9).then(|| kinds::named("gains along a row"));
                Self { mix: Mix::Rows, last, ..Self::structured(vec![1, rows, len], 2) }
            }
            11..25 => Self::structured(long_and_short(dice, 12_000..36_000), 3),
            // Past the most arrays and instructions that one kernel takes.
            25..29 => Self {
                inputs: 4 + dice.below(40),
                steps: 150,
                elements: 200,
                mix: Mix::Formulas,
                ..small
            },
            29..45 => Self { lengths: three_of(dice, &[0, 1, 2, 3]), ..small },
            45..95 => Self::structured(long_and_short(dice, 40..900), 2 + dice.below(5)),
            95..130 => {
                let (lengths, steps) = (long_and_short(dice, 40..400), 3 + dice.below(6));
                Self { mix: Mix::Moves, ..Self::structured(lengths, steps) }
            }
            // Enough members for threads to share.
            130 => Self::looping(Self::structured(long_and_short(dice, 8200..12_000), 1), dice),
            131..137 => Self::looping(Self::structured(long_and_short(dice, 40..200), 1), dice),
            137..158 => Self::looping(small, dice),
            _ => small,
        }
    }

    pub fn small(dice: &mut Dice) -> Self {
        let lengths = three_of(dice, &[1, 2, 2, 3, 3, 4, 5]);
        let (inputs, steps) = (1 + dice.below(4), 2 + dice.below(12));
        Self { lengths, inputs, steps, elements: 400, mix: Mix::Operations, last: None, nesting: 0 }
    }

    fn structured(lengths: Vec<usize>, steps: usize) -> Self {
        let elements = 3 * lengths.iter().product::<usize>();
        Self {
            lengths,
            inputs: 2 + steps % 2,
            steps,
            elements,
            mix: Mix::Idioms,
            last: None,
            nesting: 0,
        }
    }

    fn looping(self, dice: &mut Dice) -> Self {
        let steps = self.steps.min(1 + dice.below(3));
        Self { steps, mix: Mix::Loops, last: (steps == 1).then(|| loops::draw(dice)), ..self }
    }

    /// The scale of a body within this program.
    pub fn inner(&self, dice: &mut Dice) -> Self {
        let (steps, mix) = (1 + dice.below(4), dice.pick(&[Mix::Body, Mix::ElementwiseBody]));
        Self { steps, mix, last: None, nesting: self.nesting + 1, ..self.clone() }
    }

    /// The size below which a value has lost this scale's long axes.
    pub fn ample(&self) -> usize {
        if self.elements > 400 { self.elements / 8 } else { 0 }
    }

    /// Inputs broadcast against each other. Where size matters, the first has it all.
    pub fn input_shape(&self, number: usize, dice: &mut Dice) -> Vec<usize> {
        if number == 0 && self.ample() > 0 {
            return self.lengths.clone();
        }
        let rank = dice.pick(&[0, 1, 2, 2, 3, 3, 3]);
        self.lengths[3 - rank..].iter().map(|&len| if dice.one_in(5) { 1 } else { len }).collect()
    }
}

/// One or two axes of 17 or more, and short ones, in any order, with about this many elements.
fn long_and_short(dice: &mut Dice, elements: std::ops::Range<usize>) -> Vec<usize> {
    let short = dice.pick(&SHORT);
    let rest = (elements.start + dice.below(elements.len())) / short;
    let middle = match rest.isqrt().checked_sub(16) {
        Some(room @ 1..) if dice.one_in(2) => 17 + dice.below(room),
        _ => dice.pick(&SHORT[..if short > 4 { 6 } else { 8 }]),
    };
    let lengths = [short, middle, (rest / middle).max(17)];
    dice.shuffled(3).iter().map(|&axis| lengths[axis]).collect()
}
