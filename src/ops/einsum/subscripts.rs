//! Reads the subscripts of an einsum, and checks them against the operands' shapes.

use super::factor::{LABELS, Labels};
use crate::error::{Result, ensure, error};
use crate::shape::MAX_RANK;

/// The axes under `...` have the labels below [`MAX_RANK`], aligned at the right. These follow.
const LETTERS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const _: () = assert!(MAX_RANK + LETTERS.len() <= LABELS);

/// A label for each axis of each operand and of the result.
pub(super) struct Subscripts {
    pub inputs: Vec<Labels>,
    pub output: Labels,
    /// The length of each label, after broadcasting.
    pub lengths: [usize; LABELS],
}

impl Subscripts {
    pub fn parse(text: &str, shapes: &[&[usize]]) -> Result<Self> {
        let (inputs, output) = match text.split_once("->") {
            Some((inputs, output)) => (inputs, Some(Term::parse(output)?)),
            None => (text, None),
        };
        let terms: Vec<Term<'_>> = inputs.split(',').map(Term::parse).collect::<Result<_>>()?;
        let (named, given) = (terms.len(), shapes.len());
        ensure!(named == given, Argument, "{text:?} is for {named} arrays, but got {given}");

        let (mut inputs, mut unnamed) = (Vec::new(), 0);
        for (number, (term, shape)) in terms.iter().zip(shapes).enumerate() {
            let (text, named) = (term.text, term.letters.len());
            ensure!(
                named == shape.len() || named < shape.len() && term.ellipsis.is_some(),
                Shape,
                "{text:?} names {named} axes, but operand {number} has shape {shape:?}"
            );
            unnamed = unnamed.max(shape.len() - named);
            inputs.push(term.labels(shape.len() - named));
        }
        let uses = |label: usize| inputs.iter().flatten().filter(|&&used| used == label).count();
        let output = match output {
            Some(term) => term.as_output(unnamed, uses)?,
            None => {
                let single = (MAX_RANK..LABELS).filter(|&label| uses(label) == 1);
                (MAX_RANK - unnamed..MAX_RANK).chain(single).collect()
            }
        };
        Ok(Self { lengths: lengths(&inputs, shapes)?, inputs, output })
    }
}

/// The subscripts of one array.
struct Term<'a> {
    text: &'a str,
    letters: Labels,
    /// How many letters come before `...`.
    ellipsis: Option<usize>,
}

impl<'a> Term<'a> {
    fn parse(text: &'a str) -> Result<Self> {
        let text = text.trim();
        let letters = |part: &str| -> Result<Labels> {
            part.chars().filter(|c| !c.is_whitespace()).map(|c| label(c, text)).collect()
        };
        let Some((before, after)) = text.split_once("...") else {
            return Ok(Self { text, letters: letters(text)?, ellipsis: None });
        };
        let mut all = letters(before)?;
        let ellipsis = Some(all.len());
        all.extend(letters(after)?);
        Ok(Self { text, letters: all, ellipsis })
    }

    /// With this many axes under `...`.
    fn labels(&self, unnamed: usize) -> Labels {
        let mut labels = self.letters.clone();
        labels.insert_many(self.ellipsis.unwrap_or(0), MAX_RANK - unnamed..MAX_RANK);
        labels
    }

    fn as_output(&self, unnamed: usize, uses: impl Fn(usize) -> usize) -> Result<Labels> {
        let text = self.text;
        for (place, &label) in self.letters.iter().enumerate() {
            let (name, is_new) = (name(label), !self.letters[..place].contains(&label));
            ensure!(uses(label) > 0, Argument, "the result has {name}, but no operand does");
            ensure!(is_new, Argument, "the result {text:?} has {name} twice: use diag_embed");
        }
        ensure!(
            unnamed == 0 || self.ellipsis.is_some(),
            Argument,
            "the result {text:?} lacks the operands' \"...\", which stands for {unnamed} axes"
        );
        Ok(self.labels(unnamed))
    }
}

fn label(letter: char, term: &str) -> Result<usize> {
    LETTERS.find(letter).map(|place| MAX_RANK + place).ok_or_else(|| {
        let cause = match letter {
            '.' => "dots come as one \"...\" for each array",
            '-' | '>' => "one \"->\" comes before the result",
            ',' => "there is only one result",
            _ => "a label is a letter from a to z or A to Z",
        };
        error!(Argument, "cannot read {letter:?} in {term:?}: {cause}")
    })
}

/// What an error calls a label.
fn name(label: usize) -> String {
    match label.checked_sub(MAX_RANK) {
        Some(place) => format!("label '{}'", &LETTERS[place..=place]),
        None => format!("axis -{} of \"...\"", MAX_RANK - label),
    }
}

fn lengths(inputs: &[Labels], shapes: &[&[usize]]) -> Result<[usize; LABELS]> {
    let (mut lengths, mut sources) = ([1; LABELS], [0; LABELS]);
    for (number, (labels, shape)) in inputs.iter().zip(shapes).enumerate() {
        for (&label, &len) in labels.iter().zip(*shape) {
            ensure!(
                labels.iter().zip(*shape).all(|(&other, &n)| other != label || n == len),
                Shape,
                "{} takes a diagonal of axes of unequal lengths: operand {number} has shape {shape:?}",
                name(label)
            );
            let (known, source) = (lengths[label], sources[label]);
            ensure!(
                len == known || len == 1 || known == 1,
                Shape,
                "{} has length {known} in operand {source}, but {len} in operand {number}",
                name(label)
            );
            if known == 1 {
                (lengths[label], sources[label]) = (len, number);
            }
        }
    }
    Ok(lengths)
}
