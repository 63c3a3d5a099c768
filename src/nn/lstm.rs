//! Long short-term memory, for one step or a whole sequence.

use super::layers::glorot;
use super::named;
use crate::error::{composite, ensure};
use crate::{Array, DType, Device, Error, Key, Result, Tree, broadcast_many, scan};

/// A long short-term memory layer. Its state is a separate value, which each call takes and returns.
///
/// The weights' last axis holds the input, forget, candidate and output gates, in PyTorch's order:
///
/// ```text
/// i, f, g, o = x·input_weight + hidden·hidden_weight + bias
/// cell'      = sigmoid(f)·cell + sigmoid(i)·tanh(g)
/// hidden'    = sigmoid(o)·tanh(cell')
/// ```
///
/// ```
/// use dualcast::{nn::Lstm, *};
///
/// let device = Device::best();
/// let lstm = Lstm::new(&Key::new(0), 3, 8, DType::F32, &device);
/// let (times, batch) = (5, 2);
/// let sequence = Array::ones([times, batch, 3], DType::F32, &device);
///
/// let (outputs, state) = lstm.apply(&sequence, &lstm.zero_state([batch]));
/// assert_eq!(outputs.shape()?, [times, batch, 8]);
/// assert_eq!(lstm.step(&sequence.slice(0), &state).hidden.shape()?, [batch, 8]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Tree)]
pub struct Lstm {
    /// Of shape `[inputs, 4·width]`.
    pub input_weight: Array,
    /// Of shape `[width, 4·width]`.
    pub hidden_weight: Array,
    /// Of shape `[4·width]`.
    pub bias: Array,
}

/// What an [`Lstm`] carries from step to step. Both arrays have the shape `[.., width]`.
#[derive(Clone, Debug, Tree)]
pub struct LstmState {
    /// The latest output.
    pub hidden: Array,
    /// The memory behind it.
    pub cell: Array,
}

impl LstmState {
    fn failed(error: Error) -> Self {
        Self { hidden: Err(error.clone()).into(), cell: Err(error).into() }
    }
}

impl Lstm {
    /// A layer with weights drawn as in [`Dense::new`](super::Dense::new). The forget gate's bias
    /// is 1 and the others' 0, so that at first the cell remembers.
    #[track_caller]
    pub fn new(key: &Key, inputs: usize, width: usize, dtype: DType, device: &Device) -> Self {
        let ([first, second], gates) = (key.split(), width.saturating_mul(4));
        let forget_gate = width..width.saturating_mul(2);
        let bias = || Ok(Array::zeros([gates], dtype, device).set_slice(forget_gate, 1.0));
        Self {
            input_weight: named("Lstm::new", || Ok(glorot(&first, [inputs, gates], dtype, device))),
            hidden_weight: named("Lstm::new", || {
                Ok(glorot(&second, [width, gates], dtype, device))
            }),
            bias: named("Lstm::new", bias),
        }
    }

    /// The state before any input, for a batch of this shape.
    #[track_caller]
    pub fn zero_state(&self, batch: impl AsRef<[usize]>) -> LstmState {
        let zeros = named("Lstm::zero_state", || {
            // The sum is never computed: it only lends its shape, type and device.
            let row = self.hidden_weight.sum_axes(-1).zeros_like();
            Ok(row.broadcast_to([batch.as_ref(), row.shape()?].concat()))
        });
        LstmState { hidden: zeros.clone(), cell: zeros }
    }

    /// The state after one input of shape `[.., inputs]`.
    #[track_caller]
    pub fn step(&self, x: &Array, state: &LstmState) -> LstmState {
        composite("Lstm::step", || Ok(self.advance(&x.matmul(&self.input_weight), state)))
            .unwrap_or_else(LstmState::failed)
    }

    /// Runs over a sequence of shape `[times, .., inputs]`. Returns all outputs, of shape
    /// `[times, .., width]`, and the last state.
    ///
    /// It is one [`scan`], so its cost to build does not grow with the times, and outside a
    /// transform it runs at once.
    #[track_caller]
    pub fn apply(&self, sequence: &Array, state: &LstmState) -> (Array, LstmState) {
        composite("Lstm::apply", || self.scanned(sequence, state))
            .unwrap_or_else(|error| (Err(error.clone()).into(), LstmState::failed(error)))
    }

    fn scanned(&self, sequence: &Array, state: &LstmState) -> Result<(Array, LstmState)> {
        check_sequence(sequence)?;
        // One tall product serves all times.
        let drives = sequence.matmul(&self.input_weight);

        // A step may broadcast or promote the state, but a carry must not change. This step is never
        // computed: it lends its shape, type and device.
        let next = self.advance(&drives.slice(0), state).hidden;
        let shape = next.shape()?;
        let [hidden, cell] =
            [&state.hidden, &state.cell].map(|part| part.convert_like(&next).broadcast_to(shape));

        let step = |state: &LstmState, drive: &Array| {
            let state = self.advance(drive, state);
            (state.clone(), state.hidden)
        };
        let (last, outputs) = scan(step, &LstmState { hidden, cell }, &drives)?;
        Ok((outputs, last))
    }

    fn advance(&self, drive: &Array, state: &LstmState) -> LstmState {
        let gates = drive + state.hidden.matmul(&self.hidden_weight) + &self.bias;
        let [i, f, g, o] = gates.split(-1);
        let [hidden, cell] = broadcast_many([&i, &f, &g, &o, &state.cell], |[i, f, g, o, cell]| {
            let cell = f.sigmoid() * cell + i.sigmoid() * g.tanh();
            [o.sigmoid() * cell.tanh(), cell]
        });
        LstmState { hidden, cell }
    }
}

fn check_sequence(sequence: &Array) -> Result<()> {
    let shape = sequence.shape()?;
    ensure!(
        shape.len() >= 2 && shape[0] > 0,
        Shape,
        "a sequence has the shape [times, .., inputs], with one time or more, but this has {shape:?}"
    );
    Ok(())
}
