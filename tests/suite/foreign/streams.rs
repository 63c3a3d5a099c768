//! Hand-overs while the other side's stream is still busy, and addresses that a card cannot read.

use std::sync::{Arc, mpsc};

use cudarc::driver::{CudaContext, CudaFunction, CudaStream, LaunchConfig, PushKernelArg};
use dualcast::foreign::{Memory, Stream};
use dualcast::*;

/// Copies one number, long after it starts.
pub(super) const SLOW_COPY: &str = r#"
extern "C" __global__ void slow_copy(const double* from, double* to, long long cycles) {
    for (const long long start = clock64(); clock64() - start < cycles;) {}
    *to = *(const volatile double*)from;
}"#;
pub(super) const DELAY: i64 = 100_000_000;

/// Other code, with a stream of its own.
struct Other {
    stream: Arc<CudaStream>,
    slow_copy: CudaFunction,
    card: Device,
}

impl Other {
    fn new() -> Self {
        let context = CudaContext::new(0).unwrap();
        let module = context.load_module(cudarc::nvrtc::compile_ptx(SLOW_COPY).unwrap()).unwrap();
        let (stream, card) = (context.new_stream().unwrap(), Device::cuda(0).unwrap());
        Self { stream, slow_copy: module.load_function("slow_copy").unwrap(), card }
    }

    fn stream(&self) -> Stream {
        // SAFETY: each test keeps this for longer than the result.
        unsafe { Stream::from_raw(self.stream.cu_stream().cast()) }
    }

    /// The address of one number, which is there when this returns, and is never freed.
    fn number(&self, value: f64) -> u64 {
        let address = self.stream.clone_htod(&[value]).unwrap().leak();
        self.stream.synchronize().unwrap();
        address
    }

    fn copy(&self, from: u64, to: u64, cycles: i64) {
        let mut launch = self.stream.launch_builder(&self.slow_copy);
        let config =
            LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
        // SAFETY: the tests give the addresses of numbers on the card.
        unsafe { launch.arg(&from).arg(&to).arg(&cycles).launch(config) }.unwrap();
    }

    fn import(&self, address: u64, owner: impl Send + 'static) -> Array {
        let memory = Memory::new(address as _, [1], DType::F64, &self.card).stream(self.stream());
        // SAFETY: the tests give the address of a number on the card, or one that is refused.
        unsafe { memory.import(owner) }
    }

    /// Ones, behind work that keeps dualcast's stream busy for a while.
    fn late_one(&self) -> Array {
        let len = 1 << 32;
        (Array::arange(len, DType::F64, &self.card).sin().abs2().max() + 0.25).round().reshape([1])
    }
}

#[test]
#[ignore = "needs a CUDA card"]
fn an_import_waits_for_the_stream_that_fills_it() {
    let other = Other::new();
    // The first round of each test compiles, which would hide a missing wait.
    for value in [1.0, 2.0, 3.0] {
        let (from, to) = (other.number(value), other.number(0.0));
        other.copy(from, to, DELAY);
        assert_eq!((2.0 * other.import(to, ())).item::<f64>().unwrap(), 2.0 * value);
    }
}

#[test]
#[ignore = "needs a CUDA card"]
fn a_borrower_waits_for_the_work_behind_a_loan() {
    let other = Other::new();
    for value in [1.0, 2.0, 3.0] {
        let to = other.number(0.0);
        let loan = (value * other.late_one()).lend(other.stream()).unwrap();
        other.copy(loan.address() as u64, to, 0);
        assert_eq!(other.import(to, ()).item::<f64>().unwrap(), value);
    }
}

/// Overwrites its number when it is dropped, as an allocator's next client would.
struct Reuser(Arc<Other>, [u64; 2], mpsc::Sender<()>);

impl Drop for Reuser {
    fn drop(&mut self) {
        self.0.copy(self.1[0], self.1[1], 0);
        self.2.send(()).unwrap();
    }
}

#[test]
#[ignore = "needs a CUDA card"]
fn an_owner_is_dropped_after_the_work_that_reads_its_memory() {
    let (other, (sender, dropped)) = (Arc::new(Other::new()), mpsc::channel());
    for value in [1.0, 2.0, 3.0] {
        let (junk, number) = (other.number(f64::NAN), other.number(value));
        let x = other.import(number, Reuser(other.clone(), [junk, number], sender.clone()));
        let product = other.late_one() * x;
        eval(&product).unwrap();
        dropped.try_recv().unwrap();
        assert_eq!(product.item::<f64>().unwrap(), value);
    }
}

#[test]
#[ignore = "needs a CUDA card"]
fn a_loan_ends_after_the_work_that_reads_it() {
    let (other, (sender, _dropped)) = (Arc::new(Other::new()), mpsc::channel());
    let reuser = Arc::new(Other::new());
    for value in [1.0, 2.0, 3.0] {
        let [junk, number, to] = [f64::NAN, value, 0.0].map(|value| other.number(value));
        let x = other.import(number, Reuser(reuser.clone(), [junk, number], sender.clone()));
        let loan = x.lend(other.stream()).unwrap();
        other.copy(loan.address() as u64, to, DELAY);
        drop((x, loan));
        assert_eq!(other.import(to, ()).item::<f64>().unwrap(), value);
    }
}

#[test]
#[ignore = "needs a CUDA card"]
fn host_memory_is_refused_as_a_cards_and_the_card_stays_usable() {
    let (other, host) = (Other::new(), vec![1.0]);
    let error = other.import(host.as_ptr() as u64, host).item::<f64>().unwrap_err();
    assert!(error.message().ends_with("is not memory of cuda:0"), "{error}");
    assert_eq!(other.import(other.number(4.0), ()).sqrt().item::<f64>().unwrap(), 2.0);
}
