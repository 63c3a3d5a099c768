//! CUDA graphs: an executable's tasks, captured at one set of addresses and submitted at once.

use std::ptr::{null, null_mut};
use std::sync::Arc;

use cudarc::driver::sys;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::schedule::Schedule;
use crate::backend::cuda::launch::call::Task;
use crate::backend::cuda::launch::fft::Plan;
use crate::backend::cuda::launch::gpu::Gpu;
use crate::backend::cuda::launch::kernel::{Place, Words};
use crate::backend::cuda::load::context::{Context, Handle, driver};
use crate::backend::interface::Frame;
use crate::cache::Cache;
use crate::error::{Result, error};

/// The first driver with the calls that set a captured node's dependencies here: CUDA 12.3.
pub(super) const FIRST_DRIVER: i32 = 12030;

/// How many tasks all cached graphs may hold together.
const MAX_CACHED_TASKS: usize = 1 << 17;

/// What a graph costs beyond its tasks, counted in tasks.
const GRAPH_WEIGHT: usize = 512;

/// An executable's number, then the addresses of its schedule's bases.
pub(super) type Key = SmallVec<[usize; 16]>;

/// The graphs of one card.
pub(super) struct Graphs {
    /// Nothing ever runs on it.
    pub capture_stream: Handle<sys::CUstream>,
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
    pub stream: sys::CUstream,
}

impl<'a> Memory<'a> {
    fn place(&self, gpu: &Gpu, task: usize) -> Place<'a> {
        let scratch_slot = self.schedule.turns[task].scratch_slot;
        Place {
            frame: Frame { slots: &self.schedule.slots, bases: self.bases },
            stream: self.stream,
            scratch: self.bases[self.bases.len() - 1] + self.schedule.scratch_offsets[scratch_slot],
            tickets: gpu.tickets(scratch_slot),
        }
    }
}

pub(super) struct Graph {
    context: &'static Context,
    /// The captured graph, whose nodes name those of `instance`.
    template: Handle<sys::CUgraph>,
    instance: Handle<sys::CUgraphExec>,
    numbered: Mutex<Vec<Numbered>>,
    /// With the plans, these keep the code and tables that the nodes refer to.
    tasks: Arc<[Task]>,
    plans: Vec<Arc<Plan>>,
}

/// A node that takes numbers from the host, and the arguments that it has now.
struct Numbered {
    task: usize,
    call: usize,
    node: Handle<sys::CUgraphNode>,
    words: Words,
}

impl Graph {
    /// Runs nothing.
    ///
    /// # Safety
    /// The context is current, the submission lock is held, and `memory` is that of `tasks`.
    pub unsafe fn capture(gpu: &Gpu, tasks: &Arc<[Task]>, memory: Memory<'_>) -> Result<Self> {
        let stream = memory.stream;
        let mut graph = Self {
            context: gpu.context,
            template: Handle(null_mut()),
            instance: Handle(null_mut()),
            numbered: Mutex::default(),
            tasks: tasks.clone(),
            plans: Vec::new(),
        };
        // The relaxed mode leaves this and other threads free to allocate and to load code.
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the caller's promise. The capture is ended whether or not it failed.
        unsafe {
            driver!(cuStreamBeginCapture_v2(stream, mode))?;
            let recorded = graph.record(gpu, memory);
            let ended = driver!(cuStreamEndCapture(stream, &mut graph.template.0));
            recorded.and(ended)?;
            driver!(cuGraphInstantiateWithFlags(&mut graph.instance.0, graph.template.0, 0))?;
        }
        Ok(graph)
    }

    /// # Safety
    /// As for `capture`, and the capture has begun.
    unsafe fn record(&mut self, gpu: &Gpu, memory: Memory<'_>) -> Result<()> {
        let replace =
            sys::CUstreamUpdateCaptureDependencies_flags::CU_STREAM_SET_CAPTURE_DEPENDENCIES;
        // For each task, the nodes that finish it.
        let mut ends = vec![Vec::<sys::CUgraphNode>::new(); self.tasks.len()];
        for &number in &memory.schedule.sequence {
            let (task, turn) = (&self.tasks[number], &memory.schedule.turns[number]);
            let place = memory.place(gpu, number);
            let mut after: Vec<_> =
                turn.after.iter().flat_map(|&task| &ends[task]).copied().collect();
            let nodes = if after.is_empty() { null_mut() } else { after.as_mut_ptr() };
            // SAFETY: the caller's promise, and the nodes are of this capture.
            unsafe {
                let (stream, count, flags) = (place.stream, after.len(), replace as u32);
                driver!(cuStreamUpdateCaptureDependencies_v2(stream, nodes, null(), count, flags))?;
                for (position, call) in task.calls.iter().enumerate() {
                    self.plans.extend(call.submit(gpu, &place)?);
                    let Some(launch) = call.launch_with_numbers() else { continue };
                    let [node] = latest_nodes(stream)?[..] else {
                        return Err(error!(Backend, "a launch was not captured as one node"));
                    };
                    let (node, words) = (Handle(node), launch.arguments.fill(&place));
                    self.numbered.get_mut().push(Numbered {
                        task: number,
                        call: position,
                        node,
                        words,
                    });
                }
                ends[number] = latest_nodes(stream)?;
            }
        }
        Ok(())
    }

    /// # Safety
    /// The context is current, the submission lock is held, and `memory` has the device addresses
    /// that were captured.
    pub unsafe fn replay(&self, gpu: &Gpu, memory: Memory<'_>) -> Result<()> {
        let instance = self.instance.0;
        // SAFETY: the caller's promise. New arguments are copied, and reach later launches only.
        unsafe {
            for Numbered { task, call, node, words } in self.numbered.lock().iter_mut() {
                let Some(launch) = self.tasks[*task].calls[*call].launch_with_numbers() else {
                    continue;
                };
                let mut current = launch.arguments.fill(&memory.place(gpu, *task));
                if current != *words {
                    let mut list = current.as_mut_ptr().cast();
                    let parameters = launch.as_node(&mut list);
                    driver!(cuGraphExecKernelNodeSetParams_v2(instance, node.0, &parameters))?;
                    *words = current;
                }
            }
            driver!(cuGraphLaunch(instance, self.context.stream.0))
        }
    }
}

/// The nodes that the next one captured on `stream` would wait for.
///
/// # Safety
/// `stream` is being captured, by this thread alone.
unsafe fn latest_nodes(stream: sys::CUstream) -> Result<Vec<sys::CUgraphNode>> {
    let mut status = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
    let (mut nodes, mut edges, mut count) = (null(), null(), 0);
    // SAFETY: the pointers are to locals, and the driver's list is valid until the next call.
    unsafe {
        let (id, graph) = (null_mut(), null_mut());
        driver!(cuStreamGetCaptureInfo_v3(
            stream,
            &mut status,
            id,
            graph,
            &mut nodes,
            &mut edges,
            &mut count
        ))?;
        Ok(if count == 0 { Vec::new() } else { std::slice::from_raw_parts(nodes, count).to_vec() })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let Ok(_bound) = self.context.bind() else { return };
        // SAFETY: both handles are this value's own. A launch in flight keeps what it needs.
        unsafe {
            if !self.instance.0.is_null() {
                sys::cuGraphExecDestroy(self.instance.0);
            }
            if !self.template.0.is_null() {
                sys::cuGraphDestroy(self.template.0);
            }
        }
    }
}
