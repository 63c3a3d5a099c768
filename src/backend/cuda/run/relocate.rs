//! Moves temporaries apart for a graph, so that more of its steps may overlap.
//!
//! The planner reuses memory at the first chance, which makes unrelated steps wait for each other.
//! Here memory is reused as late as a modest budget allows.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::backend::cuda::launch::call::Needs;
use crate::plan::{Slot, SlotId};

/// A slot keeps its address modulo this, since libraries choose their algorithms by alignment.
pub(super) const ALIGNMENT: usize = 256;

/// With a larger arena, steps tend to fill the card, and memory matters more than overlap does.
const MAX_ARENA: usize = 64 << 20;

/// Slots that move as one, because some task has them overlap.
struct Group {
    slots: Vec<SlotId>,
    start: usize,
    end: usize,
    first_task: usize,
    last_task: usize,
}

impl Group {
    fn origin(&self) -> usize {
        self.start - self.start % ALIGNMENT
    }

    fn bytes(&self) -> usize {
        (self.end - self.origin()).next_multiple_of(ALIGNMENT)
    }
}

/// Moves temporaries to the start of `base`, if that is worth it, and returns the bytes they take.
pub(super) fn relocate(tasks: &[&Needs], slots: &mut [Slot], base: usize) -> usize {
    if tasks.iter().filter(|needs| needs.calls_library).count() < 2 {
        return 0;
    }
    let groups = groups(tasks, slots);
    let arena = groups.iter().map(|group| group.end).max().unwrap_or(0);
    if arena > MAX_ARENA {
        return 0;
    }

    let mut by_end: Vec<_> = (0..groups.len()).collect();
    by_end.sort_by_key(|&group| groups[group].last_task);
    let mut by_end = by_end.into_iter().peekable();

    let mut idle = FxHashMap::<usize, VecDeque<usize>>::default();
    let (mut offsets, mut total) = (Vec::with_capacity(groups.len()), 0);
    for group in &groups {
        while let Some(dead) = by_end.next_if(|&dead| groups[dead].last_task < group.first_task) {
            idle.entry(groups[dead].bytes()).or_default().push_back(offsets[dead]);
        }
        let oldest = idle.get_mut(&group.bytes()).filter(|_| total >= 2 * arena);
        offsets.push(oldest.and_then(VecDeque::pop_front).unwrap_or_else(|| {
            total += group.bytes();
            total - group.bytes()
        }));
    }
    if total > 3 * arena.next_multiple_of(ALIGNMENT) + (1 << 20) {
        return 0;
    }
    for (group, moved) in groups.iter().zip(offsets) {
        for &slot in &group.slots {
            slots[slot] =
                Slot { base, offset: slots[slot].offset - group.origin() + moved, ..slots[slot] };
        }
    }
    total
}

/// The groups of the temporaries that `tasks` use, in order of first use.
fn groups(tasks: &[&Needs], slots: &[Slot]) -> Vec<Group> {
    let mut groups = Vec::<Group>::new();
    let mut group_of = FxHashMap::<SlotId, usize>::default();
    for (task, needs) in tasks.iter().enumerate() {
        let used: Vec<_> = needs.slots().filter(|&slot| slots[slot].temporary).collect();
        for (position, &slot) in used.iter().enumerate() {
            let Slot { base, offset, bytes, .. } = slots[slot];
            let (start, end) = (offset, offset + bytes);
            let own = *group_of.entry(slot).or_insert_with(|| {
                groups.push(Group {
                    slots: vec![slot],
                    start,
                    end,
                    first_task: task,
                    last_task: task,
                });
                groups.len() - 1
            });
            groups[own].last_task = task;
            for &other in &used[..position] {
                let Slot { offset: from, bytes: length, .. } = slots[other];
                let overlaps = slots[other].base == base && from < end && offset < from + length;
                let (a, b) = (group_of[&slot], group_of[&other]);
                if overlaps && a != b {
                    let (earlier, later) = groups.split_at_mut(a.max(b));
                    let (kept, merged) = (&mut earlier[a.min(b)], &mut later[0]);
                    group_of.extend(merged.slots.iter().map(|&slot| (slot, a.min(b))));
                    kept.slots.append(&mut merged.slots);
                    kept.start = kept.start.min(merged.start);
                    kept.end = kept.end.max(merged.end);
                }
            }
        }
    }
    groups.retain(|group| !group.slots.is_empty());
    groups
}
