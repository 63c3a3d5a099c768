//! Whole networks, as in `benches/peers/workloads/networks.py`.

use dualcast::nn::{BatchNorm, LayerNorm, Sliding, attention, conv, logit_cross_entropy, max_pool};
use dualcast::*;

use crate::everyday::mlp_in;
use crate::workload::{Make, Workload, classes, noise, pick};

pub const ALL: &[(&str, Make)] = &[
    ("resnet", resnet),
    ("transformer", transformer),
    ("mlp_tf32", |gpu| mlp_in(Precision::Tf32, gpu)),
];

/// For each block: its inputs and its width.
const BLOCKS: [[usize; 2]; 8] =
    [[64, 64], [64, 64], [64, 128], [128, 128], [128, 256], [256, 256], [256, 512], [512, 512]];

/// A training step of ResNet-18 on pictures of 224 × 224, with the batch's own statistics.
fn resnet(gpu: bool) -> Workload {
    let loss = |p: &[Array], d: &[Array]| {
        let mut layers = p.chunks(3);
        let mut layer = |x: &Array, stride: usize| -> Result<Array> {
            let [weight, scale, shift] = layers.next().unwrap_or_default() else { unreachable!() };
            let y =
                conv(x, weight, &Sliding::default().stride(stride).padding(weight.shape()?[2] / 2));
            let norm = BatchNorm::new(scale.size()?, DType::F32, &x.device()?);
            Ok(BatchNorm { weight: scale.clone(), bias: shift.clone(), ..norm }.train(&y).0)
        };
        let mut x =
            max_pool(&layer(&d[0], 2)?.relu(), [3, 3], &Sliding::default().stride(2).padding(1));
        for [inputs, width] in BLOCKS {
            let y = layer(&x, width / inputs)?.relu();
            x = (layer(&y, 1)? + if inputs == width { x } else { layer(&x, 2)? }).relu();
        }
        Ok(logit_cross_entropy(&x.mean_axes([1, 2]).matmul(&p[p.len() - 1]), &d[1]))
    };
    let block = |[inputs, width]: [usize; 2]| {
        [[width, inputs, 3], [width, width, 3], [width, inputs, 1]]
            .into_iter()
            .take(2 + usize::from(inputs != width))
    };
    let mut params = Vec::new();
    for (salt, [outputs, inputs, size]) in
        (3..).zip([[64, 3, 7]].into_iter().chain(BLOCKS.into_iter().flat_map(block)))
    {
        let weight =
            noise(salt, [outputs, inputs, size, size]) / ((inputs * size * size) as f64).sqrt();
        params.extend([
            weight,
            1.0 + 0.1 * noise(salt + 50, [outputs]),
            0.1 * noise(salt + 100, [outputs]),
        ]);
    }
    params.push(0.05 * noise(99, [512, 1000]));
    let count = pick(gpu, 64, 8);
    let data = [noise(1, [count, 224, 224, 3]), classes(2, count, 1000)];
    Workload { trains: true, ..Workload::new(loss, params, data) }
}

/// A causal transformer block of width 512 with 8 heads, normalised first.
fn transformer(gpu: bool) -> Workload {
    let (count, len) = (pick(gpu, 16, 2), pick(gpu, 512, 256));
    let loss = move |p: &[Array], d: &[Array]| {
        let norm = |x: &Array, at: usize| {
            LayerNorm { weight: p[at].clone(), bias: Some(p[at + 1].clone()), epsilon: 1e-5 }
                .apply(x)
        };
        let h = norm(&d[0], 0);
        let [q, k, v] =
            [2, 3, 4].map(|at| h.matmul(&p[at]).reshape([count, len, 8, 64]).swap_axes(1, 2));
        let causal = Array::ones([len, len], DType::Bool, &h.device()?).tril(0);
        let mixed = attention(&q, &k, &v, Some(&causal)).swap_axes(1, 2).reshape([count, len, 512]);
        let x = &d[0] + mixed.matmul(&p[5]);
        Ok((norm(&x, 6).matmul(&p[8]).gelu().matmul(&p[9]) + x).abs2().mean())
    };
    let norm = |salt| [1.0 + 0.1 * noise(salt, [512]), 0.1 * noise(salt + 1, [512])];
    let square = [3, 4, 5, 6].map(|salt| 0.07 * noise(salt, [512, 512]));
    let wide = [0.07 * noise(9, [512, 2048]), 0.03 * noise(10, [2048, 512])];
    Workload::new(
        loss,
        [&norm(1)[..], &square, &norm(7), &wide].concat(),
        [noise(11, [count, len, 512])],
    )
}
