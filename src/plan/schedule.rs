//! The work of a plan while it is being built, and the order in which it will run.

use super::expressions::Expressions;
use super::open_kernel::Draft;
use super::{SlotId, Source, Step, View};
use crate::device_id::DeviceId;

/// An index into a schedule's tasks.
pub(super) type TaskId = usize;

#[allow(clippy::large_enum_variant, reason = "nearly all work is a step")]
pub(super) enum Work {
    Step(DeviceId, Step),
    Copy { from: SlotId, to: SlotId },
    Opaque { function: usize, operands: Vec<SlotId>, results: Vec<SlotId> },
}

impl Work {
    pub fn reads(&self) -> Vec<SlotId> {
        match self {
            Self::Step(_, step) => step.reads(),
            Self::Copy { from, .. } => vec![*from],
            Self::Opaque { operands, .. } => operands.clone(),
        }
    }

    pub fn writes(&self) -> Vec<SlotId> {
        match self {
            Self::Step(_, step) => step.writes(),
            Self::Copy { to, .. } => vec![*to],
            Self::Opaque { results, .. } => results.clone(),
        }
    }
}

enum Content {
    Draft(DeviceId, Box<Draft>),
    Fixed(Box<Work>),
}

struct Task {
    content: Content,
    /// Tasks run in the order of their times.
    time: usize,
    /// Whether another task must run after this one, which then cannot be delayed.
    is_awaited: bool,
    call: usize,
}

/// The memory that a slot needs.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub device: DeviceId,
    pub bytes: usize,
}

pub(super) struct Schedule {
    pub expressions: Expressions,
    /// The call of the graph that is being lowered.
    pub call: usize,
    tasks: Vec<Task>,
    clock: usize,
    extents: Vec<Extent>,
    writers: Vec<Vec<TaskId>>,
}

impl Schedule {
    pub fn new() -> Self {
        let (tasks, extents, writers) = Default::default();
        Self { expressions: Expressions::new(), call: 0, tasks, clock: 0, extents, writers }
    }

    pub fn slot(&mut self, device: DeviceId, bytes: usize) -> SlotId {
        self.extents.push(Extent { device, bytes });
        self.writers.push(Vec::new());
        self.extents.len() - 1
    }

    pub fn extent(&self, slot: SlotId) -> Extent {
        self.extents[slot]
    }

    pub fn writers(&self, slot: SlotId) -> &[TaskId] {
        &self.writers[slot]
    }

    /// The tasks that must finish before a load.
    pub fn providers(&self, load: usize) -> &[TaskId] {
        match self.expressions.load(load).source {
            Source::Array(View { slot, .. }) | Source::Number(slot) => self.writers(slot),
            _ => &[],
        }
    }

    pub fn time(&self, task: TaskId) -> usize {
        self.tasks[task].time
    }

    pub fn is_awaited(&self, task: TaskId) -> bool {
        self.tasks[task].is_awaited
    }

    pub fn await_tasks(&mut self, tasks: impl IntoIterator<Item = TaskId>) {
        tasks.into_iter().for_each(|task| self.tasks[task].is_awaited = true);
    }

    /// Moves a task that nothing awaits behind all others.
    pub fn delay(&mut self, task: TaskId) {
        self.clock += 1;
        self.tasks[task].time = self.clock;
    }

    pub fn set_writer(&mut self, slot: SlotId, task: TaskId) {
        if self.writers[slot].last() != Some(&task) {
            self.writers[slot].push(task);
        }
    }

    fn append(&mut self, content: Content) -> TaskId {
        self.clock += 1;
        self.tasks.push(Task { content, time: self.clock, is_awaited: false, call: self.call });
        self.tasks.len() - 1
    }

    pub fn add_draft(&mut self, device: DeviceId, draft: Draft) -> TaskId {
        self.append(Content::Draft(device, Box::new(draft)))
    }

    /// Adds work that is not a fused kernel, behind all that there is so far.
    pub fn add(&mut self, work: Work) {
        let (reads, writes) = (work.reads(), work.writes());
        let task = self.append(Content::Fixed(Box::new(work)));
        for slot in reads {
            self.await_tasks(self.writers[slot].clone());
        }
        // It runs after the slot's earlier writers, so later readers need only wait for it.
        writes.into_iter().for_each(|slot| self.writers[slot] = vec![task]);
    }

    pub fn draft(&self, task: TaskId, device: DeviceId) -> Option<&Draft> {
        match &self.tasks[task].content {
            Content::Draft(own, draft) if *own == device => Some(draft),
            _ => None,
        }
    }

    pub fn edit_draft(&mut self, task: TaskId, edit: impl FnOnce(&mut Draft, &Expressions)) {
        if let Content::Draft(_, draft) = &mut self.tasks[task].content {
            edit(draft, &self.expressions);
        }
    }

    /// The work that `outputs` need, in order and with the call behind each piece, and every
    /// slot's extent.
    pub fn finish(mut self, outputs: &[SlotId]) -> (Vec<(Work, usize)>, Vec<Extent>) {
        let mut needed = vec![false; self.extents.len()];
        outputs.iter().for_each(|&slot| needed[slot] = true);
        self.tasks.sort_unstable_by_key(|task| task.time);
        let mut order = Vec::new();
        for task in self.tasks.into_iter().rev() {
            let work = match task.content {
                Content::Fixed(work) => {
                    Some(*work).filter(|work| work.writes().iter().any(|&slot| needed[slot]))
                }
                Content::Draft(device, draft) => {
                    let kernel = draft.finish(&self.expressions, |slot| needed[slot]);
                    kernel.map(|kernel| Work::Step(device, Step::Kernel(kernel)))
                }
            };
            if let Some(work) = work {
                work.reads().into_iter().for_each(|slot| needed[slot] = true);
                order.push((work, task.call));
            }
        }
        order.reverse();
        (order, self.extents)
    }
}
