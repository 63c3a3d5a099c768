//! Several processes
//!
//! Differentiable collectives among the ranks of a job that `mpirun` or `srun` started. They need the
//! library's feature `mpi`, without which a process is a world of one. The first of these calls joins the
//! job, and starts MPI if nobody has.
//!
//! The function that is differentiated is the sum of all ranks' losses. All ranks must call the same
//! collectives in the same order. Otherwise, or if one fails or ends, all get `DC_ERROR_COLLECTIVE`, then
//! and at every later collective. Those that take `n_arrays` arrays write as many outputs.

use dualcast::ranks::World;
use dualcast::{Array, Result};

use crate::argument::{self, length, lengths, position};
use crate::array::{self, operation_many, operations};
use crate::device::dc_device;
use crate::function::{Function, function};
use crate::handle::{dc_array, dc_function};
use crate::status::{dc_status, status};
use crate::transform::Partial;

/// Joins the ranks of a live communicator instead of the whole job: pass `MPI_Comm_c2f(communicator)`.
/// This must come first. You keep the communicator, and end MPI.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_world_adopt(communicator: i32) -> dc_status {
    // SAFETY: the caller's promise.
    status("dc_world_adopt", || unsafe { World::adopt(communicator) }.map(drop))
}

/// This process's number, from 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_world_rank(rank: *mut i64) -> dc_status {
    // SAFETY: the pointer rule.
    status("dc_world_rank", || unsafe {
        argument::write(rank, World::join()?.rank() as i64, "rank")
    })
}

/// How many ranks there are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_world_size(size: *mut i64) -> dc_status {
    // SAFETY: the pointer rule.
    status("dc_world_size", || unsafe {
        argument::write(size, World::join()?.size() as i64, "size")
    })
}

/// This rank's card, which the ranks of a node take in turn, or the CPU if the node has none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_world_device(device: *mut dc_device) -> dc_status {
    // SAFETY: the pointer rule.
    status("dc_world_device", || unsafe {
        argument::write(device, World::join()?.device()?.into(), "device")
    })
}

/// This rank's share of an axis of length `len`. The first ranks get one more if it does not divide.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_world_share(len: i64, start: *mut i64, end: *mut i64) -> dc_status {
    // SAFETY: the pointer rule.
    status("dc_world_share", || unsafe {
        let share = World::join()?.share(length(len, "len")?);
        argument::write(start, share.start as i64, "start")?;
        argument::write(end, share.end as i64, "end")
    })
}

/// For parameters that all ranks share and data that they split: from `f`'s inputs to the sum of all
/// ranks' first outputs, and its gradients in the first `n_active` inputs.
#[unsafe(no_mangle)]
pub extern "C" fn dc_world_value_and_grad(f: dc_function, n_active: usize) -> dc_function {
    function("dc_world_value_and_grad", || {
        let f = Partial::new(f, n_active)?.with_loss()?;
        Function::new(f.whole.inputs, 1 + n_active, move |x| {
            let (active, call) = f.bind(x);
            let (loss, slopes) =
                World::join()?.value_and_grad(|x| Ok(call(x)?.remove(0)), &active)?;
            Ok([vec![loss], slopes].concat())
        })
    })
}

/// The frame of a collective over a list, by the pointer rule.
unsafe fn collective(
    name: &'static str,
    (arrays, len, outputs): (*const dc_array, usize, *mut dc_array),
    body: impl FnOnce(World, &Vec<Array>) -> Result<Vec<Array>>,
) -> dc_status {
    // SAFETY: the pointer rule.
    unsafe {
        // A bad handle becomes an array's error, of which the other ranks then learn.
        let given =
            || array::list(arrays, len, "arrays").unwrap_or_else(|error| vec![Err(error).into()]);
        operation_many(name, outputs, len, || body(World::join()?, &given()))
    }
}

/// The sums of all ranks' arrays. Small ones travel together.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_world_sum(
    arrays: *const dc_array,
    n_arrays: usize,
    outputs: *mut dc_array,
) -> dc_status {
    // SAFETY: the pointer rule.
    unsafe { collective("dc_world_sum", (arrays, n_arrays, outputs), World::sum) }
}

/// The arrays of the rank `root`. The others' only show their shapes and types.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_world_broadcast(
    arrays: *const dc_array,
    n_arrays: usize,
    root: i64,
    outputs: *mut dc_array,
) -> dc_status {
    let body = |world: World, x: &_| world.broadcast(x, root as usize);
    // SAFETY: the pointer rule.
    unsafe { collective("dc_world_broadcast", (arrays, n_arrays, outputs), body) }
}

/// All ranks' shares of an axis of length `len`, joined.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_world_all_gather(
    arrays: *const dc_array,
    n_arrays: usize,
    axis: i64,
    len: i64,
    outputs: *mut dc_array,
) -> dc_status {
    let body = |world: World, x: &_| world.all_gather(x, position(axis), length(len, "len")?);
    // SAFETY: the pointer rule.
    unsafe { collective("dc_world_all_gather", (arrays, n_arrays, outputs), body) }
}

/// This rank's share along an axis of the sums of all ranks' arrays.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_world_reduce_scatter(
    arrays: *const dc_array,
    n_arrays: usize,
    axis: i64,
    outputs: *mut dc_array,
) -> dc_status {
    let body = |world: World, x: &_| world.reduce_scatter(x, position(axis));
    // SAFETY: the pointer rule.
    unsafe { collective("dc_world_reduce_scatter", (arrays, n_arrays, outputs), body) }
}

/// From shares of the axis `from`, whose whole length is `len`, to shares of the axis `to`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_world_all_to_all(
    arrays: *const dc_array,
    n_arrays: usize,
    from: i64,
    len: i64,
    to: i64,
    outputs: *mut dc_array,
) -> dc_status {
    let body = |world: World, x: &_| {
        world.all_to_all(x, position(from), length(len, "len")?, position(to))
    };
    // SAFETY: the pointer rule.
    unsafe { collective("dc_world_all_to_all", (arrays, n_arrays, outputs), body) }
}

/// Each array between the last `width` slices along an axis of the rank before, and the first of the
/// rank after. Beyond the first and the last rank lie zeros or, if it is `periodic`, each other.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_world_with_halos(
    arrays: *const dc_array,
    n_arrays: usize,
    axis: i64,
    width: i64,
    periodic: bool,
    outputs: *mut dc_array,
) -> dc_status {
    let halos = if periodic { World::with_periodic_halos } else { World::with_halos };
    let body = |world: World, x: &_| halos(world, x, position(axis), length(width, "width")?);
    // SAFETY: the pointer rule.
    unsafe { collective("dc_world_with_halos", (arrays, n_arrays, outputs), body) }
}

operations! {
    /// The transform over all axes of a 2-D or 3-D array of this shape. `x` is this rank's share of the
    /// first axis, and the result is its share of the second.
    unsafe dc_world_fft(x: dc_array, shape: *const i64, rank: usize) => World::join()?.fft(&x.get().into(), lengths(shape, rank, "shape")?)?;
    /// `dc_world_fft` of a real array, with the first n / 2 + 1 bins of the last axis.
    unsafe dc_world_rfft(x: dc_array, shape: *const i64, rank: usize) => World::join()?.rfft(&x.get().into(), lengths(shape, rank, "shape")?)?;
    /// The inverse of `dc_world_fft`.
    unsafe dc_world_ifft(x: dc_array, shape: *const i64, rank: usize) => World::join()?.ifft(&x.get().into(), lengths(shape, rank, "shape")?)?;
    /// The inverse of `dc_world_rfft`. The shape is the real array's.
    unsafe dc_world_irfft(x: dc_array, shape: *const i64, rank: usize) => World::join()?.irfft(&x.get().into(), lengths(shape, rank, "shape")?)?;
}
