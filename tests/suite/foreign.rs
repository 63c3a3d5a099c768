//! Memory that crosses to and from other code. On any device, a loan stands in for that code's own.

#[cfg(feature = "cust")]
mod cust;
mod header;
mod streams;

use std::ffi::c_void;
use std::sync::Arc;

use bytemuck::{Pod, cast_slice};
use dualcast::foreign::{Loan, Memory, Stream};
use dualcast::*;

use crate::common::{alone, assert_alike, assert_close, device, noise_values, vector};

/// Bytes in the memory of the device under test.
#[derive(Clone)]
struct Theirs(Arc<Loan>);

impl Theirs {
    /// `elements`, behind `padding` bytes.
    fn new<T: Pod>(padding: usize, elements: &[T]) -> Self {
        let mut words = vec![-1i64; (padding + size_of_val(elements)).div_ceil(8)];
        bytemuck::cast_slice_mut::<_, u8>(&mut words)[padding..][..size_of_val(elements)]
            .copy_from_slice(cast_slice(elements));
        let array = Array::new(&words, [words.len()]).to(&device());
        Self(Arc::new(array.lend(Stream::default()).unwrap()))
    }

    fn at(&self, byte: usize) -> *const c_void {
        self.0.address().wrapping_byte_add(byte)
    }

    fn memory(&self, byte: usize, shape: &[usize], dtype: DType) -> Memory {
        Memory::new(self.at(byte), shape, dtype, &device())
    }

    fn import(&self, memory: Memory) -> Array {
        // SAFETY: the tests describe elements within the loan, or else some that are refused.
        unsafe { memory.import(self.clone()) }
    }

    fn is_held(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

/// The first element, the shape and the strides of matrices within 200 elements.
const LAYOUTS: [(usize, [usize; 2], [isize; 2]); 11] = [
    (0, [4, 8], [8, 1]),
    (1, [4, 8], [8, 1]),
    (3, [5, 7], [1, 5]),
    (0, [10, 4], [10, 3]),
    (199, [4, 8], [-8, -1]),
    (7, [4, 8], [20, -1]),
    (2, [4, 8], [0, 1]),
    (5, [4, 8], [2, 0]),
    (9, [3, 3], [0, 0]),
    (0, [6, 6], [1, 1]),
    (4, [1, 5], [isize::MIN, 7]),
];

fn picked<T: Copy>(all: &[T], first: usize, shape: [usize; 2], strides: [isize; 2]) -> Vec<T> {
    let element = |position: usize| {
        let [row, column] = [position / shape[1], position % shape[1]].map(|i| i as isize);
        all[first.wrapping_add_signed(row * strides[0] + column * strides[1])]
    };
    (0..shape[0] * shape[1]).map(element).collect()
}

#[test]
fn an_import_has_its_elements_under_every_layout_and_alignment() {
    fn check<T: Element + Pod + PartialEq + std::fmt::Debug>(make: fn(f64) -> T) {
        let all: Vec<T> = (0..200).map(|index| make(index.into())).collect();
        for padding in [0, 1, 4, 8] {
            let theirs = Theirs::new(padding, &all);
            for (first, shape, strides) in LAYOUTS {
                let byte = padding + first * size_of::<T>();
                let memory = theirs.memory(byte, &shape, T::DTYPE).strides(strides);
                // SAFETY: the layout lies within the loan.
                for x in [unsafe { memory.clone().copy() }, theirs.import(memory)] {
                    let expected = picked(&all, first, shape, strides);
                    assert_eq!(x.to_vec::<T>().unwrap(), expected, "{byte} {shape:?} {strides:?}");
                }
            }
        }
    }
    check(|x| x as f32);
    check(|x| x);
    check(|x| x as i64);
    check(|x| Complex32::new(x as f32, -1.0));
    check(|x| Complex64::new(0.5, x));
}

#[test]
fn every_kind_of_step_reads_a_strided_import_and_leaves_it_unchanged() {
    let all = noise_values(1, 200);
    let theirs = Theirs::new(0, &all);
    let loss = |x: &Array| {
        let spectrum = x.rfft(-1).irfft(6, -1).abs2().sum();
        spectrum + x.matmul(x.transpose()).sin().sum() + (x.cumsum(0) * x).sum()
    };
    for (first, shape, strides) in LAYOUTS {
        let x = theirs.import(theirs.memory(8 * first, &shape, DType::F64).strides(strides));
        let own = Array::new(picked(&all, first, shape, strides), shape).to(&device());
        let [found, expected] = [x, own].map(|x| value_and_grad(loss, &x).unwrap());
        assert_alike(&found.0, &expected.0, 1e-12);
        assert_alike(&found.1, &expected.1, 1e-12);
    }
    // An inverse transform may use its input as scratch.
    _ = theirs.import(theirs.memory(0, &[100], DType::C128)).irfft(198, 0).to_vec::<f64>().unwrap();
    assert_eq!(theirs.import(theirs.memory(0, &[200], DType::F64)).to_vec::<f64>().unwrap(), all);
}

#[test]
fn an_import_made_inside_a_transform_is_a_constant_to_it() {
    let theirs = Theirs::new(0, &[1.0, 2.0, 3.0]);
    let loss = move |x: &Array| {
        (x * theirs.import(theirs.memory(16, &[2], DType::F64).strides([-2]))).sum()
    };
    let (x, compiled) = (vector([5.0, 7.0]), compile(loss.clone()));
    for mode in crate::common::MODES {
        assert_close(&mode.grad(&loss, &x).unwrap(), [3.0, 1.0], 0.0);
        assert_close(&mode.grad(|x| checkpoint(&loss, x), &x).unwrap(), [3.0, 1.0], 0.0);
        assert_close(&mode.grad(|x| compiled.call(x), &x).unwrap(), [3.0, 1.0], 0.0);
    }
    assert_close(&vmap(|x| compiled.call(x), &x.broadcast_to([2, 2])).unwrap(), [22.0; 2], 0.0);
}

#[test]
fn any_byte_but_zero_is_true() {
    let bytes: Vec<u8> = (0..=255).flat_map(|byte| [byte, 0]).collect();
    let theirs = Theirs::new(3, &bytes);
    let mask = theirs.import(theirs.memory(3, &[511], DType::Bool));
    let expected: Vec<u8> = bytes[..511].iter().map(|&byte| u8::from(byte != 0)).collect();
    assert_eq!(cast_slice::<bool, u8>(&mask.to_vec().unwrap()), expected);
    let backwards = theirs.import(theirs.memory(3 + 510, &[256], DType::Bool).strides([-2]));
    assert_eq!(backwards.cast(DType::F64).sum().item::<f64>().unwrap(), 255.0);
}

#[test]
fn reading_a_strided_import_copies_nothing() {
    alone(|| {
        let (device, len) = (device(), 1 << 18);
        let theirs = Theirs::new(0, &vec![0.5f32; len + 1]);
        device.reset_peak();
        let before = device.counters().live_bytes;
        for (byte, strides) in [(0, [512, 1]), (4, [512, 1]), (4 * len, [-1, -512]), (12, [0, 3])] {
            let x = theirs.import(theirs.memory(byte, &[512, 512], DType::F32).strides(strides));
            assert_eq!(x.sum().item::<f32>().unwrap(), 0.5 * len as f32);
        }
        assert!(device.counters().peak_bytes - before < len as u64);
    });
}

#[test]
fn a_dense_import_is_lent_at_its_own_address() {
    let theirs = Theirs::new(0, &[1.0; 8]);
    let loan = theirs.import(theirs.memory(16, &[2, 3], DType::F64)).lend(Stream::default());
    assert_eq!(loan.as_ref().unwrap().address(), theirs.at(16));
    assert!(theirs.is_held());
    drop(loan);
    assert!(!theirs.is_held());
}

#[test]
fn the_owner_lasts_exactly_as_long_as_work_may_read_its_memory() {
    let theirs = Theirs::new(0, &[1.0, 2.0, 3.0]);
    for byte in [0, 8] {
        let pending = theirs.import(theirs.memory(byte, &[2], DType::F64)).abs2();
        assert!(theirs.is_held());
        eval(&pending).unwrap();
        assert!(!theirs.is_held());
    }
}

#[test]
fn a_copy_does_not_see_later_changes() {
    for (first, stride, expected) in [(0, 1, [0.0, 1.0]), (1, 1, [1.0, 2.0]), (3, -2, [3.0, 1.0])] {
        let mut host = [0.0, 1.0, 2.0, 3.0];
        let address = host.as_ptr().wrapping_add(first).cast();
        // SAFETY: the layout lies within the array.
        let x = unsafe {
            Memory::new(address, [2], DType::F64, &Device::cpu()).strides([stride]).copy()
        };
        host.fill(f64::NAN);
        assert_eq!(x.to_vec::<f64>().unwrap(), expected);
    }
}

#[test]
fn lent_memory_outlives_its_array_and_is_not_pooled() {
    alone(|| {
        let (device, line) = (device(), Array::arange(1000, DType::F64, &device()));
        let theirs = Theirs(Arc::new((&line + 1.0).lend(Stream::default()).unwrap()));
        wait(&(&line * 0.0)).unwrap();
        assert_alike(&theirs.import(theirs.memory(0, &[1000], DType::F64)), &(&line + 1.0), 0.0);
        let before = device.counters();
        drop(theirs);
        assert_eq!(device.counters().pooled_bytes, before.pooled_bytes);
        assert!(before.live_bytes - device.counters().live_bytes >= 8000);
    });
}

#[test]
fn a_replayed_plan_reads_the_memory_that_it_is_given_now() {
    alone(|| {
        let step = compile(|x: &Array| {
            (0..3).fold(x.clone(), |x, _| x.cumsum(0).slice(Slice::step(.., -1)) * 0.5)
        });
        let both = [1.0, 2.0].map(|x| Theirs::new(0, &[x, 0.0]));
        for round in 0..24 {
            // The first rounds repeat their addresses, and the rest get theirs from the driver anew.
            let scale = f64::from(if round < 12 { round % 2 + 1 } else { round });
            let theirs = if round < 12 {
                both[round as usize % 2].clone()
            } else {
                Theirs::new(0, &[scale, 0.0])
            };
            let y = step.call(&theirs.import(theirs.memory(0, &[2], DType::F64))).unwrap();
            assert_close(&y, [0.375 * scale, 0.25 * scale], 0.0);
        }
        assert_eq!(device().counters().graph_replays > 0, device() != Device::cpu());
    });
}

#[test]
fn empty_and_zero_dimensional_memory_is_imported() {
    let theirs = Theirs::new(0, &[1.0, 2.0]);
    let empty = theirs.import(Memory::new(std::ptr::null(), [0, 3], DType::F32, &device()));
    assert_eq!(empty.shape().unwrap(), [0, 3]);
    assert_close(&empty.sum(), [0.0], 0.0);
    for (byte, expected) in [(0, 3.0), (8, 6.0)] {
        let number = theirs.import(theirs.memory(byte, &[], DType::F64));
        assert_close(&(number * vector([3.0])), [expected], 0.0);
    }
}

#[test]
fn impossible_memory_is_refused_and_its_owner_dropped() {
    let theirs = Theirs::new(0, &[1.0, 2.0]);
    let two = || theirs.memory(0, &[2], DType::F64);
    let cases = [
        (Memory::new(std::ptr::null(), [2], DType::F64, &device()), ErrorKind::Argument),
        (two().strides([1, 1]), ErrorKind::Shape),
        (two().strides([isize::MAX]), ErrorKind::Limit),
        (two().strides([-(1 << 50)]), ErrorKind::Limit),
        (theirs.memory(0, &[usize::MAX, 2], DType::F64), ErrorKind::Limit),
        (theirs.memory(0, &[1; 13], DType::F64), ErrorKind::Limit),
    ];
    for (memory, kind) in cases {
        let error = theirs.import(memory).shape().unwrap_err();
        assert_eq!((error.kind(), error.location().unwrap().file()), (kind, file!()), "{error}");
        assert!(!theirs.is_held());
    }
}

#[test]
fn a_traced_array_cannot_be_lent() {
    let lend = |x: &Array| x.lend(Stream::default()).map(|_| x.clone());
    assert_eq!(vmap(lend, &vector([1.0])).unwrap_err().kind(), ErrorKind::Tracing);
}

#[cfg(target_os = "linux")]
#[test]
fn no_step_reads_beyond_imported_host_memory() {
    const FENCE: usize = 1 << 16;
    let mut pages = memmap2::MmapMut::map_anon(3 * FENCE).unwrap();
    bytemuck::cast_slice_mut::<u8, f32>(&mut pages).fill(1.0);
    for fence in [0, 2 * FENCE] {
        let start = pages.as_mut_ptr().wrapping_add(fence).cast();
        // SAFETY: the pages are this mapping's, and nothing refers to them.
        assert_eq!(unsafe { libc::mprotect(start, FENCE, libc::PROT_NONE) }, 0);
    }
    let pages = Arc::new(pages);
    for (rows, columns) in [(1, 1), (1, 4), (3, 7), (4, 9), (17, 20), (33, 65), (100, 161)] {
        let count = rows * columns;
        for first in [FENCE, 2 * FENCE - 4 * count] {
            let address = pages.as_ptr().wrapping_add(first).cast();
            let memory = Memory::new(address, [rows, columns], DType::F32, &Device::cpu());
            // SAFETY: the elements lie between the fences.
            let x = || unsafe { memory.clone().import(pages.clone()) };
            let totals = [
                x().abs2().sum(),
                x().transpose().cumsum(0).slice(-1).sum(),
                x().sum_axes(0).sum(),
                x().rfft(-1).re().sum(),
                x().matmul(x().transpose()).slice(0).sum(),
                x().transpose().matmul(x()).slice(0).sum(),
            ];
            totals.iter().for_each(|total| assert_close(total, [count as f64], 1e-4));
        }
    }
}

#[test]
fn memory_imported_inside_a_checkpoint_keeps_its_layout_in_a_batch() -> Result<()> {
    let theirs = Theirs::new(0, &[1.0, 2.0, 3.0, 4.0, 5.0]);
    let odd = || theirs.import(theirs.memory(0, &[3], DType::F64).strides([2]));
    let matrix = jacobian(|x| checkpoint(|x| x * odd(), x), &vector([1.0; 3]))?;
    assert_close(&matrix, [1.0, 0.0, 0.0, 0.0, 3.0, 0.0, 0.0, 0.0, 5.0], 0.0);
    Ok(())
}
