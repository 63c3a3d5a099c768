//! Counts what became of the proposed steps, and what the plans used.

use std::collections::BTreeMap;
use std::fmt;

use dualcast::Plan;

use super::kinds::Kind;

/// What becomes of a proposal. Anything else, such as an error, fails the test.
#[derive(Clone, Copy)]
pub enum Outcome {
    Kept,
    NoOperands,
    TooLarge,
    NotSmooth,
}

impl Outcome {
    pub fn is_kept(self) -> bool {
        matches!(self, Self::Kept)
    }
}

/// The words by which a printed kernel names the ways in which it fuses.
const MECHANISMS: [&str; 8] =
    ["wraps", "guards", "lookups", "scatters", "packs", "phases", "running sums", "across rows"];

/// The ways in which a plan runs a loop, and the words of a line that shows each.
const LOOPS: [(&str, &str); 6] = [
    ("serial, one member", "serial kernel over []"),
    ("serial, many members", "serial kernel over ["),
    ("replayed, counted", "loop of "),
    ("replayed, with a condition", "loop with a condition:"),
    ("branch", "branch:"),
    ("update in place", IN_PLACE),
];
const IN_PLACE: &str = "taken over or copied";

/// From this many positions on, a kernel spans many tiles and blocks, and the CPU compiles it.
const LARGE: usize = 8192;

/// A kind that is proposed this often must be kept at least once.
const FAIR_TRIAL: u64 = 300;

#[derive(Default)]
pub struct Tally {
    /// For each kind of step, the count of each [`Outcome`].
    steps: BTreeMap<&'static str, [u64; 4]>,
    /// For each mechanism, the small kernels that use it and the large ones.
    mechanisms: [[u64; 2]; MECHANISMS.len()],
    loops: [u64; LOOPS.len()],
}

impl Tally {
    pub fn count_step(&mut self, kind: &Kind, outcome: Outcome) {
        self.steps.entry(kind.name).or_default()[outcome as usize] += 1;
    }

    pub fn count_mechanisms(&mut self, plan: &Plan) {
        for line in plan.to_string().lines() {
            // An update counts only within a loop's body, which is indented.
            let shows =
                |words: &str| line.contains(words) && (words != IN_PLACE || line.starts_with(' '));
            if let Some(way) = LOOPS.iter().position(|(_, words)| shows(words)) {
                self.loops[way] += 1;
            }
            let Some((_, rest)) = line.split_once("kernel over [") else { continue };
            let (lengths, words) = rest.split_once(']').unwrap();
            let lengths = lengths.split_terminator(", ").map(|len| len.parse::<usize>().unwrap());
            let is_large = lengths.product::<usize>() >= LARGE;
            for (word, counts) in MECHANISMS.iter().zip(&mut self.mechanisms) {
                counts[usize::from(is_large)] += u64::from(words.contains(word));
            }
        }
    }

    pub fn has_kept(&self, kind: &Kind) -> bool {
        self.steps.get(kind.name).is_some_and(|&[kept, ..]| kept > 0)
    }

    pub fn assert_every_mechanism_ran_at_both_sizes(&self) {
        for (word, [small, large]) in MECHANISMS.iter().zip(self.mechanisms) {
            assert!(small > 0 && large > 0, "{small} small and {large} large kernels have {word}");
        }
    }

    pub fn assert_loops_ran_in_every_way(&self) {
        for ((way, _), count) in LOOPS.iter().zip(self.loops) {
            assert!(count > 0, "no plan has: {way}");
        }
    }

    pub fn assert_no_kind_is_always_dropped(&self) {
        for (name, counts @ [kept, ..]) in &self.steps {
            let proposed: u64 = counts.iter().sum();
            assert!(*kept > 0 || proposed < FAIR_TRIAL, "{name} was dropped all {proposed} times");
        }
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let add = |totals: &mut [u64], counts: &[u64]| {
            totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
        };
        tallies.fold(Self::default(), |mut total, tally| {
            for (name, counts) in &tally.steps {
                add(total.steps.entry(name).or_default(), counts);
            }
            add(total.mechanisms.as_flattened_mut(), tally.mechanisms.as_flattened());
            add(&mut total.loops, &tally.loops);
            total
        })
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:28}    proposed        kept no operands   too large  not smooth", "step")?;
        for (name, counts) in &self.steps {
            write!(f, "{name:28}{:12}", counts.iter().sum::<u64>())?;
            counts.iter().try_for_each(|count| write!(f, "{count:12}"))?;
            writeln!(f)?;
        }
        writeln!(f, "\nloops")?;
        for ((way, _), count) in LOOPS.iter().zip(self.loops) {
            writeln!(f, "{way:28}{count:12}")?;
        }
        writeln!(f, "\n{:28}       small       large", "kernels with")?;
        let mut rows = MECHANISMS.iter().zip(self.mechanisms);
        rows.try_for_each(|(word, [small, large])| writeln!(f, "{word:28}{small:12}{large:12}"))
    }
}
