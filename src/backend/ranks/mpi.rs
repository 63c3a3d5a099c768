//! Starts or joins MPI, and sends host memory through it.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use mpi::ffi::{self, MPI_Comm, MPI_Request};

use super::{Messenger, Ranks, State, at_exit, leave};
use crate::backend::interface::{Link, Piece};
use crate::dtype::DType;
use crate::error::{Result, ensure};

/// MPI counts in 32 bits, so a longer message is sent in parts of this many bytes.
const MAX_BYTES: usize = 1 << 30;

/// A copy of the user's communicator, so that no message meets one of theirs.
struct Communicator(MPI_Comm);

// SAFETY: a communicator is not tied to a thread, and calls on it are under the world's lock.
unsafe impl Send for Communicator {}

fn check(status: c_int) -> Result<()> {
    ensure!(status == 0, Backend, "MPI failed with status {status}");
    Ok(())
}

/// A number that `ask` writes.
fn answer(ask: impl FnOnce(*mut c_int) -> c_int) -> Result<usize> {
    let mut number = 0;
    check(ask(&mut number)).map(|()| number as usize)
}

/// Exit comes after a failed `main` has printed its error, so the launcher cannot cut that off.
fn finalize(status: i32) {
    // SAFETY: MPI has been started, and this ends it once.
    unsafe {
        if answer(|flag| ffi::MPI_Finalized(flag)).is_ok_and(|flag| flag == 0) {
            match status {
                0 => ffi::MPI_Finalize(),
                // The others may be busy for long, or waiting in calls of their own.
                _ => ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, status),
            };
        }
    }
}

/// `MPI_Finalize` first deletes the attributes of `MPI_COMM_SELF`, whoever calls it.
unsafe extern "C" fn on_finalize(_: MPI_Comm, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
    leave();
    0
}

unsafe extern "C" fn never_copy(
    _: MPI_Comm,
    _: c_int,
    _: *mut c_void,
    _: *mut c_void,
    _: *mut c_void,
    is_copied: *mut c_int,
) -> c_int {
    // SAFETY: MPI gives a place for the flag.
    unsafe { is_copied.write(0) };
    0
}

pub(super) fn start(handle: Option<i32>) -> Result<Ranks> {
    // SAFETY: MPI is running for all but the first calls, and whoever gave a handle vouched for it.
    unsafe {
        ensure!(
            answer(|flag| ffi::MPI_Finalized(flag))? == 0,
            Unavailable,
            "MPI has been finalised"
        );
        if answer(|flag| ffi::MPI_Initialized(flag))? == 0 {
            ensure!(
                handle.is_none(),
                Argument,
                "a communicator was given, but MPI has not been started"
            );
            answer(|level| {
                ffi::MPI_Init_thread(null_mut(), null_mut(), ffi::RSMPI_THREAD_SERIALIZED, level)
            })?;
            at_exit(finalize);
        }
        let given = handle.map_or(ffi::RSMPI_COMM_WORLD, |handle| ffi::RSMPI_Comm_f2c(handle));
        ensure!(given != ffi::RSMPI_COMM_NULL, Argument, "the communicator is null");
        let (mut own, mut node) = (given, given);
        check(ffi::MPI_Comm_dup(given, &mut own))?;
        check(ffi::MPI_Comm_split_type(
            own,
            ffi::RSMPI_COMM_TYPE_SHARED,
            0,
            ffi::RSMPI_INFO_NULL,
            &mut node,
        ))?;
        let local_rank = answer(|rank| ffi::MPI_Comm_rank(node, rank))?;
        check(ffi::MPI_Comm_free(&mut node))?;
        let key = answer(|key| {
            ffi::MPI_Comm_create_keyval(Some(never_copy), Some(on_finalize), key, null_mut())
        })?;
        check(ffi::MPI_Comm_set_attr(ffi::RSMPI_COMM_SELF, key as c_int, null_mut()))?;
        let (rank, size) =
            (answer(|n| ffi::MPI_Comm_rank(own, n))?, answer(|n| ffi::MPI_Comm_size(own, n))?);
        let state = State { messenger: Some(Box::new(Communicator(own))), ..State::default() };
        Ok(Ranks { rank, size, local_rank, state: state.into() })
    }
}

/// The offset and the length of each part.
fn parts(bytes: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..bytes).step_by(MAX_BYTES).map(move |start| (start, MAX_BYTES.min(bytes - start)))
}

impl Link for Communicator {
    unsafe fn sum(&self, from: usize, to: usize, count: usize, dtype: DType) -> Result<()> {
        // SAFETY: the caller's promise.
        parts(count * dtype.size()).try_for_each(|(start, bytes)| unsafe {
            let of = match dtype {
                DType::F32 => ffi::RSMPI_FLOAT,
                DType::F64 => ffi::RSMPI_DOUBLE,
                _ => ffi::RSMPI_INT64_T,
            };
            let (from, to, count) =
                ((from + start) as _, (to + start) as _, (bytes / dtype.size()) as c_int);
            check(ffi::MPI_Allreduce(from, to, count, of, ffi::RSMPI_SUM, self.0))
        })
    }

    unsafe fn route(&self, sends: &[Piece], receives: &[Piece]) -> Result<()> {
        let mut requests: Vec<MPI_Request> = Vec::new();
        // SAFETY: the caller's promise, and every request has ended before this returns.
        unsafe {
            for (pieces, is_sent) in [(receives, false), (sends, true)] {
                for &Piece { rank, address, bytes } in pieces {
                    for (start, len) in parts(bytes) {
                        let (at, len, rank) =
                            ((address + start) as *mut c_void, len as c_int, rank as c_int);
                        let (of, mut request) = (ffi::RSMPI_UINT8_T, ffi::RSMPI_REQUEST_NULL);
                        check(match is_sent {
                            true => ffi::MPI_Isend(at, len, of, rank, 0, self.0, &mut request),
                            false => ffi::MPI_Irecv(at, len, of, rank, 0, self.0, &mut request),
                        })?;
                        requests.push(request);
                    }
                }
            }
            check(ffi::MPI_Waitall(
                requests.len() as c_int,
                requests.as_mut_ptr(),
                ffi::RSMPI_STATUSES_IGNORE,
            ))
        }
    }
}

impl Messenger for Communicator {
    fn greatest(&self, words: &mut [u64]) -> Result<()> {
        let (own, count) = (words.to_vec(), words.len() as c_int);
        let (from, to) = (own.as_ptr().cast(), words.as_mut_ptr().cast());
        // SAFETY: both lists have that many words.
        check(unsafe {
            ffi::MPI_Allreduce(from, to, count, ffi::RSMPI_UINT64_T, ffi::RSMPI_MAX, self.0)
        })
    }

    fn gather(&self, own: &[u8]) -> Result<Vec<u8>> {
        // SAFETY: there is room for that many bytes from each rank.
        unsafe {
            let mut all = vec![0_u8; own.len() * answer(|size| ffi::MPI_Comm_size(self.0, size))?];
            let (count, of) = (own.len() as c_int, ffi::RSMPI_UINT8_T);
            check(ffi::MPI_Allgather(
                own.as_ptr().cast(),
                count,
                of,
                all.as_mut_ptr().cast(),
                count,
                of,
                self.0,
            ))?;
            Ok(all)
        }
    }
}
