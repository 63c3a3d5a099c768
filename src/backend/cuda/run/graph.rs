//! CUDA graphs: an executable's tasks at one set of addresses, which are submitted at once.
//!
//! A graph of kernels alone is built node by node. A library's calls can only be captured, and any wait
//! for the whole card during a capture fails and ends it. So nothing is captured on a card that other
//! code is known to use.

use std::ptr::null;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::schedule::Schedule;
use crate::backend::cuda::launch::call::{Call, Task};
use crate::backend::cuda::launch::fault::Report;
use crate::backend::cuda::launch::gpu::Gpu;
use crate::backend::cuda::launch::kernel::{Place, Words};
use crate::backend::cuda::launch::library::fft::Plan;
use crate::backend::cuda::load::context::Context;
use crate::backend::cuda::load::driver::{Capturing, check, driver, loaded};
use crate::backend::interface::Frame;
use crate::cache::Cache;
use crate::error::{Result, ensure, error};

/// How many tasks all cached graphs may hold together.
const MAX_CACHED_TASKS: usize = 1 << 17;

/// What a graph costs beyond its tasks, counted in tasks.
const GRAPH_WEIGHT: usize = 512;

/// An executable's number, its guard, and the addresses of its schedule's bases.
pub(super) type Key = SmallVec<[usize; 16]>;

/// The graphs of one card.
pub(super) struct Graphs {
    /// Nothing ever runs on it.
    pub capture_stream: usize,
    cache: Cache<Key, Arc<Graph>>,
}

impl Graphs {
    pub fn new(context: &Context) -> Result<Self> {
        Ok(Self { capture_stream: context.new_stream()?, cache: Cache::new(MAX_CACHED_TASKS) })
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Graph>> {
        self.cache.get(key)
    }

    pub fn insert(&self, key: Key, graph: Arc<Graph>) {
        let weight = GRAPH_WEIGHT + graph.tasks.len();
        self.cache.insert(key, graph, weight);
    }

    pub fn clear(&self) {
        self.cache.clear();
    }
}

/// One run's memory, as a schedule lays it out.
#[derive(Clone, Copy)]
pub(super) struct Memory<'a> {
    pub schedule: &'a Schedule,
    /// The plan's bases, then the work block.
    pub bases: &'a [usize],
    /// The stream that takes captures.
    pub stream: usize,
    pub report: Report,
    pub guard: usize,
}

impl<'a> Memory<'a> {
    fn place(&self, gpu: &Gpu, task: usize) -> Place<'a> {
        let scratch_slot = self.schedule.turns[task].scratch_slot;
        Place {
            frame: Frame { slots: &self.schedule.slots, bases: self.bases },
            stream: self.stream,
            scratch: self.bases[self.bases.len() - 1] + self.schedule.scratch_offsets[scratch_slot],
            tickets: gpu.tickets(scratch_slot),
            report: self.report,
            guard: self.guard,
            starts_early: false,
        }
    }
}

pub(super) struct Graph {
    context: &'static Context,
    /// Its nodes name those of `instance`.
    template: usize,
    instance: usize,
    numbered: Mutex<Vec<Numbered>>,
    /// With the plans, these keep the code and tables that the nodes refer to.
    tasks: Arc<[Task]>,
    plans: Vec<Arc<Plan>>,
}

/// A node that takes numbers from the host, and the arguments that it has now.
struct Numbered {
    task: usize,
    call: usize,
    node: usize,
    words: Words,
}

/// Adds a call's nodes behind some others, and returns those that finish it.
type Add<'a> = &'a mut dyn FnMut(&Call, &Place<'_>, &[usize]) -> Result<Vec<usize>>;

impl Graph {
    /// Runs nothing.
    ///
    /// # Safety
    /// The context is current, the submission lock is held, and `memory` is that of `tasks`.
    pub unsafe fn new(gpu: &Gpu, tasks: &Arc<[Task]>, memory: Memory<'_>) -> Result<Self> {
        let (context, tasks, numbered) = (gpu.context, tasks.clone(), Mutex::default());
        let mut graph =
            Self { context, template: 0, instance: 0, numbered, tasks, plans: Vec::new() };
        // SAFETY: the caller's promise.
        unsafe {
            match graph
                .tasks
                .iter()
                .flat_map(|task| &task.calls)
                .all(|call| call.launch().is_some())
            {
                true => graph.build(gpu, memory)?,
                false => graph.capture(gpu, memory)?,
            }
            driver!(cuGraphInstantiateWithFlags(&mut graph.instance, graph.template, 0))?;
        }
        Ok(graph)
    }

    /// # Safety
    /// As for `new`.
    unsafe fn build(&mut self, gpu: &Gpu, memory: Memory<'_>) -> Result<()> {
        // SAFETY: the caller's promise. The driver copies the words before it returns.
        unsafe {
            driver!(cuGraphCreate(&mut self.template, 0))?;
            let graph = self.template;
            self.record(gpu, memory, &mut |call, place, after| {
                let launch = call.launch().expect("the graph has only kernels");
                let (words, mut node) = (launch.arguments.fill(place), 0);
                let mut list = place.parameters(&words);
                let (own, earlier) = (launch.as_node(list.as_mut_ptr()), nodes(after));
                driver!(cuGraphAddKernelNode_v2(&mut node, graph, earlier, after.len(), &own))?;
                Ok(vec![node])
            })
        }
    }

    /// # Safety
    /// As for `new`.
    unsafe fn capture(&mut self, gpu: &Gpu, memory: Memory<'_>) -> Result<()> {
        // This mode leaves this and other threads free to allocate and to load code.
        const RELAXED: i32 = 2;
        const REPLACE: u32 = 1;
        let functions =
            loaded().capturing.as_ref().filter(|_| !gpu.context.is_shared.load(Relaxed));
        let functions = functions.ok_or_else(|| error!(Backend, "this card takes no capture"))?;
        let (stream, mut plans) = (memory.stream, Vec::new());
        // SAFETY: the caller's promise. The capture is ended whether or not it failed.
        unsafe {
            driver!(cuStreamBeginCapture_v2(stream, RELAXED))?;
            let recorded = self.record(gpu, memory, &mut |call, place, after| {
                let follow = functions.cuStreamUpdateCaptureDependencies_v2;
                check(follow(stream, nodes(after), 0, after.len(), REPLACE), "a capture")?;
                plans.extend(call.submit(gpu, place)?);
                latest_nodes(functions, stream)
            });
            self.plans = plans;
            recorded.and(driver!(cuStreamEndCapture(stream, &mut self.template)))
        }
    }

    /// # Safety
    /// As for `new`.
    unsafe fn record(&mut self, gpu: &Gpu, memory: Memory<'_>, add: Add<'_>) -> Result<()> {
        // For each task, the nodes that finish it.
        let mut ends = vec![Vec::new(); self.tasks.len()];
        for &task in &memory.schedule.sequence {
            let (place, after) = (memory.place(gpu, task), &memory.schedule.turns[task].after);
            let mut latest: Vec<usize> =
                after.iter().flat_map(|&task| &ends[task]).copied().collect();
            for (call, own) in self.tasks[task].calls.iter().enumerate() {
                latest = add(own, &place, &latest)?;
                if let Some(launch) = own.launch().filter(|launch| launch.arguments.has_numbers()) {
                    ensure!(latest.len() == 1, Backend, "a launch did not become one node");
                    // SAFETY: the caller's promise.
                    let words = unsafe { launch.arguments.fill(&place) };
                    self.numbered.get_mut().push(Numbered { task, call, node: latest[0], words });
                }
            }
            ends[task] = latest;
        }
        Ok(())
    }

    /// # Safety
    /// The context is current, the submission lock is held, and `memory` has the graph's addresses.
    pub unsafe fn replay(&self, gpu: &Gpu, memory: Memory<'_>) -> Result<()> {
        // SAFETY: the caller's promise. New arguments are copied, and reach later launches only.
        unsafe {
            for Numbered { task, call, node, words } in self.numbered.lock().iter_mut() {
                let Some(launch) = self.tasks[*task].calls[*call].launch() else { continue };
                let place = memory.place(gpu, *task);
                let current = launch.arguments.fill(&place);
                if current != *words {
                    let mut list = place.parameters(&current);
                    let parameters = launch.as_node(list.as_mut_ptr());
                    driver!(cuGraphExecKernelNodeSetParams_v2(self.instance, *node, &parameters))?;
                    *words = current;
                }
            }
            driver!(cuGraphLaunch(self.instance, self.context.stream))
        }
    }
}

/// The driver takes no list as null.
fn nodes(list: &[usize]) -> *const usize {
    if list.is_empty() { null() } else { list.as_ptr() }
}

/// The nodes that the next one captured on `stream` would wait for.
///
/// # Safety
/// `stream` is being captured, by this thread alone.
unsafe fn latest_nodes(functions: &Capturing, stream: usize) -> Result<Vec<usize>> {
    let (mut status, mut nodes, mut edges, mut count) = (0, null(), 0, 0);
    // SAFETY: the caller's promise, and the driver's list is valid until the next call.
    unsafe {
        let ask = functions.cuStreamGetCaptureInfo_v3;
        check(ask(stream, &mut status, 0, 0, &mut nodes, &mut edges, &mut count), "a capture")?;
        Ok(if count == 0 { Vec::new() } else { std::slice::from_raw_parts(nodes, count).to_vec() })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let Ok(_bound) = self.context.bind() else { return };
        // SAFETY: both handles are this value's own. A launch in flight keeps what it needs.
        unsafe {
            if self.instance != 0 {
                _ = driver!(cuGraphExecDestroy(self.instance));
            }
            if self.template != 0 {
                _ = driver!(cuGraphDestroy(self.template));
            }
        }
    }
}
