//! Compiles the CUDA that every operation and its derivatives generate, which needs no GPU.

use std::collections::BTreeSet;

use cudarc::nvrtc::{CompileOptions, compile_ptx_with_opts};
use dualcast::*;
use rayon::prelude::*;

use crate::common::{MODES, device};
use crate::functions::functions;
use crate::linear::OPERATIONS;
use crate::loops::Flow;
use crate::loops::programs::PROGRAMS;

fn ones(shape: &[usize], dtype: DType) -> Array {
    Array::ones(shape, dtype, &Device::cpu())
}

fn ptx(source: &str) -> String {
    let options = ["--gpu-architecture=compute_90", "--fmad=false", "--std=c++17"];
    let options = CompileOptions { options: options.map(Into::into).into(), ..Default::default() };
    let ptx = compile_ptx_with_opts(source, options);
    ptx.unwrap_or_else(|error| panic!("{source}\n{error}")).to_src()
}

#[test]
#[ignore = "needs NVRTC"]
fn every_operation_compiles_with_its_derivatives() -> Result<()> {
    let mut plans = Vec::new();
    for dtype in [DType::F32, DType::F64] {
        for f in functions() {
            let operands = f.operands(|| ones(&[8], dtype));
            plans.push(plan(|x| f.derivatives(Mode::Mixed, x), &operands)?);
        }
    }
    let draws = |a: &Array| {
        let (key, device) = (Key::new(0), a.device()?);
        let counts = key.poisson(a, [8], &device);
        let mixed = (&counts << 2_i64).floor_divide(&counts >> 1_i64);
        Ok((key.beta(a, 2.0, [8], DType::F32, &device) * mixed).sum())
    };
    plans.push(plan(|a| value_and_grad(draws, a), &ones(&[8], DType::F32))?);
    let others: [fn(&Array) -> Array; 4] = [
        |x| x.re().max_axes(1) * x.im().min(),
        |x| x.matmul(x.transpose()) + x.matmul(x.slice((0, 0))).unsqueeze(-1),
        |x| x.re().rfft(FftAxes::new([0, 2]).lengths([4, 4])).irfft(7, -1),
        |x| x.fft(1).ifft([0, 1]),
    ];
    for f in OPERATIONS.iter().map(|operation| operation.1).chain(others) {
        for (mode, dtype) in
            MODES.into_iter().zip([DType::C64, DType::F32, DType::C128, DType::F64])
        {
            let both = |x: &Array| mode.value_and_grad(|x| f(x).abs2().sum(), x);
            plans.push(plan(both, &ones(&[3, 4, 5], dtype))?);
        }
    }

    // The matrices unroll, and the sorts along the longer axis do not.
    let algebra: [fn(&Array) -> Array; 5] = [
        |a| a.cholesky().cholesky_solve(a) + a.inv() * a.slogdet().1.sum() + a.det().sum(),
        |a| a.qr().0 + a.expm(),
        |a| a.eigh().1 + a.svd().0 + a.pinv(),
        |a| a.re().sort(-1).cummax(0).quantile(0, 0.3).interp(a.re().flatten(), a.im().flatten()),
        |a| a.re().at(0, [a.re().argmax(0)]).boundary(Boundary::Wrap).max(1.0),
    ];
    for (f, dtype) in algebra.into_iter().flat_map(|f| [(f, DType::F32), (f, DType::C128)]) {
        let both = |a: &Array| value_and_grad(|a| f(a).abs2().sum(), a);
        plans.push(plan(both, &ones(&[100, 2, 2], dtype))?);
    }

    let solvers: [fn(&Array) -> Result<Array>; 3] = [
        |p| solve::Ode::default().solve(|_, y| p * y, p, &Array::new([0.0, 0.5, 1.0], [3])),
        |p| solve::Root::default().solve(|y| y.sinh() - p, p),
        |p| Ok(optim::LeastSquares::default().minimize(|y| y.sinh() - p, p)?.point),
    ];
    for solve in solvers {
        let both = |all: &Array| value_and_grad(|all| Ok(vmap(solve, all)?.sum()), all);
        plans.push(plan(both, &ones(&[100, 2], DType::F32))?);
    }

    for program in PROGRAMS {
        let loss = |p: &Array| (program.loss)(&Flow::primitive(), p);
        let batch = |all: &Array| vmap(|p| Mode::Reverse.value_and_grad(loss, p), all);
        plans.push(plan(batch, &ones(&[100, program.len], DType::F64).to(&device()))?);
    }
    let sources: BTreeSet<String> =
        plans.iter().flat_map(Plan::kernels).map(Kernel::cuda_source).collect();
    println!("{} kernels", sources.len());
    sources.par_iter().for_each(|source| assert!(ptx(source).contains(".entry")));
    Ok(())
}

/// In local memory, they would make it thirty times as slow.
#[test]
#[ignore = "needs NVRTC"]
fn a_kernel_with_many_windows_keeps_their_maps_in_registers() -> Result<()> {
    let spread = |u: &Array| {
        let padded = u.pad(0, 1, 1, 0.0).pad(1, 1, 1, 0.0).pad(2, 1, 1, 0.0);
        let near = [(0, 1, 1), (2, 1, 1), (1, 0, 1), (1, 2, 1), (1, 1, 0), (1, 1, 2)];
        let near = near.map(|(i, j, k)| padded.slice((i..i + 40, j..j + 40, k..k + 40)));
        near.into_iter().fold(-6.0 * u, |sum, term| sum + term)
    };
    let loss = |(rate, start): &(Array, Array)| {
        (0..8).fold(start.clone(), |u, _| &u + rate * spread(&u)).abs2().sum()
    };
    let field = || ones(&[40; 3], DType::F32);
    let plan = plan(|p| value_and_grad(loss, p), &(field(), field()))?;
    let longest = plan.kernels().iter().map(Kernel::cuda_source).max_by_key(String::len).unwrap();
    assert!(longest.matches(" map").count() > 40 && !ptx(&longest).contains("__local_depot"));
    Ok(())
}
