//! A text as tokens, and the windows of it that training steps see.

use std::collections::BTreeSet;
use std::path::Path;

use dualcast::{Array, Error, Result};

/// The text is a ring, which is read at this many places at once.
pub const LANES: usize = 32;

/// How many characters each lane moves on in one step.
const STRIDE: usize = 32;

pub struct Text {
    /// The distinct characters, in order. A token is a position among them.
    pub alphabet: Vec<char>,
    pub tokens: Vec<i64>,
}

impl Text {
    pub fn read(path: &Path) -> Result<Self> {
        let refuse = |cause: String| Error::user(format!("{}: {cause}", path.display()));
        let text = std::fs::read_to_string(path).map_err(|error| refuse(error.to_string()))?;
        let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
        let alphabet = Vec::from_iter(BTreeSet::from_iter(text.chars()));
        if alphabet.len() < 2 {
            return Err(refuse("a text needs at least two different characters".into()));
        }
        let token = |letter| alphabet.partition_point(|&other| other < letter) as i64;
        let tokens = text.chars().map(token).collect();
        Ok(Self { alphabet, tokens })
    }

    /// Tokens of shape `[STRIDE + 1, LANES]`. Each window starts with the last row of the one before.
    pub fn window(&self, step: u64) -> Array {
        let length = self.tokens.len();
        let start = (step % length as u64) as usize * STRIDE;
        let row = |time: usize| {
            (0..LANES).map(move |lane| self.tokens[(lane * length / LANES + start + time) % length])
        };
        Array::new(Vec::from_iter((0..=STRIDE).flat_map(row)), [STRIDE + 1, LANES])
    }

    pub fn spell(&self, tokens: &[i64]) -> String {
        tokens.iter().map(|&token| self.alphabet[token as usize]).collect()
    }
}
