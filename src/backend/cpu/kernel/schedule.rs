//! Splits a kernel's program into stages, and orders them among the inputs that are derived.
//!
//! A value's *class* is its span and what computes it. Work goes in *rounds*, each of which visits
//! the classes in order, so a value is a round later than an operand of a later class. A stage
//! computes what other classes and the sinks need of its own class in its round, and no more.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, LazyLock};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::native;
use super::reduce::wide;
use super::stage::{Emit, Input, Output, Stage};
use super::tiling::Span;
use crate::backend::cpu::CPU;
use crate::cache::Cache;
use crate::graph::Reduction;
use crate::plan::cost;
use crate::scalar::program::{Id, Kind, Op, Program};

/// The total instructions that each cache keeps.
const CACHED_INSTRUCTIONS: usize = 1 << 18;

/// A value that costs no more than this is computed again, and not kept for a later stage.
const CHEAP: usize = 2;

/// What a schedule needs to know of a source.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    /// In memory, and the same at every position.
    Number,
    Loaded(Span),
    Checked,
    /// With the span of the table's view.
    Lookup(Span),
    /// With the span of the result.
    Row(Reduction, Span),
    Running,
}

/// All that a schedule depends on. No sizes are among it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Outline {
    pub program: Arc<Program>,
    pub sources: Vec<Origin>,
    /// The span over which each sink takes its output, and how.
    pub sinks: Vec<(Span, Emit)>,
    /// Whether stages will be compiled, which makes it worth parting what cannot be from the rest.
    pub is_compiled: bool,
}

/// Room for a tile of one value, or for its accumulators.
#[derive(Clone, Copy)]
pub(super) struct Buffer {
    pub span: Span,
    pub kind: Kind,
    /// Whether a stage fills it.
    pub is_computed: bool,
}

#[derive(Clone)]
pub(super) enum Work {
    Stage(Arc<Stage>),
    /// Fills the buffer `to` with a part of a source that is checked, looked up or a running sum.
    Derive {
        source: usize,
        part: usize,
        from: usize,
        to: usize,
    },
}

impl Work {
    pub fn stage(&self) -> Option<&Arc<Stage>> {
        if let Self::Stage(stage) = self { Some(stage) } else { None }
    }
}

#[derive(Default)]
pub(super) struct Schedule {
    pub buffers: Vec<Buffer>,
    /// The source, the part and the buffer of each value that is loaded before all work. A number
    /// in `F64` may go to a buffer of `F32`.
    pub loads: Vec<(usize, usize, usize)>,
    pub work: Vec<Work>,
    /// The buffer of each part of each of the program's outputs.
    pub outputs: Vec<SmallVec<[usize; 2]>>,
}

impl Schedule {
    /// The span of what `work` fills.
    pub fn span(&self, work: &Work) -> Span {
        match *work {
            Work::Stage(ref stage) => stage.span,
            Work::Derive { to, .. } => self.buffers[to].span,
        }
    }

    /// Whether it goes through a tile's positions once at most.
    pub fn is_one_pass(&self) -> bool {
        self.work.iter().filter(|work| self.span(work) == Span::Both).count() <= 1
    }

    pub fn cached(outline: Outline) -> Arc<Self> {
        static PROGRAMS: LazyLock<Cache<Arc<Program>, ()>> =
            LazyLock::new(|| Cache::new(CACHED_INSTRUCTIONS));
        static SCHEDULES: LazyLock<Cache<Outline, Arc<Schedule>>> =
            LazyLock::new(|| Cache::new(CACHED_INSTRUCTIONS));

        SCHEDULES.get(&outline).unwrap_or_else(|| {
            let weight = outline.program.instructions.len() + 32;
            // The variants of one program count as one compilation.
            if PROGRAMS.get(&outline.program).is_none() {
                CPU.tally.compilations.fetch_add(1, Ordering::Relaxed);
                PROGRAMS.insert(outline.program.clone(), (), weight);
            }
            let schedule = Arc::new(Scheduler::new(&outline).finish());
            SCHEDULES.insert(outline, schedule.clone(), weight);
            schedule
        })
    }
}

/// What computes a value, in the order in which a round visits them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Engine {
    Load,
    Check,
    Lookup,
    Interpreter,
    Double,
    Single,
}

type Class = (Span, Engine);

/// A round, and a class within it.
type Time = (usize, Class);

struct Scheduler<'a> {
    outline: &'a Outline,
    program: &'a Program,
    /// The precision of most of its arithmetic.
    float: Option<Kind>,
    /// The earliest for each value.
    times: Vec<Time>,
    /// The buffer that holds a value over a span.
    held: FxHashMap<(Id, Span), usize>,
    stages: BTreeMap<Time, Vec<(Id, Output)>>,
    derived: Vec<(Time, Work)>,
    schedule: Schedule,
}

impl<'a> Scheduler<'a> {
    fn new(outline: &'a Outline) -> Self {
        let program = &*outline.program;
        let mut this = Self {
            outline,
            program,
            float: native::usual_float(program),
            times: Vec::with_capacity(program.instructions.len()),
            held: FxHashMap::default(),
            stages: BTreeMap::new(),
            derived: Vec::new(),
            schedule: Schedule::default(),
        };
        (0..program.instructions.len()).for_each(|value| this.visit(Id(value as u32)));
        this
    }

    fn op(&self, value: Id) -> Op {
        self.program.instructions[value.index()].op
    }

    fn class(&self, value: Id) -> Class {
        self.times[value.index()].1
    }

    fn is_computed(&self, value: Id) -> bool {
        self.class(value).1 >= Engine::Interpreter && !matches!(self.op(value), Op::Literal(_))
    }

    /// What works on floats of this kind, if any, over `span`.
    fn engine(&self, span: Span, kind: Option<Kind>) -> Engine {
        match kind.filter(|_| self.outline.is_compiled && span != Span::Neither) {
            Some(Kind::F32) => Engine::Single,
            Some(Kind::F64) => Engine::Double,
            _ => Engine::Interpreter,
        }
    }

    fn buffer(&mut self, span: Span, kind: Kind, is_computed: bool) -> usize {
        self.schedule.buffers.push(Buffer { span, kind, is_computed });
        self.schedule.buffers.len() - 1
    }

    /// Finds the time of `value`, and asks for the operands that it takes from buffers.
    fn visit(&mut self, value: Id) {
        let (mut op, kind) = (self.op(value), self.program.kind(value));
        // Most numbers are wanted only in single precision, and a kernel may have dozens.
        if let Op::Cast(from) = op
            && (self.program.kind(from), kind) == (Kind::F64, Kind::F32)
            && self.class(from) == (Span::Neither, Engine::Load)
            && self.op(from).input().is_some_and(|x| self.outline.sources[x] == Origin::Number)
        {
            op = self.op(from);
        }
        let operands = op.operands();
        let span = operands.iter().fold(Span::Neither, |span, &id| span.with(self.class(id).0));
        let origin = op.input().map(|source| self.outline.sources[source]);
        let class = match origin {
            Some(Origin::Loaded(span) | Origin::Row(_, span)) => (span, Engine::Load),
            Some(Origin::Number) => (Span::Neither, Engine::Load),
            Some(Origin::Running) => (Span::Both, Engine::Load),
            Some(Origin::Checked) => (span, Engine::Check),
            Some(Origin::Lookup(view)) => (span.with(view), Engine::Lookup),
            // Any engine can combine masks, so that falls to the one that made them.
            None if kind == Kind::Bool && !matches!(op, Op::Compare(..)) => {
                let made = operands.iter().map(|&id| self.class(id));
                let made = made.filter(|x| x.0 == span && x.1 >= Engine::Interpreter);
                (span, made.map(|x| x.1).max().unwrap_or(self.engine(span, self.float)))
            }
            None => (span, self.engine(span, native::precision(self.program, value))),
        };
        let after = |&id: &Id| self.times[id.index()].0 + usize::from(self.class(id) > class);
        let mut round = operands.iter().map(after).max().unwrap_or(0);
        if let Some(Origin::Row(..) | Origin::Running) = origin {
            round = self.times[operands[0].index()].0 + 1;
        }
        self.times.push((round, class));

        let (Op::Input { index, part } | Op::Derived { index, part, .. }) = op else {
            for operand in operands {
                if self.is_computed(operand) && self.class(operand) != class {
                    self.hold(operand, self.class(operand).0);
                }
            }
            return;
        };
        let (source, part) = (index as usize, usize::from(part));
        let to = self.buffer(class.0, kind, false);
        self.held.insert((value, class.0), to);
        match self.outline.sources[source] {
            Origin::Number | Origin::Loaded(_) => self.schedule.loads.push((source, part, to)),
            Origin::Row(reduction, kept) => {
                let emit = Emit::Fold(reduction, kept);
                let (time, output) = self.request(operands[0], Span::Both, emit);
                let output = Output { result: Some(to), ..output };
                self.stages.entry(time).or_default().push((operands[0], output));
            }
            origin => {
                let span = if origin == Origin::Running { Span::Both } else { span };
                let from = self.hold(operands[0], span);
                self.derived.push(((round, class), Work::Derive { source, part, from, to }));
            }
        }
    }

    /// A new output that takes `value` over `span`, and the earliest stage that can have it.
    fn request(&mut self, value: Id, span: Span, emit: Emit) -> (Time, Output) {
        let (kind, (round, own)) = (self.program.kind(value), self.times[value.index()]);
        let is_own = self.is_computed(value) && own.0 == span;
        if self.is_computed(value) && !is_own {
            self.hold(value, own.0);
        }
        let buffer = match emit {
            Emit::Write => self.buffer(span, kind, true),
            Emit::Fold(_, kept) => self.buffer(kept, wide(kind), true),
        };
        if emit == Emit::Write {
            self.held.insert((value, span), buffer);
        }
        let class = if is_own { own } else { (span, self.engine(span, Some(kind))) };
        ((round, class), Output { emit, kind, buffer, result: None })
    }

    /// The buffer that holds `value` over `span`, as early as it can.
    fn hold(&mut self, value: Id, span: Span) -> usize {
        self.held.get(&(value, span)).copied().unwrap_or_else(|| {
            let (time, output) = self.request(value, span, Emit::Write);
            self.stages.entry(time).or_default().push((value, output));
            output.buffer
        })
    }

    /// Gives each sink's output to the last stage of its class, so that few stages are added.
    fn add_sinks(&mut self) {
        let (sunk, indices) = self.program.outputs.split_at(self.outline.sinks.len());
        let indices: Vec<usize> =
            indices.iter().map(|x| self.hold(x.parts[0], self.class(x.parts[0]).0)).collect();
        let mut requests = Vec::new();
        for (output, &(span, emit)) in sunk.iter().zip(&self.outline.sinks) {
            let mut buffers = SmallVec::new();
            for &value in &output.parts {
                let held = self.held.get(&(value, span)).copied().filter(|_| emit == Emit::Write);
                buffers.push(held.unwrap_or_else(|| match span {
                    // A stage over more sides may need it too.
                    _ if emit == Emit::Write && span != Span::Both => self.hold(value, span),
                    _ => {
                        requests.push((value, self.request(value, span, emit)));
                        requests[requests.len() - 1].1.1.buffer
                    }
                }));
            }
            self.schedule.outputs.push(buffers);
        }
        self.schedule.outputs.extend(indices.into_iter().map(|index| [index][..].into()));
        let mut last = FxHashMap::default();
        for &(round, class) in self.stages.keys().chain(requests.iter().map(|x| &x.1.0)) {
            let last = last.entry(class).or_insert(round);
            *last = round.max(*last);
        }
        for (value, ((_, class), output)) in requests {
            self.stages.entry((last[&class], class)).or_default().push((value, output));
        }
    }

    /// For each value that is too dear to compute twice, the stage that computes it. That stage
    /// takes over the value's outputs, and keeps it for later ones.
    fn assign_owners(&mut self) -> Vec<Option<Time>> {
        let mut costs: Vec<usize> = Vec::with_capacity(self.times.len());
        for (&instruction, &(_, class)) in self.program.instructions.iter().zip(&self.times) {
            let operands = instruction.op.operands().into_iter();
            let inner = operands.filter(|&id| self.class(id) == class).map(|id| costs[id.index()]);
            costs.push((cost::CPU.cost(instruction) + inner.sum::<usize>()).min(CHEAP + 1));
        }
        let mut owners = vec![None; costs.len()];
        for (time, outputs) in std::mem::take(&mut self.stages) {
            for (value, output) in outputs {
                let owner = owners[value.index()].filter(|owner: &Time| owner.1 == time.1);
                self.stages.entry(owner.unwrap_or(time)).or_default().push((value, output));
                let mut stack = if owner.is_none() { vec![value] } else { vec![] };
                while let Some(id) = stack.pop() {
                    match owners[id.index()] {
                        _ if self.class(id) != time.1 || costs[id.index()] <= CHEAP => {}
                        None => {
                            owners[id.index()] = Some(time);
                            stack.extend(self.op(id).operands());
                        }
                        Some(owner) if owner == time => {}
                        Some(owner) => self.keep(id, owner),
                    }
                }
            }
        }
        owners
    }

    /// Has the stage at `owner` write `value`, unless it will be asked to anyway.
    fn keep(&mut self, value: Id, owner: Time) {
        if !self.held.contains_key(&(value, owner.1.0)) {
            let (_, output) = self.request(value, owner.1.0, Emit::Write);
            self.stages.entry(owner).or_default().push((value, output));
        }
    }

    fn finish(mut self) -> Schedule {
        self.add_sinks();
        let owners = self.assign_owners();
        let mut work = std::mem::take(&mut self.derived);
        for (&time, outputs) in &self.stages {
            let (results, outputs): (Vec<Id>, Vec<Output>) = outputs.iter().copied().unzip();
            let is_given = |id: Id| {
                self.class(id) != time.1 || owners[id.index()].is_some_and(|owner| owner != time)
            };
            let (program, given) = self.program.excerpt(&results, is_given);
            let input = |id: Id| {
                let own = self.class(id).0;
                Input::new(self.held[&(id, own)], self.program.kind(id), own, time.1.0)
            };
            let precision = match time.1.1 {
                Engine::Single => Some(Kind::F32),
                Engine::Double => Some(Kind::F64),
                _ => None,
            };
            let inputs = given.into_iter().map(input).collect();
            let stage = Stage::new(program, time.1.0, precision, inputs, outputs);
            work.push((time, Work::Stage(Arc::new(stage))));
        }
        work.sort_by_key(|&(time, _)| time);
        let mut is_read = vec![false; self.schedule.buffers.len()];
        self.schedule.outputs.iter().flatten().for_each(|&buffer| is_read[buffer] = true);
        for (_, work) in &work {
            match work {
                Work::Stage(stage) => stage.inputs.iter().for_each(|x| is_read[x.buffer] = true),
                Work::Derive { from, .. } => is_read[*from] = true,
            }
        }
        self.schedule.loads.retain(|load| is_read[load.2]);
        Schedule { work: work.into_iter().map(|(_, work)| work).collect(), ..self.schedule }
    }
}
