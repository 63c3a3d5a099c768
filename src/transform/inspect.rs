//! Shows what a computation would run.

use std::fmt;

use super::nesting::transform;
use super::trace::ClosedGraph;
use super::tree::{self, IntoTree, Tree};
use crate::backend;
use crate::error::Result;
use crate::graph::{Control, Exit, Graph};
use crate::plan::{self as planner, Fusion, Segment, Step};

/// The plan that computes `f(x)`. The closure is traced as by [`compile`](crate::compile), and the
/// plan is not run.
///
/// ```
/// use dualcast::*;
///
/// let x = Array::ones([1000], DType::F32, &Device::cpu());
/// let plan = plan(|x| value_and_grad(|x| x.swish().sum(), x), &x)?;
/// println!("{plan}");
/// assert_eq!(plan.steps(), 1);
/// assert!(plan.kernels()[0].cuda_source().contains("__global__"));
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn plan<X: Tree, R: IntoTree>(f: impl FnOnce(&X) -> R, x: &X) -> Result<Plan> {
    transform("plan", || {
        let (traced, _) =
            ClosedGraph::of_tree(|x| f(x).into_tree(), x, &tree::metas(&x.leaves())?)?;
        Plan::new(&traced.graph, Fusion::On)
    })
}

/// The steps of a computation, in order. It prints one line for each, in a form that may change.
#[derive(Clone, Debug)]
pub struct Plan {
    lines: Vec<String>,
    kernels: Vec<Kernel>,
    bytes: usize,
}

impl Plan {
    pub(super) fn new(graph: &Graph, fusion: Fusion) -> Result<Self> {
        let mut plan = Self { lines: Vec::new(), kernels: Vec::new(), bytes: 0 };
        plan.add(&planner::Plan::new(graph, fusion)?, graph.inputs.len());
        Ok(plan)
    }

    fn add(&mut self, planner::Plan { bases, slots, segments, .. }: &planner::Plan, inputs: usize) {
        for segment in segments {
            match segment {
                Segment::Steps { device, steps, .. } => {
                    self.lines.extend(steps.iter().map(|step| format!("{device}: {step}")));
                    let is_kernel =
                        |step: &&Step| matches!(step, Step::Kernel(_) | Step::Serial(_));
                    self.kernels.extend(steps.iter().filter(is_kernel).cloned().map(Kernel));
                }
                Segment::Loop(replay) => {
                    let Control { steps, exit, .. } = replay.control;
                    self.lines.push(match exit {
                        Exit::Never => format!("loop of {steps} steps:"),
                        _ if steps == 1 => "branch:".into(),
                        _ => "loop with a condition:".into(),
                    });
                    let first = self.lines.len();
                    self.add(&replay.body, replay.operands.len());
                    self.lines[first..].iter_mut().for_each(|line| line.insert_str(0, "  "));
                }
                Segment::Donate { from, .. } => {
                    self.lines.push(format!("{} bytes, taken over or copied", slots[*from].bytes));
                }
                &Segment::Copy { from, to } => {
                    let [source, target] = [from, to].map(|slot| bases[slots[slot].base].device);
                    self.lines
                        .push(format!("{source}: copy of {} bytes to {target}", slots[from].bytes));
                }
                Segment::Opaque { .. } => self.lines.push("call of an opaque function".into()),
            }
        }
        self.bytes =
            bases[inputs..].iter().fold(self.bytes, |bytes, base| bytes.saturating_add(base.bytes));
    }

    /// The number of steps: kernels, matrix products, FFTs, copies and the like. Those of a loop's
    /// body count once.
    pub fn steps(&self) -> usize {
        self.lines.len()
    }

    /// The fused kernels, in order.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// The bytes that a run needs for its results and temporaries.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines
            .iter()
            .zip(1..)
            .try_for_each(|(line, number)| writeln!(f, "{number:3}. {line}"))?;
        write!(f, "{} bytes of results and temporaries", self.bytes)
    }
}

/// One pass over memory that evaluates a scalar program at each position, or a whole loop for each
/// member of a batch. It prints as that program.
#[derive(Clone, Debug)]
pub struct Kernel(Step);

impl Kernel {
    /// The CUDA C++ that a GPU compiles for this kernel. Asking for it needs no GPU.
    pub fn cuda_source(&self) -> String {
        backend::cuda_source(&self.0)
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Step::Kernel(kernel) => write!(f, "{kernel}\n{}", kernel.program),
            Step::Serial(kernel) => write!(f, "{}\n{}", self.0, kernel.program),
            other => other.fmt(f),
        }
    }
}
