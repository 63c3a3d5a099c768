//! The duals of dual.cuh against Rust's, on a card.

use std::array::from_fn;
use std::ops::{Add, Div, Mul, Rem, Sub};

use bytemuck::{Pod, cast_slice};
use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use dualcast::Dual;
use dualcast::foreign::DUAL_CUH;
use dualcast::scalar::Number;

const INF: f64 = f64::INFINITY;
const POINTS: [f64; 12] = [-INF, -30.0, -2.5, -1.0, -0.3, 0.0, 0.4, 1.0, 1.7, 6.0, INF, f64::NAN];

/// C++ in terms of `a` and `b`, and the same in Rust.
type Case<D> = (String, fn(D, D) -> D);

fn cases<T: Number, const N: usize>() -> Vec<Case<Dual<T, N>>> {
    let mut cases: Vec<Case<Dual<T, N>>> = Vec::new();
    macro_rules! unary {
        ($($(#[$doc:meta])* $variant:ident $method:ident,)*) => {$(
            cases.push((format!("{}(a)", stringify!($method)), |a, _| a.$method()));
        )*};
    }
    macro_rules! binary {
        ($($(#[$doc:meta])* $variant:ident $method:ident,)*) => {$(
            cases.push((format!("{}(a, b)", stringify!($method)), |a, b| a.$method(b)));
        )*};
    }
    macro_rules! alike {
        ($($code:expr),* => $a:ident, $b:ident) => {$(
            cases.push((stringify!($code).to_owned(), |$a, $b| { _ = $b; $code }));
        )*};
    }
    dualcast::__unary_functions!(unary);
    dualcast::__binary_functions!(binary);
    binary!(Add add, Sub sub, Mul mul, Div div, Rem rem,);
    alike!(-a, a + b, a - b, a * b, a / b, a % b => a, b);
    alike!(a + 0.1, 0.1 - a, a - 0.1, 3.0 * a, a / 3.0, 3.0 / a, a % 0.75 => a, b);
    cases.push(("a < b ? a : -b".into(), |a, b| if a < b { a } else { -b }));
    cases.push(("a == b || a >= 1 ? a : -b".into(), |a, b| {
        if a == b || a.value >= T::one() { a } else { -b }
    }));
    cases
}

/// Runs every case at every pair of points. `F` is the plain type under `T`, which C++ calls `name`.
fn check<F: Pod + Into<f64>, T: Number + Pod>(
    name: &str,
    seed: fn([f64; 2]) -> [T; 2],
    tolerance: f64,
) {
    let cases = cases::<T, 2>();
    let pairs = POINTS.iter().flat_map(|&a| POINTS.map(|b| Dual::variables(seed([a, b]))));
    let pairs: Vec<[Dual<T, 2>; 2]> = pairs.collect();
    let body: String = cases.iter().map(|(code, _)| format!("*out++ = {code};\n")).collect();
    let source = format!(
        "{DUAL_CUH}\nusing D = Dual<{name}, 2>;\n\
         extern \"C\" __global__ void all(const D* in, D* out) {{\n\
         const D a = in[2 * blockIdx.x], b = in[2 * blockIdx.x + 1];\n\
         out += {} * blockIdx.x;\n{body}}}",
        cases.len()
    );
    let context = CudaContext::new(0).unwrap();
    let module = context.load_module(cudarc::nvrtc::compile_ptx(source).unwrap()).unwrap();
    let (stream, function) = (context.default_stream(), module.load_function("all").unwrap());
    let input = stream.clone_htod(cast_slice::<_, u32>(pairs.as_flattened())).unwrap();
    let mut output = stream.alloc_zeros::<u32>(input.len() / 2 * cases.len()).unwrap();
    let grid_dim = (pairs.len() as u32, 1, 1);
    let config = LaunchConfig { grid_dim, block_dim: (1, 1, 1), shared_mem_bytes: 0 };
    // SAFETY: each block reads one pair, and writes one dual for each case.
    unsafe { stream.launch_builder(&function).arg(&input).arg(&mut output).launch(config) }
        .unwrap();
    let found: Vec<Dual<T, 2>> = bytemuck::pod_collect_to_vec(&stream.clone_dtoh(&output).unwrap());

    let mut wrong = Vec::new();
    for (&[a, b], row) in pairs.iter().zip(found.chunks(cases.len())) {
        for ((code, rust), &found) in cases.iter().zip(row) {
            let both = [found, rust(a, b)];
            let [ours, theirs] = from_fn(|i| cast_slice::<_, F>(&both[i..=i]));
            let agree = |(&x, &y): (&F, &F)| {
                let (x, y): (f64, f64) = (x.into(), y.into());
                let is_close = y.is_finite() && (x - y).abs() <= tolerance * (1.0 + y.abs());
                is_close || x == y || x.is_nan() && y.is_nan()
            };
            if !ours.iter().zip(theirs).all(agree) {
                wrong.push(format!("{code} at {a}, {b}: {found}, but Rust has {}", both[1]));
            }
        }
    }
    assert!(
        wrong.is_empty(),
        "{} differ:\n{}",
        wrong.len(),
        wrong[..wrong.len().min(8)].join("\n")
    );
}

#[test]
#[ignore = "needs a CUDA card"]
fn single_precision_duals_agree_with_rust() {
    check::<f32, f32>("float", |at| at.map(|x| x as f32), 16.0 * f64::from(f32::EPSILON));
}

#[test]
#[ignore = "needs a CUDA card"]
fn double_precision_duals_agree_with_rust() {
    check::<f64, f64>("double", |at| at, 16.0 * f64::EPSILON);
}

#[test]
#[ignore = "needs a CUDA card"]
fn nested_duals_agree_with_rust() {
    check::<f64, Dual<f64, 2>>("Dual<double, 2>", Dual::variables, 64.0 * f64::EPSILON);
}
