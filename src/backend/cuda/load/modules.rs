//! Finds kernels in memory or on disk, or else compiles them, and loads them onto the card.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::context::Context;
use super::disk::DiskCache;
use super::driver::driver;
use super::nvrtc::Compiler;
use crate::backend::counters::Tally;
use crate::backend::cuda::source::Code;
use crate::cache::Cache;
use crate::error::Result;

const MAX_MODULES: usize = 1024;

/// NVRTC recurses deeply, and the caller's own stack may be small.
const COMPILER_STACK_BYTES: usize = 16 << 20;

/// A loaded kernel.
pub(crate) struct Function {
    context: &'static Context,
    module: usize,
    pub handle: usize,
    pub threads: usize,
    /// The size of the argument that it declares.
    pub argument_bytes: usize,
    /// How many of its blocks the whole card runs at once.
    pub resident_blocks: usize,
}

impl Function {
    /// The submission lock must be held.
    fn load(context: &'static Context, cubin: &[u8], code: &Code) -> Result<Self> {
        let (threads, argument_bytes) = (code.threads(), code.argument_bytes());
        let _bound = context.bind()?;
        let (mut module, mut blocks) = (0, 0);
        // SAFETY: the context is current, the image is NVRTC's, and the pointers are to locals.
        unsafe {
            driver!(cuModuleLoadData(&mut module, cubin.as_ptr()))?;
            let mut function =
                Self { context, module, handle: 0, threads, argument_bytes, resident_blocks: 0 };
            driver!(cuModuleGetFunction(&mut function.handle, module, c"run".as_ptr()))?;
            let (handle, threads) = (function.handle, threads as i32);
            driver!(cuOccupancyMaxActiveBlocksPerMultiprocessor(&mut blocks, handle, threads, 0))?;
            function.resident_blocks = blocks.max(1) as usize * context.card.multiprocessors;
            Ok(function)
        }
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        // SAFETY: the module is this value's own, and its launches have finished.
        self.context.retire(|| unsafe { driver!(cuModuleUnload(self.module)) });
    }
}

pub(crate) struct Modules {
    context: &'static Context,
    compiler: Compiler,
    disk: Option<DiskCache>,
    loaded: Cache<Code, Arc<Function>>,
}

impl Modules {
    pub fn new(context: &'static Context, compiler: Compiler) -> Self {
        Self { context, compiler, disk: DiskCache::for_user(), loaded: Cache::new(MAX_MODULES) }
    }

    pub fn clear(&self) {
        self.loaded.clear();
    }

    /// The function for each of `codes`. Those that need compiling are compiled in parallel.
    pub fn load<'c>(
        &self,
        codes: impl Iterator<Item = &'c Code>,
        tally: &Tally,
    ) -> Result<FxHashMap<&'c Code, Arc<Function>>> {
        let (mut functions, mut missing) = (FxHashMap::default(), Vec::new());
        for code in codes.collect::<FxHashSet<_>>() {
            match self.loaded.get(code) {
                Some(function) => drop(functions.insert(code, function)),
                None => missing.push(code),
            }
        }
        if missing.is_empty() {
            return Ok(functions);
        }

        let workers = thread::available_parallelism().map_or(1, usize::from).min(missing.len());
        let queue = Mutex::new(missing);
        let work = || -> Result<Vec<_>> {
            let build = |code| Ok((code, self.build(code, tally)?));
            std::iter::from_fn(|| queue.lock().pop()).map(build).collect()
        };
        thread::scope(|scope| -> Result<()> {
            let spawn = |_| {
                let worker = thread::Builder::new().stack_size(COMPILER_STACK_BYTES);
                worker.spawn_scoped(scope, work).ok()
            };
            for worker in (0..workers).map_while(spawn).collect::<Vec<_>>() {
                functions.extend(worker.join().unwrap_or_else(|p| std::panic::resume_unwind(p))?);
            }
            Ok(())
        })?;
        // Work is left only if no thread could start.
        functions.extend(work()?);
        Ok(functions)
    }

    fn build(&self, code: &Code, tally: &Tally) -> Result<Arc<Function>> {
        let text = code.text();
        let key = [self.compiler.identity.as_str(), &text];
        let cubin = match self.disk.as_ref().and_then(|disk| disk.get(&key)) {
            Some(cubin) => cubin,
            None => {
                let cubin = self.compiler.compile(&text)?;
                tally.compilations.fetch_add(1, Relaxed);
                if let Some(disk) = &self.disk {
                    let _ = disk.put(&key, &cubin);
                }
                cubin
            }
        };
        // Another thread may have been first, and its module serves both.
        let _loading = self.context.submission.lock();
        let load = |code: &Code| Function::load(self.context, &cubin, code).map(Arc::new);
        self.loaded.get_or_make(code.clone(), load)
    }
}
