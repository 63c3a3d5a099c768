//! Tests of the generated text, and of steps on a card against the CPU.
//!
//! The data are small whole numbers, so sums are exact in any order.

mod kernels;
mod steps;
mod text;

use crate::backend::interface::{Backend, Frame, Pending};
use crate::dtype::DType;
use crate::plan::{Layout, Slot, SlotId, Source, Step, View};
use crate::scalar::program::Kind;

/// A slot's element type, and its real values.
type Data = (DType, Vec<f64>);

fn data(dtype: DType, len: usize, salt: usize) -> Data {
    let value = |i: usize| ((i + salt).wrapping_mul(0x9E37_79B9) >> 13) % 5;
    // A prime period repeats along no axis.
    let (period, len) =
        (Vec::from_iter((0..1009).map(|i| value(i) as f64 - 2.0)), len * dtype.parts());
    let mut values = period.repeat(len.div_ceil(period.len()));
    values.truncate(len);
    (dtype, values)
}

/// Here and in `decode`, plain loops are several times faster than iterators when not optimised.
fn encode((dtype, values): &Data) -> Vec<u8> {
    macro_rules! each {
        ($type:ty, |$x:ident| $element:expr) => {{
            let (mut elements, mut i) = (vec![<$type>::default(); values.len()], 0);
            let (from, to) = (&values[..], &mut elements[..]);
            while i < from.len() {
                let $x = from[i];
                (to[i], i) = ($element, i + 1);
            }
            bytemuck::cast_slice(&elements).to_vec()
        }};
    }
    match Kind::of(*dtype) {
        Kind::F32 => each!(f32, |x| x as f32),
        Kind::F64 => bytemuck::cast_slice(values).to_vec(),
        Kind::I64 => each!(i64, |x| x as i64),
        Kind::Bool => each!(u8, |x| (x > 0.0) as u8),
    }
}

fn decode(dtype: DType, bytes: &[u8]) -> Vec<f64> {
    macro_rules! each {
        ($type:ty) => {{
            let elements: Vec<$type> = bytemuck::pod_collect_to_vec(bytes);
            let (mut values, mut i) = (vec![0.0; elements.len()], 0);
            let (from, to) = (&elements[..], &mut values[..]);
            while i < from.len() {
                (to[i], i) = (from[i] as f64, i + 1);
            }
            values
        }};
    }
    match Kind::of(dtype) {
        Kind::F32 => each!(f32),
        Kind::F64 => bytemuck::pod_collect_to_vec(bytes),
        Kind::I64 => each!(i64),
        Kind::Bool => each!(u8),
    }
}

/// Runs `steps` once for each of `numbers`, which is in the slot after those of `arrays`. Gives
/// what the arrays then hold, or the call that failed and its message. An array that a kernel takes a
/// number from stays on the host.
fn run(
    backend: &'static dyn Backend,
    steps: &[Step],
    arrays: &[Data],
    numbers: &[f64],
) -> Result<Vec<Vec<f64>>, (Option<usize>, String)> {
    let mut contents: Vec<_> = arrays.iter().map(encode).collect();
    let on_host: Vec<Vec<u128>> =
        contents.iter().map(|bytes| bytemuck::pod_collect_to_vec(bytes)).collect();
    let allocate = |bytes: &Vec<u8>| backend.pool().allocate(bytes.len()).unwrap();
    let buffers: Vec<_> = contents.iter().map(allocate).collect();
    let lengths = contents.iter().map(Vec::len).chain([8]).enumerate();
    let slots: Vec<_> =
        lengths.map(|(base, bytes)| Slot { base, offset: 0, bytes, temporary: false }).collect();
    let executable = backend.prepare(steps, &slots).unwrap();
    let is_number = |slot| {
        let takes = |step: &Step| matches!(step, Step::Kernel(k) if k.sources.contains(&Source::Number(slot)));
        steps.iter().any(takes)
    };
    let address = |slot: SlotId| match is_number(slot) {
        true => on_host[slot].as_ptr() as usize,
        false => buffers[slot].address,
    };
    // SAFETY: each buffer has its contents' length, and each test sizes its arrays for its steps.
    unsafe {
        for (to, bytes) in buffers.iter().zip(&contents) {
            backend.write(to.address, bytes).unwrap();
        }
        let pending = &mut Pending::default();
        for number in numbers {
            let bases: Vec<_> =
                (0..arrays.len()).map(address).chain([&raw const *number as usize]).collect();
            let outcome = executable.run(Frame { slots: &slots, bases: &bases }, pending);
            outcome
                .and(pending.wait())
                .map_err(|fault| (fault.call, fault.error.message().to_owned()))?;
        }
        for (from, bytes) in buffers.iter().zip(&mut contents) {
            backend.read(from.address, bytes).unwrap();
        }
    }
    Ok(arrays.iter().zip(contents).map(|((dtype, _), bytes)| decode(*dtype, &bytes)).collect())
}

fn card() -> &'static dyn Backend {
    super::open(0).unwrap()
}

/// What `arrays` hold after `steps`, on the card and on the CPU.
fn both(steps: &[Step], arrays: &[Data], numbers: &[f64]) -> [Vec<Vec<f64>>; 2] {
    [card(), crate::backend::cpu::open()]
        .map(|backend| run(backend, steps, arrays, numbers).unwrap())
}

fn assert_same(step: Step, arrays: &[Data]) {
    let [actual, expected] = both(std::slice::from_ref(&step), arrays, &[3.0]);
    for (slot, (actual, expected)) in actual.iter().zip(&expected).enumerate() {
        if bytemuck::cast_slice::<f64, u8>(actual) != bytemuck::cast_slice::<f64, u8>(expected) {
            // Zeros may differ in sign.
            let wrong = actual.iter().zip(expected).enumerate().find(|(_, (a, b))| a != b);
            assert_eq!(wrong, None, "slot {slot} differs after {step:?}");
        }
    }
}

fn view(slot: SlotId, offset: usize, strides: &[isize]) -> View {
    View { slot, layout: Layout::new(offset as isize, strides) }
}
