//! Steps in words.

use crate::graph::Precision;
use std::fmt;

use super::serial::Statement;
use super::{
    EdgeKind, Fft, Kernel, Layout, Matmul, Routines, RunningSum, SinkKind, Source, Step, Update,
};

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kernel(kernel) => kernel.fmt(f),
            Self::Serial(kernel) => {
                let is_loop = |statement: &&Statement| matches!(statement, Statement::Repeat(_));
                let (all, loops) =
                    (kernel.statements().count(), kernel.statements().filter(is_loop).count());
                write!(
                    f,
                    "serial kernel over {:?}: {all} statements, loops {loops}",
                    kernel.members
                )
            }
            Self::Update(Update { dtype, groups, outer, len, width, inner, .. }) => {
                let outer = groups * outer;
                write!(f, "update of {width} along the middle of [{outer}, {len}, {inner}] {dtype}")
            }
            Self::Matmul(Matmul { dtype, precision, batch, m, n, k, accumulate, .. }) => {
                let sum = if *accumulate { ", added in place" } else { "" };
                write!(f, "matmul of {batch} × [{m}, {k}]·[{k}, {n}] {dtype}{sum}")?;
                match precision {
                    Precision::Full => Ok(()),
                    less => write!(f, ", {less:?} allowed"),
                }
            }
            Self::Convolve(step) => {
                let ([a, b, _], result) = (&step.shapes, step.kind.result);
                write!(f, "convolution's {result:?} from {a:?} and {b:?} {}", step.dtype)
            }
            Self::Fft(Fft { kind, dtype, batch, lengths, .. }) => {
                write!(f, "fft ({kind:?}) of {batch} × {lengths:?} {dtype}")
            }
            Self::Routines(Routines { routine, dtype, batch, columns, rows, .. }) => {
                write!(f, "{routine:?} of {batch} × [{rows}, {columns}] {dtype}")
            }
            Self::RunningSum(RunningSum { dtype, outer, len, inner, .. }) => {
                write!(f, "running sum along the middle of [{outer}, {len}, {inner}] {dtype}")
            }
        }
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sources = |is: fn(&Source) -> bool| self.sources.iter().filter(|s| is(s)).count();
        let sinks = |is: fn(SinkKind) -> bool| self.sinks.iter().filter(|s| is(s.kind)).count();
        let edges = |is: fn(EdgeKind) -> bool| {
            let layouts = self.sources.iter().filter_map(Source::layout);
            layouts.filter(|layout| layout.edges.iter().any(|edge| is(edge.kind))).count()
        };
        let phases = self.levels().iter().map(|level| level.phase + 1).max().filter(|&n| n > 1);
        let counts = [
            ("reads", sources(|source| matches!(source, Source::Array(_)))),
            ("wraps", edges(|kind| matches!(kind, EdgeKind::Jump(_)))),
            ("guards", edges(|kind| !matches!(kind, EdgeKind::Jump(_)))),
            ("packs", self.packs()),
            ("lookups", sources(|source| matches!(source, Source::Lookup(_)))),
            ("phases", phases.unwrap_or(0)),
            ("running sums", sources(|source| matches!(source, Source::Running { .. }))),
            ("writes", sinks(|kind| kind == SinkKind::Store)),
            ("reduces", sinks(|kind| matches!(kind, SinkKind::Reduce(_) | SinkKind::Total(_)))),
            ("across rows", sinks(|kind| matches!(kind, SinkKind::Across(_)))),
            ("scatters", sinks(|kind| matches!(kind, SinkKind::Scatter { .. }))),
        ];
        write!(f, "kernel over {:?}: {} instructions", self.dims, self.program.instructions.len())?;
        counts.iter().filter(|(_, n)| *n > 0).try_for_each(|(what, n)| write!(f, ", {what} {n}"))
    }
}

impl Kernel {
    /// How many arrays it reads or writes as several neighbouring fields.
    fn packs(&self) -> usize {
        let read = self.sources.iter().filter_map(|source| source.slot().zip(source.layout()));
        let written = self.sinks.iter().map(|sink| (sink.view.slot, &sink.view.layout));
        let mut fields: Vec<(_, &Layout)> =
            read.chain(written).filter(|x| x.1.is_field()).collect();
        fields.sort_by_key(|(slot, layout)| (*slot, layout.offset));
        let arrays = fields.chunk_by(|a, b| a.0 == b.0);
        arrays.filter(|own| own[0].1.offset != own[own.len() - 1].1.offset).count()
    }
}
