//! What all tests share: the device under test, inputs on it, and comparisons.

use std::process::Command;

use dualcast::{Array, Complex64, DType, Device, Mode};

pub const MODES: [Mode; 4] = [Mode::Mixed, Mode::StoredDuals, Mode::Reverse, Mode::Forward];

/// The device that `DUALCAST_TEST_DEVICE` names, or the CPU. If it is absent, the test fails.
pub fn device() -> Device {
    let name = std::env::var("DUALCAST_TEST_DEVICE").unwrap_or_else(|_| "cpu".into());
    name.parse().unwrap_or_else(|error| panic!("DUALCAST_TEST_DEVICE={name}: {error}"))
}

/// An `F64` array on the device under test.
pub fn array(elements: impl AsRef<[f64]>, shape: impl AsRef<[usize]>) -> Array {
    Array::new(elements, shape).to(&device())
}

pub fn vector(elements: impl AsRef<[f64]>) -> Array {
    array(&elements, [elements.as_ref().len()])
}

/// A `C128` array on the device under test, from real and imaginary parts.
pub fn complex(elements: impl AsRef<[(f64, f64)]>, shape: impl AsRef<[usize]>) -> Array {
    let numbers = elements.as_ref().iter().map(|&(re, im)| Complex64::new(re, im));
    Array::new(numbers.collect::<Vec<_>>(), shape).to(&device())
}

/// The gap between 1 and the next number of a floating-point type.
pub fn epsilon(dtype: DType) -> f64 {
    if dtype.real() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON }
}

/// Values in `[-1, 1)` that depend only on `seed` and their index, by SplitMix64.
pub fn noise_values(seed: u64, count: usize) -> Vec<f64> {
    let value = |index: u64| {
        let mut bits = (seed << 32).wrapping_add(index + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        ((bits ^ bits >> 31) >> 11) as f64 / 2f64.powi(52) - 1.0
    };
    (0..count as u64).map(value).collect()
}

/// An array of such values, in both parts if `dtype` is complex, on the device under test.
pub fn noise(seed: u64, shape: impl AsRef<[usize]>, dtype: DType) -> Array {
    let count = shape.as_ref().iter().product();
    let parts = noise_values(seed, 2 * count);
    let host = if dtype.is_complex() {
        Array::new(parts.chunks(2).map(|z| Complex64::new(z[0], z[1])).collect::<Vec<_>>(), shape)
    } else {
        Array::new(&parts[..count], shape)
    };
    host.cast(dtype).to(&device())
}

/// The elements of an array of any type.
#[track_caller]
pub fn elements(array: &Array) -> Vec<Complex64> {
    array.cast(DType::C128).to_vec().unwrap()
}

/// The real inner product Re Σ conj(a)·b, on the host.
#[track_caller]
pub fn inner(a: &Array, b: &Array) -> f64 {
    assert_eq!(a.shape().unwrap(), b.shape().unwrap());
    elements(a).iter().zip(elements(b)).map(|(a, b)| (a.conj() * b).re).sum()
}

/// The indices of every element of `shape`, in row-major order.
pub fn positions(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().fold(vec![vec![]], |prefixes, &len| {
        prefixes.iter().flat_map(|prefix| (0..len).map(|n| [prefix, &[n][..]].concat())).collect()
    })
}

/// The row-major place of `position`, which broadcasts against `shape` as an operand's does.
pub fn place(position: &[usize], shape: &[usize]) -> usize {
    let own = &position[position.len() - shape.len()..];
    own.iter().zip(shape).fold(0, |place, (index, len)| place * len + index % len)
}

/// Asserts `|found − expected| ≤ tolerance · (1 + |expected|)` for each element. An infinity or a
/// NaN must be matched exactly.
#[track_caller]
pub fn assert_close<T: Copy + Into<Complex64>>(
    found: &Array,
    expected: impl AsRef<[T]>,
    tolerance: f64,
) {
    let (found, expected) = (elements(found), expected.as_ref());
    assert_eq!(found.len(), expected.len(), "the numbers of elements differ");
    let is_same = |a: f64, b: f64| a == b || a.is_nan() && b.is_nan();
    for (index, (found, &expected)) in found.into_iter().zip(expected).enumerate() {
        let expected: Complex64 = expected.into();
        let is_close = if expected.is_finite() {
            (found - expected).norm() <= tolerance * (1.0 + expected.norm())
        } else {
            is_same(found.re, expected.re) && is_same(found.im, expected.im)
        };
        assert!(is_close, "element {index} is {found}, but {expected} was expected");
    }
}

/// [`assert_close`] for two arrays, whose shapes and types must be equal too.
#[track_caller]
pub fn assert_alike(found: &Array, expected: &Array, tolerance: f64) {
    assert_eq!(found.shape().unwrap(), expected.shape().unwrap());
    assert_eq!(found.dtype().unwrap(), expected.dtype().unwrap());
    assert_close(found, elements(expected), tolerance);
}

/// Runs the calling test's `body` in a process of its own, since counters and limits are shared
/// by all of a process's threads.
pub fn alone(body: impl FnOnce()) {
    alone_with(&[], body);
}

/// [`alone`], with these variables in its environment.
pub fn alone_with(variables: &[(&str, &str)], body: impl FnOnce()) {
    const MARK: &str = "DUALCAST_TEST_ALONE";
    if let Ok(finished) = std::env::var(MARK) {
        body();
        return println!("{finished}");
    }
    let (thread, finished) = (std::thread::current(), "the test ran to its end");
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", thread.name().unwrap(), "--include-ignored", "--nocapture"]);
    let output = child.envs(variables.iter().copied()).env(MARK, finished).output().unwrap();
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(
        output.status.success() && stdout.contains(finished),
        "{}\n{stdout}\n{stderr}",
        output.status
    );
    print!("{stdout}");
}

/// What `work` returns, and the most bytes that it added on the device. Measure it [`alone`].
pub fn with_peak<T>(work: impl FnOnce() -> T) -> (T, usize) {
    let before = device().counters().live_bytes;
    device().reset_peak();
    (work(), (device().counters().peak_bytes - before) as usize)
}

/// The memory that the process holds. It is shared by all threads, so measure it [`alone`].
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// Live and pooled bytes on the device under test.
    arrays: u64,
    /// Resident bytes, where the system tells them, but for the pages of files such as the program's own.
    resident: Option<u64>,
}

impl Footprint {
    pub fn now() -> Self {
        let counters = device().counters();
        Self { arrays: counters.live_bytes + counters.pooled_bytes, resident: status("RssAnon") }
    }

    #[track_caller]
    pub fn assert_within(self, arrays: u64, resident: u64, earlier: Self) {
        println!("from {earlier:?} to {self:?}");
        assert!(self.arrays <= earlier.arrays + arrays);
        assert!(self.resident <= earlier.resident.map(|earlier| earlier + resident));
    }
}

/// A size in bytes from Linux's account of this process.
pub fn status(field: &str) -> Option<u64> {
    let text = cfg!(target_os = "linux").then(|| std::fs::read_to_string("/proc/self/status"))?;
    let size = text.unwrap().lines().find_map(|line| {
        line.strip_prefix(field)?.strip_prefix(':')?.strip_suffix("kB")?.trim().parse::<u64>().ok()
    });
    Some(size.unwrap() << 10)
}

/// Runs `step` that many times, and asserts that memory stops growing after the first quarter.
#[track_caller]
pub fn assert_flat(steps: usize, mut step: impl FnMut(usize)) {
    (0..steps / 4).for_each(&mut step);
    let warm = Footprint::now();
    (steps / 4..steps).for_each(step);
    Footprint::now().assert_within(256 << 10, 2 << 20, warm);
}
