//! Layers and losses, written on the public API alone.
//!
//! A layer is a plain struct of arrays, and so a [`Tree`](crate::Tree). A model is your own struct
//! of layers, and an activation is any elementwise method or closure. Features lie along the last
//! axis, and the axes before it are the batch.
//!
//! ```
//! use dualcast::nn::{Dense, logit_cross_entropy};
//! use dualcast::*;
//!
//! #[derive(Tree)]
//! struct Classifier {
//!     hidden: Dense,
//!     output: Dense,
//! }
//!
//! let (device, [a, b, c]) = (Device::best(), Key::new(0).split());
//! let model = Classifier {
//!     hidden: Dense::new(&a, 4, 16, DType::F32, &device),
//!     output: Dense::new(&b, 16, 3, DType::F32, &device),
//! };
//! let samples = c.normal([2, 4], DType::F32, &device);
//! let classes = Array::new([2_i64, 0], [2]).to(&device);
//!
//! let loss = |model: &Classifier| {
//!     let logits = model.output.apply(&model.hidden.apply(&samples).swish());
//!     logit_cross_entropy(&logits, &classes)
//! };
//! assert_eq!(grad(loss, &model)?.hidden.weight.shape()?, [4, 16]);
//! # Ok::<(), Error>(())
//! ```

mod attention;
mod conv;
mod labels;
mod layers;
mod losses;
mod lstm;
mod norms;
mod pool;
mod sliding;

pub use attention::{Attention, attention};
pub use conv::{Conv, conv, conv_transpose};
pub use labels::{CrossEntropy, logit_binary_cross_entropy};
pub use layers::{Dense, Embedding, dropout};
pub use losses::{cross_entropy, logit_cross_entropy, mean_squared_error};
pub use lstm::{Lstm, LstmState};
pub use norms::{BatchNorm, LayerNorm, RmsNorm};
pub use pool::{Resampling, max_pool, mean_pool, resize};
pub use sliding::Sliding;

use crate::error::composite;
use crate::{Array, Result};

/// An array that carries any error, under the name of the operation and with the caller's line.
#[track_caller]
fn named(operation: &'static str, body: impl FnOnce() -> Result<Array>) -> Array {
    composite(operation, body).into()
}
