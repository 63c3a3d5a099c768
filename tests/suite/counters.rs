//! What the counters and plans say of the work that runs.

use dualcast::*;

use crate::common::*;

#[test]
fn the_value_and_gradient_of_summed_swish_take_one_pass() {
    alone(|| {
        let x = noise(1, [100_000], DType::F32);
        wait(&x).unwrap();
        device().reset_peak();
        let before = device().counters();
        let both = value_and_grad(|x| x.swish().sum(), &x).unwrap();
        wait(&both).unwrap();
        let after = device().counters();
        assert_eq!(after.launches - before.launches, 1);
        assert!(after.peak_bytes - before.live_bytes < 2 * 400_000, "only the gradient is written");
    });
}

#[test]
fn a_warm_spectral_gradient_moves_nothing_between_host_and_device() {
    alone(|| {
        let x = noise(2, [8, 1024], DType::F32);
        let run = || wait(&grad(|x| x.rfft(-1).abs().sum(), &x).unwrap()).unwrap();
        run();
        let (before, host) = (device().counters(), Device::cpu().counters());
        run();
        let after = device().counters();
        assert_eq!(after.launches - before.launches, 3, "R2C, one kernel and C2R");
        assert_eq!(after.compilations, before.compilations);
        assert_eq!(after.bytes_to_device, before.bytes_to_device);
        assert_eq!(after.bytes_to_host, before.bytes_to_host);
        if device() != Device::cpu() {
            assert_eq!(Device::cpu().counters().launches, host.launches);
            x.to_vec::<f32>().unwrap();
            assert_eq!(device().counters().bytes_to_host - after.bytes_to_host, 8 * 1024 * 4);
        }
    });
}

#[test]
fn a_users_numbers_and_sizes_do_not_reach_kernel_source() {
    let sources = |number: f64, len: usize| {
        let loss = |x: &Array| {
            let filled = Array::full([len], number, DType::F32, &device());
            let spaced = Array::linspace(number, 9.0, len, DType::F32, &device());
            let closed = broadcast([x], |[x]| x.powf(number).maximum(number) * number);
            (closed * filled + spaced * x / number).set_slice(1, number).mean()
        };
        let plan = plan(|x| value_and_grad(loss, x), &noise(3, [len], DType::F32)).unwrap();
        plan.kernels().iter().map(Kernel::cuda_source).collect::<Vec<_>>()
    };
    let first = sources(1.2345, 1000);
    assert_eq!(first, sources(-678.9, 2000));
    assert!(!first.is_empty() && first.iter().all(|source| !source.contains(file!())));
}

#[test]
fn the_keys_of_a_users_tree_do_not_reach_kernel_source() {
    let sources = |key: &str| {
        let tree = std::collections::BTreeMap::from([(key.to_string(), vector([1.0, 2.0]))]);
        let plan = plan(|x| grad(|x| x[key].tanh().sum(), x), &tree).unwrap();
        plan.kernels().iter().map(Kernel::cuda_source).collect::<Vec<_>>()
    };
    assert_eq!(sources("weights").len(), 1);
    assert_eq!(sources("weights"), sources("*/ \"\n#error"));
}

#[test]
fn a_gpu_replays_a_kernel_between_two_transforms_as_a_graph() {
    alone(|| {
        let step = compile(|x: &Array| value_and_grad(|x| x.rfft(0).abs2().sum(), x));
        let x = vector([1.0, 2.0, 4.0, 8.0]);
        eval(&x).unwrap();
        assert_eq!(step.plan(&x).unwrap().steps(), 3);
        for _ in 0..12 {
            assert_close(&step.call(&x).unwrap().1, [14.0, 28.0, 26.0, 52.0], 1e-14);
        }
        assert_eq!(device().counters().graph_replays > 0, device() != Device::cpu());
    });
}
