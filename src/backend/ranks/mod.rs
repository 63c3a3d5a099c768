//! Carries buffers between the processes of a job.
//!
//! Before each exchange the ranks compare labels of what they are about to do. A rank that fails or
//! ends offers a label that says so, which turns every wait for it into an error.

#[cfg(feature = "mpi")]
mod mpi;

use std::hash::BuildHasher;
use std::sync::OnceLock;

use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;

use super::dispatch::backend;
use super::interface::{Link, LinkId, Piece};
use super::memory;
use crate::device_id::DeviceId;
use crate::error::{Error, Result, ensure, error};
use crate::graph::{Buffer, Meta};

/// What an exchange does to the first axis of an array.
#[derive(Clone)]
pub(crate) enum Pattern {
    /// Every rank gets the sum of all ranks' arrays.
    Sum,
    /// Consecutive stretches go to some ranks, and those from others are joined. Each is a rank and a
    /// length. Between two ranks they arrive in order.
    Route { sends: Vec<(usize, usize)>, receives: Vec<(usize, usize)> },
}

/// A [`Link`] for host memory, with what it takes to agree.
trait Messenger: Link {
    /// Leaves every rank with the greatest of each word.
    fn greatest(&self, words: &mut [u64]) -> Result<()>;

    /// All ranks' bytes, in order. They must be equally many.
    fn gather(&self, own: &[u8]) -> Result<Vec<u8>>;
}

/// The leaves of a label that an error quotes.
const QUOTED: usize = 8;

const FAILED: &str = "failed: ";
const ENDED: &str = "has ended";

pub(crate) struct Ranks {
    pub rank: usize,
    pub size: usize,
    /// Its number among the ranks of its node.
    pub local_rank: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// A world of one has none.
    messenger: Option<Box<dyn Messenger>>,
    /// The first card to take part, and its link if all ranks could make one.
    card: Option<(DeviceId, Option<Box<dyn Link>>)>,
    /// After any failure the ranks may be out of step, so nothing more is sent.
    failure: Option<Error>,
}

static WORLD: OnceLock<Ranks> = OnceLock::new();

/// The ranks of a communicator, given as its Fortran handle, or else of the whole job.
pub(crate) fn join(communicator: Option<i32>) -> Result<&'static Ranks> {
    static JOINING: Mutex<()> = Mutex::new(());
    let _joining = JOINING.lock();
    if let Some(ranks) = WORLD.get() {
        ensure!(communicator.is_none(), Argument, "this process has joined a world already");
        return Ok(ranks);
    }
    start(communicator).map(|ranks| WORLD.get_or_init(|| ranks))
}

#[cfg(feature = "mpi")]
use self::mpi::start;

#[cfg(not(feature = "mpi"))]
fn start(communicator: Option<i32>) -> Result<Ranks> {
    ensure!(communicator.is_none(), Unavailable, "dualcast was built without its feature `mpi`");
    Ok(Ranks { rank: 0, size: 1, local_rank: 0, state: Mutex::default() })
}

/// Has the other ranks' next exchange fail with this error, and waits until it has.
pub(crate) fn announce(error: &Error) {
    if let Some(ranks) = WORLD.get().filter(|ranks| ranks.size > 1) {
        let state = &mut *ranks.state.lock();
        _ = state.agree(&format!("{FAILED}{error}"), false);
        state.failure.get_or_insert_with(|| error.clone());
    }
}

/// The greatest of the numbers that all ranks give, as they do what the `label` says.
pub(crate) fn greatest(label: &str, own: usize) -> Result<usize> {
    let Some(ranks) = WORLD.get().filter(|ranks| ranks.size > 1) else { return Ok(own) };
    let (state, mut word) = (&mut *ranks.state.lock(), [own as u64]);
    state.agree(label, false)?;
    state.messenger()?.greatest(&mut word).map(|()| word[0] as usize)
}

/// Tells the other ranks that this one takes no further part, once its card has sent everything.
fn leave() {
    // A thread that is in mid-exchange at exit leaves the ending to the launcher.
    let Some(mut state) = WORLD.get().and_then(|ranks| ranks.state.try_lock()) else { return };
    if let (Some((card, Some(_))), None) = (&state.card, &state.failure) {
        _ = backend(*card).synchronize();
    }
    _ = state.agree(ENDED, false);
    state.failure.get_or_insert_with(|| error!(Collective, "MPI has been finalised"));
}

/// Has `handler` called with the process's status as it exits.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn at_exit(handler: fn(i32)) {
    type Handler = unsafe extern "C" fn(i32, *const ());
    unsafe extern "C" {
        fn on_exit(function: Handler, argument: *const ()) -> i32;
    }
    unsafe extern "C" fn call(status: i32, handler: *const ()) {
        // SAFETY: this is the pointer that was given below.
        unsafe { std::mem::transmute::<*const (), fn(i32)>(handler)(status) }
    }
    // SAFETY: both functions last as long as the process.
    unsafe { on_exit(call, handler as *const ()) };
}

/// Other C libraries do not tell the status, so a rank that fails there leaves as any other does.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn at_exit(handler: fn(i32)) {
    static HANDLERS: Mutex<Vec<fn(i32)>> = Mutex::new(Vec::new());
    unsafe extern "C" {
        safe fn atexit(function: extern "C" fn()) -> i32;
    }
    extern "C" fn call() {
        HANDLERS.lock().pop().inspect(|handler| handler(0));
    }
    HANDLERS.lock().push(handler);
    atexit(call);
}

/// What it means that the ranks have these labels.
fn disagreement(labels: &[String]) -> Error {
    let first = |start: &str| labels.iter().position(|own| own.starts_with(start));
    if let Some(rank) = first(FAILED).or(first(ENDED)) {
        return error!(Collective, "rank {rank} {}", labels[rank]);
    }
    let other = labels.iter().position(|own| *own != labels[0]).unwrap_or(0);
    // Named leaves start with a backtick. Those before the first that differs are left out.
    let leaves = |rank: usize| labels[rank].split(", `");
    let same = leaves(0).zip(leaves(other)).take_while(|(a, b)| a == b).count().saturating_sub(1);
    let quote = |rank| {
        let start = if same == 0 { "" } else { "..., `" };
        start.to_owned() + &Vec::from_iter(leaves(rank).skip(same).take(QUOTED)).join(", `")
    };
    let (first, second) = (quote(0), quote(other));
    error!(Collective, "the ranks disagree: rank 0 is at {first}, but rank {other} is at {second}")
}

impl State {
    fn messenger(&self) -> Result<&dyn Messenger> {
        self.failure.clone().map_or(Ok(()), Err)?;
        self.messenger.as_deref().ok_or_else(|| error!(Collective, "there is no other rank"))
    }

    /// Fails unless all ranks have this label. Returns whether all of them raised their `flag`.
    fn agree(&mut self, label: &str, flag: bool) -> Result<bool> {
        let (messenger, hash) = (self.messenger()?, FxBuildHasher.hash_one(label));
        let mut words = [hash, !hash, u64::from(!flag), label.len() as u64];
        messenger.greatest(&mut words)?;
        if words[0] == !words[1] {
            return Ok(words[2] == 0);
        }
        let mut own = label.as_bytes().to_vec();
        own.resize(words[3] as usize, 0);
        let all = messenger.gather(&own)?;
        let text = |own| String::from_utf8_lossy(own).trim_end_matches('\0').to_owned();
        let error = disagreement(&Vec::from_iter(all.chunks(own.len()).map(text)));
        Err(self.failure.insert(error).clone())
    }
}

impl Ranks {
    /// The result of an exchange, which is like the second of `metas`, as its operand is like the first.
    pub fn carry(
        &self,
        label: &str,
        pattern: &Pattern,
        metas: &[Meta; 2],
        operand: &Buffer,
    ) -> Result<Buffer> {
        let (state, [given, wanted]) = (&mut *self.state.lock(), metas);
        let (device, bytes) = (given.device, metas.each_ref().map(Meta::bytes));
        let label = format!(
            "{label} ({} on a {})",
            given.dtype(),
            if device == DeviceId::Cpu { "CPU" } else { "card" }
        );
        // Whatever can fail on one rank alone comes before they agree.
        let result = memory::allocate(device, wanted.bytes())?;
        if device != DeviceId::Cpu && state.card.is_none() {
            state.agree(&label, false)?;
            state.card = Some((device, self.link(state.messenger()?, device)?));
            // This runs before the handlers of the driver, which was loaded earlier.
            at_exit(|status| _ = (status == 0).then(leave));
        }
        let is_linked = matches!(state.card, Some((card, Some(_))) if card == device);
        let staging = || {
            let [from, to] = bytes.map(|bytes| memory::allocate(DeviceId::Cpu, bytes));
            Ok::<_, Error>([from?, to?])
        };
        let staged = (device != DeviceId::Cpu && !is_linked).then(staging).transpose()?;
        let are_linked = state.agree(&label, is_linked)?;
        let run = |link: &dyn Link, [from, to]: [&Buffer; 2]| {
            // SAFETY: the buffers have these sizes, in the link's memory, and all ranks are here.
            unsafe { pattern.run(link, given, from.address, to.address) }
        };
        let outcome = match &state.card {
            _ if device == DeviceId::Cpu => run(state.messenger()?, [operand, &result]),
            Some((_, Some(link))) if are_linked => run(&**link, [operand, &result]),
            _ => staged.map_or_else(staging, Ok).and_then(|[from, to]| {
                let host = |of: &Buffer, len| {
                    std::ptr::slice_from_raw_parts_mut(of.address as *mut u8, len)
                };
                // SAFETY: each buffer has that many bytes, and only this call has those that it writes.
                unsafe {
                    backend(device).read(operand.address, &mut *host(&from, bytes[0]))?;
                    run(state.messenger()?, [&from, &to])?;
                    backend(device).write(result.address, &*host(&to, bytes[1]))
                }
            }),
        };
        // The others are in mid-exchange, and only the end of the job frees them.
        outcome.inspect_err(|error| abort(self.rank, error)).map(|()| result)
    }

    /// A link between all ranks' cards, if every one of them can make it.
    fn link(&self, messenger: &dyn Messenger, device: DeviceId) -> Result<Option<Box<dyn Link>>> {
        let all = |holds: bool| {
            let mut fails = [u64::from(!holds)];
            messenger.greatest(&mut fails).map(|()| fails == [0])
        };
        let own = backend(device).new_link_id();
        if !all(own.is_some())? {
            return Ok(None);
        }
        let mut id = own.unwrap_or(LinkId([0; 128]));
        let first = messenger.gather(&id.0)?;
        id.0.copy_from_slice(&first[..size_of::<LinkId>()]);
        let link = backend(device).link(id, self.rank, self.size);
        Ok(if all(link.is_some())? { link } else { None })
    }
}

/// A launcher ends the job when one of its processes dies.
fn abort(rank: usize, error: &Error) {
    eprintln!("rank {rank} failed in mid-exchange: {error}");
    std::process::abort();
}

impl Pattern {
    /// # Safety
    /// `from` holds an array like `meta`, and `to` has room for the result.
    unsafe fn run(&self, link: &dyn Link, meta: &Meta, from: usize, to: usize) -> Result<()> {
        let Self::Route { sends, receives } = self else {
            let dtype = meta.dtype();
            // SAFETY: the caller's promise.
            return unsafe { link.sum(from, to, meta.count() * dtype.parts(), dtype.real()) };
        };
        let row = meta.with_shape(&meta.shape[1..]).bytes();
        let pieces = |stretches: &[(usize, usize)], mut end: usize| {
            let piece = |&(rank, len): &(usize, usize)| {
                end += len * row;
                Piece { rank, address: end - len * row, bytes: len * row }
            };
            stretches.iter().map(piece).filter(|piece| piece.bytes > 0).collect::<Vec<_>>()
        };
        // SAFETY: the caller's promise.
        unsafe { link.route(&pieces(sends, from), &pieces(receives, to)) }
    }
}
