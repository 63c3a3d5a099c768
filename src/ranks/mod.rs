//! Jobs of several processes, started by `mpirun` or `srun`: differentiable collectives over trees.
//!
//! **The function that is differentiated is the sum of all ranks' losses.** Each rank gets that sum's
//! gradient in its own arguments. Without the feature `mpi`, a process is a world of one.
//!
//! ```
//! use dualcast::{ranks::World, *};
//!
//! let world = World::join()?;
//! let own = Array::new([1.0, 2.0, 3.0], [3]).slice(world.share(3));
//! let (loss, slope) = world.value_and_grad(|w| (w * &own).abs2().sum(), &Array::scalar(2.0))?;
//! assert_eq!((loss.item::<f64>()?, slope.item::<f64>()?), (56.0, 56.0));
//! # Ok::<(), Error>(())
//! ```

mod fft;
mod packing;
mod split;

use std::fmt;
use std::ops::Range;

use crate::array::collectives;
use crate::backend::{self, ranks, ranks::Ranks};
use crate::error::{composite, ensure};
use crate::{Array, DType, Device, IntoTree, Result, Tree, value_and_grad};

/// This process's place among the *ranks* of its job.
///
/// All ranks must call the same collectives in the same order, under the same transforms. Otherwise all
/// get an error, as they do when one of them fails or ends. After that, every collective fails.
#[derive(Clone, Copy)]
pub struct World(&'static Ranks);

impl World {
    /// The world that this process has joined, or else that of the whole job. This starts MPI if nobody
    /// has, and then ends it at exit.
    pub fn join() -> Result<Self> {
        ranks::join(None).map(Self)
    }

    /// [`join`](Self::join) for the ranks of a communicator, as `MPI_Comm_c2f` gives it. It must come
    /// first. The caller keeps the communicator, and ends MPI.
    ///
    /// # Safety
    /// The handle is that of a live intracommunicator, and no other thread calls MPI during a
    /// collective unless MPI was started for that.
    #[expect(unsafe_code, reason = "takes other code's handle")]
    pub unsafe fn adopt(communicator: i32) -> Result<Self> {
        ranks::join(Some(communicator)).map(Self)
    }

    /// This process's number, from 0.
    pub fn rank(self) -> usize {
        self.0.rank
    }

    /// How many ranks there are.
    pub fn size(self) -> usize {
        self.0.size
    }

    /// This rank's card, which the ranks of a node take in turn, or the CPU if the node has none.
    pub fn device(self) -> Result<Device> {
        match backend::card_count() {
            0 => Ok(Device::cpu()),
            cards => Device::cuda(self.0.local_rank % cards),
        }
    }

    /// This rank's *share* of an axis of this length. The first ranks get one more if it does not divide.
    pub fn share(self, len: usize) -> Range<usize> {
        self.share_of(self.rank(), len)
    }

    fn share_of(self, rank: usize, len: usize) -> Range<usize> {
        crate::shape::share(len, self.size(), rank)
    }

    /// Runs a collective. The other ranks learn of its error, and so do not wait for this one.
    #[track_caller]
    fn together<T>(self, name: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
        composite(name, || collectives::check_allowed().and_then(|()| body()))
            .inspect_err(ranks::announce)
    }

    /// The sum of all ranks' trees, on every rank. `Bool`s count as `I64`s. Small leaves travel together.
    #[track_caller]
    pub fn sum<T: Tree>(self, x: &T) -> Result<T> {
        self.together("sum over ranks", || self.summed("a sum", &x.map_leaves(summable)))
    }

    /// The tree of the rank `root`, on every rank. The others' only show its shapes and types.
    #[track_caller]
    pub fn broadcast<T: Tree>(self, x: &T, root: usize) -> Result<T> {
        self.together("broadcast from a rank", || {
            ensure!(root < self.size(), Argument, "there is no rank {root} among {}", self.size());
            // Adding −0 changes no number, not even a zero's sign.
            let term = |leaf: &Array| match summable(leaf) {
                own if self.rank() == root => own,
                own => -own.zeros_like(),
            };
            let sums =
                self.summed(&format!("a broadcast from rank {root}"), &x.map_leaves(term))?;
            sums.zip_leaves(x, |sum, leaf| sum.convert_like(leaf))
        })
    }

    /// For parameters that all ranks share and data that they split: the sum of their losses `f(x)`, and
    /// its gradient, on every rank.
    #[track_caller]
    pub fn value_and_grad<X: Tree, R: IntoTree<Tree = Array>>(
        self,
        f: impl FnOnce(&X) -> R,
        x: &X,
    ) -> Result<(Array, X)> {
        let own = value_and_grad(f, x);
        self.together("value_and_grad over ranks", || {
            let own = own?;
            // A rank without data may have a constant for its loss, of any precision and device.
            let device = own.1.leaves().first().unwrap_or(&own.0).device()?;
            let gradients = own.1.map_leaves(summable);
            let sums = self
                .summed("a sum of gradients", &(own.0.cast(DType::F64).to(&device), gradients))?;
            sums.zip_leaves(&own, |sum, leaf| sum.convert_like(leaf))
        })
    }
}

/// A leaf in the type that its sum has: a mask counts as integers.
fn summable(leaf: &Array) -> Array {
    leaf.sum_axes([0; 0])
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "World(rank {} of {})", self.rank(), self.size())
    }
}
