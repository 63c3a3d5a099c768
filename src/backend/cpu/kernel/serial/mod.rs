//! Serial kernels. A *group* of 4 to 32 members runs side by side, one in each lane, on a frame that
//! has a place for each value.
//!
//! `compile` sorts each loop's statements so that its floating-point arithmetic forms few stretches,
//! each of which becomes machine code. `run` steps through those and the actions between them.

mod compile;
mod run;

use smallvec::SmallVec;

use super::native::Straight;
use super::routine::Routine;
use crate::plan::Check;
use crate::plan::serial::Port;
use crate::scalar::program::{Kind, Literal};
use crate::shape::Shape;

/// The lanes that a routine takes at once, and the fewest in a group.
const BLOCK: usize = 4;

/// A serial kernel that is ready to run. Values are named by their offsets in a frame.
pub(in crate::backend::cpu) struct Launch {
    members: Shape,
    ports: Vec<Port>,
    lanes: usize,
    actions: Vec<Action>,
    /// Where the values end in a frame, and where the scratch of machine code does.
    frame_bytes: [usize; 2],
    /// About how long a group takes.
    cycles: usize,
}

enum Action {
    Literal {
        to: usize,
        literal: Literal,
        kind: Kind,
    },
    Position {
        to: usize,
        axis: usize,
    },
    /// The calls do the same as the machine code, which may be absent or give up.
    Compute {
        native: Option<Straight>,
        calls: Vec<Call>,
    },
    Load(Transfer),
    Store(Transfer),
    Check {
        to: usize,
        from: usize,
        check: Check,
    },
    /// Starts a loop, and goes on behind the action `end` if it takes no step.
    Enter {
        head: Head,
        end: usize,
    },
    /// Ends a step, and goes on behind the action `start` if there is another.
    Again {
        head: Head,
        start: usize,
    },
}

struct Call {
    routine: &'static dyn Routine,
    result: usize,
    operands: [usize; 3],
}

/// Loads or stores that differ only in their offsets. All of this counts bytes.
struct Transfer {
    port: usize,
    /// Counters, which are the same in every lane and kept only in the first, each with its stride.
    counters: SmallVec<[(usize, isize); 2]>,
    indices: SmallVec<[(usize, isize); 2]>,
    /// Each value, and its element's offset.
    values: Vec<(usize, isize)>,
    /// How far away the elements of a later step are, if the processor would not foresee them.
    ahead: Option<isize>,
}

/// What a loop does before each step.
struct Head {
    /// Copies to the carries, in order, each to one value from another: of narrow lanes, and of wide.
    moves: [Vec<(usize, usize)>; 2],
    counter: usize,
    first: i64,
    stride: i64,
    end: i64,
    guard: Option<usize>,
}
