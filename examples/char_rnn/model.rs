//! The network: its loss on a window of text, and how it writes.

use dualcast::nn::{Dense, Embedding, Lstm, LstmState, logit_cross_entropy};
use dualcast::*;

const EMBEDDING_WIDTH: usize = 32;

/// Below 1, likely characters are drawn more often than the model predicts them.
const TEMPERATURE: f64 = 0.7;

#[derive(Tree)]
pub struct Model {
    embedding: Embedding,
    pub lstm: Lstm,
    output: Dense,
}

impl Model {
    pub fn new(key: &Key, tokens: usize, width: usize, device: &Device) -> Self {
        let [a, b, c] = key.split();
        Self {
            embedding: Embedding::new(&a, tokens, EMBEDDING_WIDTH, DType::F32, device),
            lstm: Lstm::new(&b, EMBEDDING_WIDTH, width, DType::F32, device),
            output: Dense::new(&c, width, tokens, DType::F32, device),
        }
    }

    /// The mean cross-entropy of each token after the first, and the last state.
    pub fn loss(&self, window: &Array, state: &LstmState) -> (Array, LstmState) {
        let (inputs, targets) = (window.slice(..-1), window.slice(1..));
        let (features, state) = self.lstm.apply(&self.embedding.apply(&inputs), state);
        (logit_cross_entropy(&self.output.apply(&features), &targets), state)
    }

    /// Writes on from `first`, feeding each token that it draws back in.
    pub fn sample(
        &self,
        first: i64,
        length: usize,
        key: &Key,
        device: &Device,
    ) -> Result<Vec<i64>> {
        let write = |(token, state): &(Array, LstmState), place: &Array| {
            let state = self.lstm.step(&self.embedding.apply(token), state);
            let logits = self.output.apply(&state.hidden) / TEMPERATURE;
            ((key.fold_in(place).categorical(&logits, -1), state), token.clone())
        };
        let start = (Array::scalar(first).to(device), self.lstm.zero_state([]));
        let (_, tokens) = scan(write, &start, &Array::arange(length, DType::I64, device))?;
        tokens.to_vec()
    }
}
