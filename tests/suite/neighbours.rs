//! Hosts that are not like ours: other drivers, cards and toolkits, by stand-ins, and no threads.
#![cfg(target_os = "linux")]

use std::process::Command;

use dualcast::*;

use crate::common::{alone_with, assert_close, noise};

const DRIVER: &str = include_str!("neighbours/driver.c");
const NVRTC: &str = include_str!("neighbours/nvrtc.c");

/// A driver's version as 12040, a card's as 90, and that of each NVRTC file as 124.
struct Host {
    driver: i32,
    card: i32,
    nvrtc: [i32; 3],
}

const USUAL: Host = Host { driver: 12040, card: 90, nvrtc: [118, 124, 130] };

impl Host {
    /// Runs `body` in a process that finds these libraries first.
    fn run(&self, body: impl FnOnce()) {
        let folder = tempfile::tempdir().unwrap();
        let build = |file: &str, text: &str, version: i32| {
            let source = folder.path().join("stand_in.c");
            std::fs::write(&source, text).unwrap();
            let mut cc = Command::new("cc");
            cc.args(["-shared", "-fPIC", &format!("-DVERSION={version}")]);
            cc.arg(format!("-DCARD={}", self.card)).arg(source);
            assert!(cc.arg("-o").arg(folder.path().join(file)).status().unwrap().success());
        };
        let declared = include_str!("../../src/backend/cuda/load/driver.rs").lines();
        let names = declared.filter_map(|line| line.trim().split_once('(')).map(|line| line.0);
        let idle =
            names.filter(|name| name.starts_with("cu") && !DRIVER.contains(&format!("{name}(")));
        let driver =
            idle.fold(DRIVER.to_owned(), |all, name| all + "int " + name + "() { return 0; }");
        for file in ["libcuda.so", "libcuda.so.1"] {
            build(file, &driver, self.driver);
        }
        for (ending, version) in ["", ".12", ".13"].into_iter().zip(self.nvrtc) {
            build(&format!("libnvrtc.so{ending}"), NVRTC, version);
        }
        alone_with(&[("LD_LIBRARY_PATH", folder.path().to_str().unwrap())], body);
    }

    /// The first kernel fails, since nothing compiles it, and its error has these words.
    fn assert_says(&self, words: &[&str]) {
        self.run(|| {
            let kernel = |card| eval(&Array::arange(99, DType::F32, &card).sin());
            let error = Device::cuda(0).and_then(kernel).unwrap_err().to_string();
            assert!(words.iter().all(|words| error.contains(words)), "{error}");
        });
    }
}

#[test]
fn the_nvrtc_that_suits_the_driver_wins() {
    USUAL.assert_says(&["NVRTC 124 for --gpu-architecture=sm_90"]);
}

#[test]
fn an_nvrtc_that_does_not_suit_is_named_with_its_version_and_a_way_out() {
    Host { nvrtc: [118, 118, 130], ..USUAL }.assert_says(&[
        "/libnvrtc.so is version 11.8",
        "/libnvrtc.so.13 is version 13.0",
        "pip install nvidia-cuda-nvrtc-cu12",
    ]);
}

#[test]
fn a_stub_driver_is_named() {
    Host { driver: 0, ..USUAL }.assert_says(&["/libcuda.so.1 is a stub", "stubs out of"]);
}

#[test]
fn a_card_that_is_newer_than_nvrtc_gets_ptx() {
    Host { card: 130, ..USUAL }.assert_says(&["--gpu-architecture=compute_90"]);
}

#[test]
fn a_maxwell_card_is_refused_at_once() {
    Host { card: 52, ..USUAL }.assert_says(&["compute capability 5.2", "6.0 (Pascal)"]);
}

#[test]
fn an_unknown_status_is_an_error() {
    Host { card: 0, ..USUAL }.assert_says(&["CUDA error 99999"]);
}

#[test]
fn a_thread_without_a_context_is_left_without_one() {
    USUAL.run(|| {
        eval(&Array::new([1.0; 999], [999]).to(&Device::cuda(0).unwrap())).unwrap();
        let mut current = 7_usize;
        // SAFETY: the stand-in's function has this type.
        unsafe {
            let driver = libloading::Library::new("libcuda.so.1").unwrap();
            driver.get::<extern "C" fn(&mut usize) -> i32>("cuCtxGetCurrent").unwrap()(
                &mut current,
            );
        }
        assert_eq!(current, 0);
    });
}

#[test]
fn where_no_thread_can_start_one_does_the_work() {
    alone_with(&[("RUST_MIN_STACK", &(1_u64 << 47).to_string())], || {
        assert!(std::thread::Builder::new().spawn(|| ()).is_err());
        let x = Array::ones([400, 400], DType::F64, &Device::cpu());
        let slope = grad(|x| x.matmul(x).sum() + x.rfft([0, 1]).re().sum(), &x).unwrap();
        assert_close(&slope.slice((7, 1)), [800.0], 1e-12);
        let shifted = &x + Array::eye(400, DType::F64, &Device::cpu());
        assert_close(&shifted.det(), [401.0], 1e-9);
        eval(&(shifted.eigh(), noise(1, [1 << 18], DType::F32).sort(0))).unwrap();
    });
}
