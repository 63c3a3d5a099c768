//! Links the cards of a job's ranks through NCCL, whose work goes into each card's own stream.

use crate::backend::cuda::launch::gpu::Gpu;
use crate::backend::cuda::load::library::{Search, Status, functions};
use crate::backend::interface::{Link, LinkId, Piece};
use crate::dtype::DType;
use crate::error::{Result, ensure};

functions!(Functions {
    ncclGetUniqueId(&mut LinkId);
    ncclCommInitRank(&mut usize, i32, LinkId, i32);
    ncclAllReduce(usize, usize, usize, i32, i32, usize, usize);
    ncclSend(usize, usize, i32, i32, usize, usize);
    ncclRecv(usize, usize, i32, i32, usize, usize);
    ncclGroupStart();
    ncclGroupEnd();
});

/// `ncclUint8` and `ncclSum`.
const BYTES: i32 = 1;
const SUM: i32 = 0;

pub(super) struct Nccl {
    gpu: &'static Gpu,
    functions: Functions,
    communicator: usize,
}

fn check(status: Status) -> Result<()> {
    ensure!(status == 0, Backend, "NCCL failed with status {status}: NCCL_DEBUG=WARN says why");
    Ok(())
}

fn load() -> Result<Functions> {
    let files = vec!["libnccl.so.2".into()];
    let search = Search { name: "NCCL", files, symbol: "ncclGetVersion", remedy: String::new() };
    search.first(|library| Functions::of(library, str::to_owned))
}

pub(super) fn new_id(gpu: &Gpu) -> Result<LinkId> {
    let (_bound, mut id) = (gpu.context.bind()?, LinkId([0; 128]));
    // SAFETY: this has no conditions.
    check(unsafe { (load()?.ncclGetUniqueId)(&mut id) }).map(|()| id)
}

impl Nccl {
    pub fn new(gpu: &'static Gpu, id: LinkId, rank: usize, size: usize) -> Result<Self> {
        let (_bound, functions, mut communicator) = (gpu.context.bind()?, load()?, 0);
        // SAFETY: the context is current, which tells NCCL the card.
        check(unsafe {
            (functions.ncclCommInitRank)(&mut communicator, size as i32, id, rank as i32)
        })?;
        Ok(Self { gpu, functions, communicator })
    }
}

impl Link for Nccl {
    unsafe fn sum(&self, from: usize, to: usize, count: usize, dtype: DType) -> Result<()> {
        let (context, reduce) = (self.gpu.context, self.functions.ncclAllReduce);
        let (_bound, _submitting) = (context.bind()?, context.submission.lock());
        // Its `ncclDataType_t`.
        let of = match dtype {
            DType::F32 => 7,
            DType::F64 => 8,
            _ => 4,
        };
        // SAFETY: the caller's promise, and the context is current.
        check(unsafe { reduce(from, to, count, of, SUM, self.communicator, context.stream) })
    }

    unsafe fn route(&self, sends: &[Piece], receives: &[Piece]) -> Result<()> {
        let (context, f) = (self.gpu.context, &self.functions);
        let (_bound, _submitting) = (context.bind()?, context.submission.lock());
        // SAFETY: the caller's promise, and the context is current.
        unsafe {
            check((f.ncclGroupStart)())?;
            for (pieces, post) in [(sends, f.ncclSend), (receives, f.ncclRecv)] {
                for &Piece { rank, address, bytes } in pieces {
                    check(post(
                        address,
                        bytes,
                        BYTES,
                        rank as i32,
                        self.communicator,
                        context.stream,
                    ))?;
                }
            }
            check((f.ncclGroupEnd)())
        }
    }
}
