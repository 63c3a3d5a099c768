//! Optimisers, written on the public API alone.
//!
//! An [`Optimizer`] such as [`Sgd`] or [`Adam`] takes one step from a gradient. Its update is pure
//! and its [`State`] is a tree, so a whole training step can be compiled, and saved. [`Lbfgs`] is a
//! driver with a loop of its own, since its line search reads values. [`LeastSquares`] is a traced
//! loop, so it can be batched and differentiated.
//!
//! All of them treat a complex parameter as two real ones, leave frozen, integer and key leaves as
//! they are, and keep each parameter's type and device.
//!
//! ```
//! use dualcast::optim::{Adam, Optimizer, State};
//! use dualcast::*;
//!
//! let adam = Adam::default();
//! let train = compile(|(x, state, rate): &(Array, State<Adam>, Array)| {
//!     let gradient = grad(|x| (x - 3.0).abs2().sum(), x)?;
//!     adam.update(x, &gradient, state, rate)
//! });
//!
//! let mut x = Array::zeros([2], DType::F32, &Device::best());
//! let mut state = adam.init(&x)?;
//! for step in 0..200 {
//!     // The rate is an argument, so the schedule costs no new trace.
//!     (x, state) = train.call(&(x, state, Array::scalar(0.5 * 0.98_f64.powi(step))))?;
//! }
//! assert!((x - 3.0).abs().max().item::<f32>()? < 1e-3);
//! # Ok::<(), Error>(())
//! ```

mod bounds;
mod lbfgs;
mod least_squares;
mod line_search;
mod optimizer;
mod parameters;
mod recipe;
mod rules;

pub use lbfgs::{Lbfgs, LbfgsFor, Minimum, Stop};
pub use least_squares::{Fit, LeastSquares, Robust};
pub use optimizer::{Optimizer, State};
pub use recipe::{Decayed, Schedule, batches, clip_by_norm};
pub use rules::{Adam, Sgd};
