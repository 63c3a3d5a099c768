//! Decides which kernel computes each expression, and which expressions reach memory.
//!
//! A `request` is brought into a common form, in which short axes `unroll`. It then joins an
//! `open_kernel` that does related work, or starts one. A kernel that is asked to read its own
//! reduction keeps it in registers instead, if its `rows` allow that. `spill` and `history`
//! choose between recomputing a value and storing it.

mod history;
mod open_kernel;
mod request;
mod rows;
mod spill;
mod unroll;

use std::cmp::{Ordering, Reverse};

use rustc_hash::{FxHashMap, FxHashSet};

use self::open_kernel::Admission;
pub(super) use self::open_kernel::OpenKernel;
pub(super) use self::request::{Request, Target};
pub(super) use self::rows::Rows;
pub(super) use self::unroll::{MAX_TINY, is_short};
use super::expressions::{Cone, Expressions, Load};
use super::layout::trimmed;
use super::schedule::{Schedule, TaskId};
use super::size::Size;
use super::{Fusion, Layout, Sink, SinkKind, SlotId, Source, View};
use crate::device_id::DeviceId;
use crate::dtype::DType;
use crate::scalar::program::{Id, Parts};
use crate::shape::count;

/// For how many of the kernels whose results it reads a request is tried over their domains.
const MAX_PRODUCERS: usize = 3;

pub(super) struct Fuser {
    pub expressions: Expressions,
    pub schedule: Schedule,
    pub fusion: Fusion,
    /// The latest kernel to make each load.
    readers: FxHashMap<usize, TaskId>,
    /// The slots that a kernel writes field by field, and could hand over in registers.
    packed: FxHashSet<SlotId>,
}

impl Fuser {
    pub fn new(fusion: Fusion) -> Self {
        let (schedule, readers, packed) = Default::default();
        Self { expressions: Expressions::new(), schedule, fusion, readers, packed }
    }

    /// The parts of a row-major array that fills `slot`.
    pub fn read(&mut self, slot: SlotId, shape: &[usize], dtype: DType, epoch: usize) -> Parts {
        let source = if self.schedule.extent(slot).device == DeviceId::Cpu && count(shape) == 1 {
            Source::Number(slot)
        } else {
            Source::Array(View { slot, layout: Layout::row_major(shape) })
        };
        self.expressions.read(Load { source, shape: shape.into(), dtype, epoch })
    }

    /// Writes `parts` to a new row-major slot, from which later work may read them.
    pub fn store(
        &mut self,
        device: DeviceId,
        shape: &[usize],
        parts: Parts,
        dtype: DType,
    ) -> SlotId {
        let slot = self.store_privately(device, shape, parts.clone(), dtype);
        let loads = self.read(slot, shape, dtype, 0);
        // A part that only broadcasts to this shape is cheaper to compute than to read back.
        for (id, load) in parts.into_iter().zip(loads) {
            if self.expressions.shape(id)[..] == *trimmed(shape) {
                self.expressions.set_stored(device, id, load);
            }
        }
        slot
    }

    /// Writes `parts` to a new row-major slot that only the caller knows of, and may overwrite.
    pub fn store_privately(
        &mut self,
        device: DeviceId,
        shape: &[usize],
        parts: Parts,
        dtype: DType,
    ) -> SlotId {
        let slot = self.schedule.slot(device, count(shape) * dtype.real().size() * parts.len());
        let sink = Sink::new(View { slot, layout: Layout::row_major(shape) }, SinkKind::Store);
        self.emit(Request::new(device, shape, Target::new(parts, dtype, sink)), &[]);
        slot
    }

    /// Has some kernel carry out `request`, later than the tasks `after`.
    pub fn emit(&mut self, request: Request, after: &[TaskId]) {
        if count(&request.domain) == 0 {
            return;
        }
        let (device, mut request) = (request.device, request.squeezed(&mut self.expressions));
        if let Some((task, admission)) = self.kernel_with_all_of(&request, after) {
            return self.place(task, &Cone::default(), request, admission, after);
        }
        self.make_room(device, &request.roots());

        let mut partner = self.producer(&mut request, after);
        if partner.is_none() {
            self.spill_repeated_work(device, &request.domain, &request.roots());
            if self.unroll(&mut request) {
                partner = self.producer(&mut request, after);
            }
        }
        let partner = partner.or_else(|| self.relative(&request, after));
        self.spill_expensive_history(&request, partner);

        let mut cone = self.expressions.cone(device, &request.roots());
        if let Some(task) = partner
            && let Some(admission) = self.admit(task, &request, &cone, after, Size::MERGED)
        {
            return self.place(task, &cone, request, admission, after);
        }
        if request.per_row.is_some() {
            request = request.unlifted(&mut self.expressions);
            cone = self.expressions.cone(device, &request.roots());
        }
        let kernel = OpenKernel::new(device, request.domain.clone());
        let admission = kernel.admit(&self.expressions, &request, &cone, |_| false);
        let task = self.schedule.add_kernel(kernel);
        self.place(task, &cone, request, admission.expect("a request fits a kernel alone"), after);
    }

    fn place(
        &mut self,
        task: TaskId,
        cone: &Cone,
        request: Request,
        admission: Admission,
        after: &[TaskId],
    ) {
        let (device, slot) = (request.device, request.slot());
        self.schedule.wait_for(task, self.providers(&admission, after));
        self.schedule.set_writer(slot, task);
        if request.targets.len() > 1 && request.targets[0].index.is_none() {
            self.packed.insert(slot);
        }
        self.schedule.kernel_mut(task).add(&self.expressions, cone, request, admission);
        self.readers.extend(cone.loads.iter().map(|&load| (load, task)));
        cone.members.iter().for_each(|&id| self.expressions.set_kernel(device, id, task));
    }

    /// The kernel that last computed `id`, if kernels may be merged.
    fn kernel_of(&self, device: DeviceId, id: Id) -> Option<(TaskId, &OpenKernel)> {
        let task = self.expressions.kernel(device, id).filter(|_| self.fusion == Fusion::On)?;
        Some((task, self.schedule.kernel(task)?))
    }

    /// A kernel that has all of `request` in registers already, and room for its sinks.
    fn kernel_with_all_of(
        &self,
        request: &Request,
        after: &[TaskId],
    ) -> Option<(TaskId, Admission)> {
        let roots = request.roots();
        let (task, kernel) = self.kernel_of(request.device, roots[0])?;
        roots.iter().all(|&id| kernel.has(id)).then_some(())?;
        Some((task, self.admit(task, request, &Cone::default(), after, Size::KERNEL)?))
    }

    /// The tasks that must finish first.
    fn providers(&self, admission: &Admission, after: &[TaskId]) -> Vec<TaskId> {
        let slots =
            admission.loads.iter().filter_map(|&at| self.expressions.load(at).source.slot());
        slots.flat_map(|slot| self.schedule.writers(slot)).chain(after).copied().collect()
    }

    /// How `task` would take on `request`, if it can within `limit`.
    fn admit(
        &self,
        task: TaskId,
        request: &Request,
        cone: &Cone,
        after: &[TaskId],
        limit: Size,
    ) -> Option<Admission> {
        let kernel = self.schedule.kernel(task).filter(|kernel| kernel.device == request.device)?;
        let writes_alone = |slot| self.schedule.writers(slot) == [task];
        let admission = kernel.admit(&self.expressions, request, cone, writes_alone)?;
        (self.fusion == Fusion::On
            && admission.size.fits(limit)
            && self.schedule.can_wait_for(task, &self.providers(&admission, after)))
        .then_some(admission)
    }

    fn latest_first(&self, tasks: impl Iterator<Item = TaskId>) -> Vec<TaskId> {
        let mut tasks: Vec<TaskId> = tasks.collect();
        tasks.sort_unstable_by_key(|&task| Reverse((self.schedule.time(task), task)));
        tasks.dedup();
        tasks
    }

    /// A kernel whose results `request` reads, and that can hand them over in registers. The
    /// request is changed to run over that kernel's domain.
    fn producer(&mut self, request: &mut Request, after: &[TaskId]) -> Option<TaskId> {
        let cone = self.expressions.cone(request.device, &request.roots());
        let slots = cone.loads.iter().filter_map(|&at| self.expressions.load(at).source.slot());
        let writers =
            self.latest_first(slots.flat_map(|slot| self.schedule.writers(slot)).copied());
        for task in writers.into_iter().take(MAX_PRODUCERS) {
            if self.admit(task, request, &cone, after, Size::MERGED).is_some() {
                return Some(task);
            }
            let Some(kernel) = self.schedule.kernel(task) else { continue };
            let (expressions, domain) = (&mut self.expressions, kernel.domain.clone());
            let forms = match count(&request.domain).cmp(&count(&domain)) {
                Ordering::Equal => request.rearranged(expressions, &domain),
                Ordering::Less => {
                    let lift = |row| request.lifted(expressions, &domain, row);
                    kernel.possible_rows().filter_map(lift).collect()
                }
                Ordering::Greater => Vec::from_iter(self.unfolded(request, &domain)),
            };
            for form in forms {
                let cone = self.expressions.cone(form.device, &form.roots());
                if self.admit(task, &form, &cone, after, Size::MERGED).is_some() {
                    *request = form;
                    return Some(task);
                }
            }
        }
        None
    }

    /// The latest kernel that `request` can join, among those that share work or memory with it.
    fn relative(&self, request: &Request, after: &[TaskId]) -> Option<TaskId> {
        let (device, positions) = (request.device, count(&request.domain));
        let cone = self.expressions.cone(device, &request.roots());
        let workers = cone.members.iter().filter_map(|&id| self.expressions.kernel(device, id));
        let whole = cone.loads.iter().filter(|&&at| self.expressions.load(at).is_whole(positions));
        let readers = whole.filter_map(|load| self.readers.get(load));
        let neighbour = self.schedule.writers(request.slot()).last();
        let related = self.latest_first(workers.chain(readers.chain(neighbour).copied()));
        let admits =
            |&task: &TaskId| self.admit(task, request, &cone, after, Size::MERGED).is_some();
        related.into_iter().find(admits)
    }
}
