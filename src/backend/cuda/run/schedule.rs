//! Works out which tasks must wait for which, so that a graph can run the others side by side.
//!
//! Tasks that may overlap cannot share scratch memory or tickets, so those come in a few *scratch
//! slots*, and the users of each take turns.

use std::cmp::Reverse;
use std::ops::Range;

use super::relocate::{ALIGNMENT, relocate};
use crate::backend::cuda::launch::call::Needs;
use crate::backend::cuda::launch::gpu::SCRATCH_SLOTS;
use crate::plan::Slot;

/// Tasks with more scratch memory than this all use one scratch slot. Each fills the card anyway.
const LARGE_SCRATCH: usize = 32 << 20;

/// The order and memory of a graph. It has one more base than the plan: the *work block*, which
/// holds the temporaries that were moved, and then the scratch slots.
pub(super) struct Schedule {
    pub slots: Vec<Slot>,
    /// The bases whose addresses a graph depends on.
    pub bases: Vec<usize>,
    pub turns: Vec<Turn>,
    /// The order in which to capture the tasks. The driver favours the nodes that were made first.
    pub sequence: Vec<usize>,
    /// Where each scratch slot starts in the work block.
    pub scratch_offsets: [usize; SCRATCH_SLOTS],
    pub work_bytes: usize,
}

pub(super) struct Turn {
    /// The tasks to wait for, without any that another of them waits for.
    pub after: Vec<usize>,
    pub scratch_slot: usize,
}

impl Schedule {
    pub fn new(tasks: &[&Needs], slots: &[Slot], work_base: usize) -> Self {
        let mut slots = slots.to_vec();
        let mut work_bytes = relocate(tasks, &mut slots, work_base);
        let mut hazards = Hazards::new(tasks, &slots);
        let mut order = Order::default();
        let mut taken = Vec::<ScratchSlot>::new();
        let mut turns = Vec::with_capacity(tasks.len());
        for (task, needs) in tasks.iter().enumerate() {
            let mut after = hazards.record(task, needs, &slots);
            let mut at = 0;
            if needs.scratch_bytes > 0 || needs.takes_tickets {
                at = choose_scratch_slot(
                    &taken,
                    needs.scratch_bytes,
                    &order.prune(&mut after),
                    &order,
                );
                match taken.get_mut(at) {
                    Some(ScratchSlot { user, bytes }) => {
                        after.push(std::mem::replace(user, task));
                        *bytes = needs.scratch_bytes.max(*bytes);
                    }
                    None => taken.push(ScratchSlot { user: task, bytes: needs.scratch_bytes }),
                }
            }
            order.push(&mut after);
            turns.push(Turn { after, scratch_slot: at });
        }

        let mut scratch_offsets = [0; SCRATCH_SLOTS];
        for (offset, scratch) in scratch_offsets.iter_mut().zip(&taken) {
            *offset = work_bytes;
            work_bytes += scratch.bytes.next_multiple_of(ALIGNMENT);
        }
        let used = tasks.iter().flat_map(|needs| needs.slots()).map(|slot| slots[slot].base);
        let mut bases: Vec<_> = used.chain([work_base]).collect();
        bases.sort_unstable();
        bases.dedup();
        Self { slots, bases, sequence: by_urgency(&turns), turns, scratch_offsets, work_bytes }
    }
}

/// The tasks, by the longest chain that waits for each, and so with each after all that it waits for.
fn by_urgency(turns: &[Turn]) -> Vec<usize> {
    let mut chains = vec![0; turns.len()];
    for (task, turn) in turns.iter().enumerate().rev() {
        turn.after.iter().for_each(|&other| chains[other] = chains[other].max(chains[task] + 1));
    }
    let mut sequence: Vec<usize> = (0..turns.len()).collect();
    sequence.sort_by_key(|&task| Reverse(chains[task]));
    sequence
}

struct ScratchSlot {
    /// The latest task to use it.
    user: usize,
    bytes: usize,
}

/// One that costs no waiting if there is one, or else a new one, or else the first to be free.
fn choose_scratch_slot(
    taken: &[ScratchSlot],
    bytes: usize,
    ancestors: &TaskSet,
    order: &Order,
) -> usize {
    if bytes > LARGE_SCRATCH {
        return 0;
    }
    let free = (0..taken.len()).filter(|&at| ancestors.contains(taken[at].user));
    free.min_by_key(|&at| bytes.abs_diff(taken[at].bytes))
        .or((taken.len() < SCRATCH_SLOTS).then_some(taken.len()))
        .or_else(|| (0..SCRATCH_SLOTS).min_by_key(|&at| order.depths[taken[at].user]))
        .unwrap_or(0)
}

struct TaskSet(Vec<u64>);

impl TaskSet {
    fn contains(&self, task: usize) -> bool {
        self.0[task / 64] >> (task % 64) & 1 == 1
    }
}

/// For each task so far, all that it waits for, and the longest chain of them.
#[derive(Default)]
struct Order {
    ancestors: Vec<TaskSet>,
    depths: Vec<usize>,
}

impl Order {
    /// Drops from `after` what the rest imply, and returns all that it implies.
    fn prune(&self, after: &mut Vec<usize>) -> TaskSet {
        let mut implied = TaskSet(vec![0; self.ancestors.len().div_ceil(64)]);
        after.sort_unstable_by(|a, b| b.cmp(a));
        after.retain(|&task| {
            let is_new = !implied.contains(task);
            if is_new {
                implied.0[task / 64] |= 1 << (task % 64);
                implied.0.iter_mut().zip(&self.ancestors[task].0).for_each(|(a, b)| *a |= b);
            }
            is_new
        });
        implied
    }

    fn push(&mut self, after: &mut Vec<usize>) {
        self.ancestors.push(self.prune(after));
        self.depths.push(after.iter().map(|&task| self.depths[task] + 1).max().unwrap_or(0));
    }
}

/// Who last touched each stretch of memory between two neighbouring ends of slots.
struct Hazards {
    /// Base and offset, sorted.
    ends: Vec<(usize, usize)>,
    stretches: Vec<Stretch>,
}

#[derive(Clone, Default)]
struct Stretch {
    writer: Option<usize>,
    /// Since that write.
    readers: Vec<usize>,
}

impl Hazards {
    fn new(tasks: &[&Needs], slots: &[Slot]) -> Self {
        let used = tasks.iter().flat_map(|needs| needs.slots()).map(|slot| slots[slot]);
        let mut ends: Vec<_> =
            used.flat_map(|s| [(s.base, s.offset), (s.base, s.offset + s.bytes)]).collect();
        ends.sort_unstable();
        ends.dedup();
        Self { stretches: vec![Stretch::default(); ends.len()], ends }
    }

    fn span(&self, Slot { base, offset, bytes, .. }: Slot) -> Range<usize> {
        let find = |offset| self.ends.partition_point(|&end| end < (base, offset));
        find(offset)..find(offset + bytes)
    }

    /// Notes a task's accesses, and returns the earlier tasks that they conflict with.
    fn record(&mut self, task: usize, needs: &Needs, slots: &[Slot]) -> Vec<usize> {
        let mut after = Vec::new();
        for &slot in &needs.reads {
            let span = self.span(slots[slot]);
            for stretch in &mut self.stretches[span] {
                after.extend(stretch.writer);
                stretch.readers.push(task);
            }
        }
        for &slot in &needs.writes {
            let span = self.span(slots[slot]);
            for stretch in &mut self.stretches[span] {
                after.extend(stretch.writer.replace(task));
                after.append(&mut stretch.readers);
            }
        }
        after.retain(|&other| other != task);
        after
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::SlotId;

    fn task(reads: &[SlotId], writes: &[SlotId]) -> Needs {
        Needs { reads: reads.to_vec(), writes: writes.to_vec(), ..Needs::default() }
    }

    fn slot(base: usize, offset: usize, bytes: usize) -> Slot {
        Slot { base, offset, bytes, temporary: base == 0 }
    }

    fn schedule(tasks: &[Needs], slots: &[Slot]) -> Schedule {
        Schedule::new(&tasks.iter().collect::<Vec<_>>(), slots, 99)
    }

    fn waits(schedule: &Schedule) -> Vec<&[usize]> {
        schedule.turns.iter().map(|turn| &turn.after[..]).collect()
    }

    /// Three chains from one input, whose temporaries 1, 2 and 3 overlap. The second chain also
    /// rewrites its temporary in place, as slot 4.
    fn three_chains(calls_library: bool) -> Schedule {
        let temporaries = [0, 256, 512, 256].map(|offset| slot(0, offset, 512));
        let results = [2, 3, 4].map(|base| slot(base, 0, 64));
        let slots = [&[slot(1, 0, 64)][..], &temporaries, &results].concat();
        let moves = [(0, 1), (1, 5), (0, 2), (2, 4), (4, 6), (0, 3), (3, 7)];
        schedule(&moves.map(|(from, to)| Needs { calls_library, ..task(&[from], &[to]) }), &slots)
    }

    #[test]
    fn a_write_waits_for_the_readers_of_memory_that_it_overlaps() {
        assert_eq!(waits(&three_chains(false)), [&[][..], &[0], &[1], &[2], &[3], &[4], &[5]]);
    }

    #[test]
    fn moving_temporaries_lets_library_calls_overlap() {
        assert_eq!(waits(&three_chains(true)), [&[][..], &[0], &[], &[2], &[3], &[], &[5]]);
    }

    #[test]
    fn the_longest_chain_is_captured_first() {
        assert_eq!(three_chains(true).sequence, [2, 0, 3, 5, 1, 4, 6]);
    }

    #[test]
    fn temporaries_that_are_rewritten_in_place_move_together() {
        let schedule = three_chains(true);
        let places = [1, 2, 3, 4].map(|id| (schedule.slots[id].base, schedule.slots[id].offset));
        assert_eq!(places, [(99, 0), (99, 512), (99, 1024), (99, 512)]);
        assert_eq!(schedule.work_bytes, 1536);
    }

    #[test]
    fn tasks_share_a_scratch_slot_only_in_turn() {
        let slots: Vec<_> = (1..=SCRATCH_SLOTS + 1).map(|base| slot(base, 0, 64)).collect();
        let tasks: Vec<_> =
            (0..=SCRATCH_SLOTS).map(|i| Needs { scratch_bytes: 8, ..task(&[], &[i]) }).collect();
        let schedule = schedule(&tasks, &slots);
        let taken: Vec<_> = schedule.turns.iter().map(|turn| turn.scratch_slot).collect();
        assert_eq!(taken, (0..SCRATCH_SLOTS).chain([0]).collect::<Vec<_>>());
        assert!(waits(&schedule)[..SCRATCH_SLOTS].iter().all(|after| after.is_empty()));
        assert_eq!(waits(&schedule)[SCRATCH_SLOTS], [0]);
    }
}
