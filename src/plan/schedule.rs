//! The work of a plan while it is being built, and the order in which it will run.

use super::fusion::OpenKernel;
use super::{Replay, SlotId, Step};
use crate::device_id::DeviceId;

/// An index into a schedule's tasks.
pub(super) type TaskId = usize;

#[allow(clippy::large_enum_variant, reason = "nearly all work is a step")]
pub(super) enum Work {
    Step(DeviceId, Step),
    Copy { from: SlotId, to: SlotId },
    Donate { from: SlotId, to: SlotId },
    Loop(Box<Replay>),
    Opaque { function: usize, operands: Vec<SlotId>, results: Vec<SlotId>, call: usize },
}

impl Work {
    pub fn reads(&self) -> Vec<SlotId> {
        match self {
            Self::Step(_, step) => step.reads(),
            Self::Copy { from, .. } | Self::Donate { from, .. } => vec![*from],
            Self::Loop(replay) => replay.operands.clone(),
            Self::Opaque { operands, .. } => operands.clone(),
        }
    }

    pub fn writes(&self) -> Vec<SlotId> {
        match self {
            Self::Step(_, step) => step.writes(),
            Self::Copy { to, .. } | Self::Donate { to, .. } => vec![*to],
            Self::Loop(replay) => replay.results.clone(),
            Self::Opaque { results, .. } => results.clone(),
        }
    }
}

/// The most kernels that are moved forwards so that an earlier one can take on more work.
const MAX_HOISTED: usize = 16;

enum Content {
    Open(Box<OpenKernel>),
    Fixed(Box<Work>),
}

struct Task {
    content: Content,
    /// Tasks run in the order of their times, and after their providers, whose times are no later.
    time: usize,
    providers: Vec<TaskId>,
    /// A slot that it needs written, though it does not read it.
    token: Option<SlotId>,
    /// Whether it is another task's provider, and so cannot be delayed.
    is_awaited: bool,
}

/// The memory that a slot needs.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub device: DeviceId,
    pub bytes: usize,
}

#[derive(Default)]
pub(super) struct Schedule {
    tasks: Vec<Task>,
    clock: usize,
    extents: Vec<Extent>,
    writers: Vec<Vec<TaskId>>,
    /// The tokens that the plan itself needs, beside its outputs.
    pub tokens: Vec<SlotId>,
}

impl Schedule {
    pub fn slot(&mut self, device: DeviceId, bytes: usize) -> SlotId {
        self.extents.push(Extent { device, bytes });
        self.writers.push(Vec::new());
        self.extents.len() - 1
    }

    pub fn extent(&self, slot: SlotId) -> Extent {
        self.extents[slot]
    }

    /// The tasks that must finish before `slot` is read.
    pub fn writers(&self, slot: SlotId) -> &[TaskId] {
        &self.writers[slot]
    }

    pub fn set_writer(&mut self, slot: SlotId, task: TaskId) {
        if !self.writers[slot].contains(&task) {
            self.writers[slot].push(task);
        }
    }

    pub fn time(&self, task: TaskId) -> usize {
        self.tasks[task].time
    }

    /// Whether some order lets `task` run after all of `providers`.
    pub fn can_wait_for(&self, task: TaskId, providers: &[TaskId]) -> bool {
        !self.tasks[task].is_awaited && !providers.contains(&task)
            || self.to_hoist(task, providers).is_some()
    }

    /// The kernels that would have to move in front of `task`, if there are few, and all can.
    fn to_hoist(&self, task: TaskId, providers: &[TaskId]) -> Option<Vec<TaskId>> {
        let (mut late, mut stack) = (Vec::new(), providers.to_vec());
        while let Some(other) = stack.pop() {
            if self.time(other) >= self.time(task) && !late.contains(&other) {
                if other == task || late.len() == MAX_HOISTED || self.kernel(other).is_none() {
                    return None;
                }
                late.push(other);
                stack.extend(&self.tasks[other].providers);
            }
        }
        Some(late)
    }

    /// Makes `task` run after `providers`, which it [can](Self::can_wait_for).
    pub fn wait_for(&mut self, task: TaskId, providers: Vec<TaskId>) {
        let time = self.time(task);
        if self.tasks[task].is_awaited {
            let late = self.to_hoist(task, &providers).expect("the task can wait");
            late.into_iter().for_each(|other| self.tasks[other].time = time);
        } else if providers.iter().any(|&provider| self.time(provider) > time) {
            self.clock += 1;
            self.tasks[task].time = self.clock;
        }
        providers.iter().for_each(|&provider| self.tasks[provider].is_awaited = true);
        let own = &mut self.tasks[task].providers;
        own.extend(providers);
        own.sort_unstable();
        own.dedup();
    }

    fn append(&mut self, content: Content) -> TaskId {
        self.clock += 1;
        let time = self.clock;
        self.tasks.push(Task { content, time, providers: vec![], token: None, is_awaited: false });
        self.tasks.len() - 1
    }

    pub fn add_kernel(&mut self, kernel: OpenKernel) -> TaskId {
        self.append(Content::Open(Box::new(kernel)))
    }

    /// Adds work that is not a fused kernel, behind all that there is so far.
    pub fn add(&mut self, work: Work) {
        self.add_after(work, Vec::new());
    }

    /// The same, for work that cannot do without what writes its `token`.
    pub fn add_ordered(&mut self, work: Work, token: Option<SlotId>) {
        let task = self.add_after(work, Vec::from_iter(token));
        self.tasks[task].token = token;
    }

    /// The same as `add`, and what writes the slots `earlier` stays in front of it too.
    pub fn add_after(&mut self, work: Work, earlier: Vec<SlotId>) -> TaskId {
        let (reads, writes) = ([work.reads(), earlier].concat(), work.writes());
        let task = self.append(Content::Fixed(Box::new(work)));
        self.wait_for(task, reads.iter().flat_map(|&slot| self.writers(slot)).copied().collect());
        // It runs after the slot's earlier writers, so later readers need only wait for it.
        writes.into_iter().for_each(|slot| self.writers[slot] = vec![task]);
        task
    }

    pub fn kernel(&self, task: TaskId) -> Option<&OpenKernel> {
        if let Content::Open(kernel) = &self.tasks[task].content { Some(kernel) } else { None }
    }

    pub fn kernel_mut(&mut self, task: TaskId) -> &mut OpenKernel {
        match &mut self.tasks[task].content {
            Content::Open(kernel) => kernel,
            Content::Fixed(_) => unreachable!("only kernels take on more work"),
        }
    }

    /// Every task, by its time but after its providers.
    fn order(&self) -> Vec<TaskId> {
        let mut stack: Vec<TaskId> = (0..self.tasks.len()).collect();
        stack.sort_unstable_by_key(|&task| std::cmp::Reverse((self.time(task), task)));
        let (mut order, mut is_done) = (Vec::new(), vec![false; stack.len()]);
        while let Some(task) = stack.pop() {
            match self.tasks[task].providers.iter().find(|&&provider| !is_done[provider]) {
                Some(&provider) => stack.extend([task, provider]),
                None if !std::mem::replace(&mut is_done[task], true) => order.push(task),
                None => {}
            }
        }
        order
    }

    /// The work that `outputs` need, in order, and every slot's extent.
    pub fn finish(self, outputs: &[SlotId]) -> (Vec<Work>, Vec<Extent>) {
        let mut needed = vec![false; self.extents.len()];
        outputs.iter().chain(&self.tokens).for_each(|&slot| needed[slot] = true);
        let order = self.order();
        let mut tasks: Vec<_> = self.tasks.into_iter().map(Some).collect();
        let mut kept = Vec::new();
        for Task { content, token, .. } in order.into_iter().rev().filter_map(|at| tasks[at].take())
        {
            let work = match content {
                Content::Fixed(work) => {
                    Some(*work).filter(|work| work.writes().iter().any(|&slot| needed[slot]))
                }
                Content::Open(open) => {
                    let (device, kernel) = (open.device, open.finish(|slot| needed[slot]));
                    kernel.map(|kernel| Work::Step(device, Step::Kernel(kernel)))
                }
            };
            if let Some(work) = work {
                work.reads().into_iter().chain(token).for_each(|slot| needed[slot] = true);
                kept.push(work);
            }
        }
        kept.reverse();
        (kept, self.extents)
    }
}
