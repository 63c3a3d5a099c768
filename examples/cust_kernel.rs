//! Launches a kernel of its own with cust, and differentiates through it.
//!
//! The kernel computes on the duals of `dual.cuh`, so one launch writes each value with its slopes.
//! `Opaque` makes that launch an operation on arrays, and `Custom` gives it the chain rule.
//!
//!     cargo run --release --features cust --example cust_kernel

use std::error::Error;

use cust::context::{Context, CurrentContext};
use cust::launch;
use cust::prelude::{DeviceBuffer, Module, Stream, StreamFlags};
use dualcast::foreign::DUAL_CUH;
use dualcast::{Array, Custom, DType, Device, Dual, Opaque, value_and_grad};

const KERNEL: &str = r#"
extern "C" __global__ void gate(const float* xs, const float* gs, Dual<float, 2>* out, size_t len) {
    const size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i >= len) return;
    const auto x = dualcast::variable<2>(xs[i], 0), g = dualcast::variable<2>(gs[i], 1);
    out[i] = x > 0 ? x * tanh(g) : 0.5 * swish(g) + sin(x);
}
"#;

/// The same function from dualcast's own operations, to compare with.
fn gate((x, g): &Pair) -> Array {
    x.gt(0.0).select(x * g.tanh(), 0.5 * g.swish() + x.sin())
}

type Pair = (Array, Array);

struct Kernel {
    module: Module,
    stream: Stream,
    context: Context,
}

impl Kernel {
    fn load() -> Result<Self, Box<dyn Error>> {
        let context = cust::quick_init()?;
        // cust compiles no C++. NVRTC does it here, and nvcc could do it ahead of time.
        let ptx = cudarc::nvrtc::compile_ptx([DUAL_CUH, KERNEL].concat())?;
        let module = Module::from_ptx(ptx.to_src(), &[])?;
        Ok(Self { module, stream: Stream::new(StreamFlags::NON_BLOCKING, None)?, context })
    }

    /// The duals at two `F32` arrays of one shape, along a new last axis. Nothing is copied.
    fn launch(&self, (x, g): &Pair) -> Result<Array, Box<dyn Error + Send + Sync>> {
        const THREADS: u32 = 256;
        if x.shape()? != g.shape()? {
            return Err("the kernel takes two arrays of one shape".into());
        }
        CurrentContext::set_current(&self.context)?;
        let (stream, module, len) = (&self.stream, &self.module, x.size()?);
        let blocks = u32::try_from(len.div_ceil(THREADS as usize))?.max(1);
        let (xs, gs) = (x.lend_to::<f32>(stream)?, g.lend_to::<f32>(stream)?);
        let (xs, gs) = (xs.as_device_ptr(), gs.as_device_ptr());
        // SAFETY: the kernel reads `len` numbers of each loan, and writes all `len` duals.
        let duals = unsafe {
            let duals = DeviceBuffer::<Dual<f32, 2>>::uninitialized(len)?;
            launch!(module.gate<<<blocks, THREADS, 0, stream>>>(xs, gs, duals.as_device_ptr(), len))?;
            duals
        };
        Ok(Array::from_device_buffer(duals, x.shape()?, &x.device()?, stream))
    }

    fn into_operation(self) -> Custom<Pair, Array, Array> {
        let like_duals =
            |(x, _): &Pair| Ok(Array::zeros([x.shape()?, &[3]].concat(), DType::F32, &x.device()?));
        let launch = move |pair: &Pair| self.launch(pair).map_err(dualcast::Error::user);
        let duals = Opaque::new(like_duals, launch).on_device();
        Custom::with_residuals(move |pair: &Pair| {
            let duals = duals.call(pair)?;
            Ok((duals.slice_axis(-1, 0), duals))
        })
        .adjoint(|saved, cotangent| {
            let share = |field| cotangent * saved.residuals.slice_axis(-1, field);
            (share(1), share(2))
        })
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let card = Device::cuda(0)?;
    let own = Kernel::load()?.into_operation();

    let line = Array::linspace(-4.0, 4.0, 1 << 20, DType::F32, &card);
    let pair = (line.clone(), 3.0 * (7.0 * line).cos());
    let before = card.counters();
    let (loss, slopes) = value_and_grad(|pair| Ok(own.call(pair)?.abs2().mean()), &pair)?;
    let after = card.counters();
    let moved =
        after.bytes_to_host + after.bytes_to_device - before.bytes_to_host - before.bytes_to_device;
    let (expected_loss, expected) = value_and_grad(|pair| gate(pair).abs2().mean(), &pair)?;

    let error = |found: &Array, expected: &Array| {
        ((found - expected).abs().max() / expected.abs().max()).item::<f32>()
    };
    let errors = [
        error(&loss, &expected_loss)?,
        error(&slopes.0, &expected.0)?,
        error(&slopes.1, &expected.1)?,
    ];
    println!("device: {}", card.name());
    println!("loss: {}", loss.item::<f32>()?);
    println!("bytes moved between host and card: {moved}");
    println!("relative errors of the loss and both gradients: {errors:?}");
    if !errors.iter().all(|&error| error < 1e-5) {
        return Err("the kernel and the built-in operations disagree".into());
    }
    Ok(())
}
