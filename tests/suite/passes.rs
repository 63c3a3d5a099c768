//! Plain array code with rows, stencils, lookups and short axes takes few passes and little memory.

use dualcast::DType::{F32, F64, I64};
use dualcast::*;

use crate::common::{assert_alike, device, noise};

/// `count` indices below `len`.
fn indices(seed: u64, count: usize, len: usize) -> Array {
    ((noise(seed, [count], F64) + 1.0) * (len as f64 / 2.0)).floor().cast(I64)
}

/// Checks that the value and the gradient take at most `steps`, and agree with those of one kernel
/// for each operation.
#[track_caller]
fn assert_passes<const N: usize>(
    steps: usize,
    shapes: [&[usize]; N],
    loss: impl Fn(&[Array; N]) -> Array + Send + Sync,
) {
    let point: [Array; N] = std::array::from_fn(|n| noise(n as u64, shapes[n], F64));
    let both = |point: &[Array; N]| value_and_grad(&loss, point);
    let plan = plan(both, &point).unwrap();
    assert!(plan.steps() <= steps, "{plan}");
    let (found, expected) = (compile(both).call(&point), compile(both).unfused().call(&point));
    for (found, expected) in found.unwrap().leaves().iter().zip(&expected.unwrap().leaves()) {
        assert_alike(found, expected, 1e-10);
    }
}

fn squared_distances(a: &Array, b: &Array) -> Array {
    (a.unsqueeze(1) - b).abs2().sum_axes(-1)
}

#[test]
fn a_normalisation_of_rows_is_one_pass_with_the_gradient_of_its_weights() {
    assert_passes(1, [&[201, 333], &[333]], |[x, scale]| {
        let x = x - x.mean_axes(Keep(-1));
        (&x / (x.abs2().mean_axes(Keep(-1)) + 1e-5).sqrt() * scale).sin().sum()
    });
}

#[test]
fn a_gather_of_few_elements_does_not_store_its_table() {
    for classes in [7, 300] {
        let labels = indices(9, 200, classes).unsqueeze(1);
        assert_passes(1, [&[200, classes]], |[x]| x.log_softmax(-1).gather(-1, &labels).sum());
    }
}

#[test]
fn a_gather_of_few_elements_checks_all_the_indices_behind_its_table() {
    let (table, inner) = (noise(1, [50], F32), indices(2, 400, 50).set_slice(399, 50));
    let picked = table.take(0, inner).exp().take(0, indices(3, 5, 100));
    assert_eq!(picked.to_vec::<f32>().unwrap_err().kind(), ErrorKind::Index);
    let uniform =
        table.sum().exp().broadcast_to([400]).take(0, Array::new([400], [1]).to(&device()));
    assert_eq!(uniform.to_vec::<f32>().unwrap_err().kind(), ErrorKind::Index);
}

#[test]
fn running_sums_and_their_pullbacks_share_a_pass() {
    assert_passes(1, [&[150, 70], &[150, 70, 3]], |[depth, colour]| {
        let weight = (-depth.abs2().cumsum(-1)).exp();
        (weight.unsqueeze(-1) * colour).sum_axes(1).abs2().sum()
    });
}

#[test]
fn a_stencil_takes_one_pass_a_step_each_way() {
    assert_passes(2 * 6, [&[190, 180], &[190, 180]], |[start, speed]| {
        let step = |u: Array, _| {
            let around = u.roll(0, 1) + u.roll(0, -1) + u.pad(1, 1, 0, 0.0).slice((.., ..-1));
            &u + 0.1 * speed * (around - 3.0 * &u)
        };
        (0..6).fold(start.clone(), step).abs2().sum()
    });
}

#[test]
fn the_total_of_a_concatenation_joins_the_passes_of_its_pieces() {
    assert_passes(3, [&[400, 60], &[400, 41]], |[a, b]| {
        Array::concat(&[a.sin().exp(), a.cos(), b.tanh()], -1).abs2().sum()
    });
}

#[test]
fn small_products_and_jacobians_unroll_into_one_pass() {
    assert_passes(1, [&[500, 3, 3], &[500, 3, 3]], |[a, b]| a.matmul(b).matmul(a).sin().sum());
    assert_passes(1, [&[500, 2]], |[points]| {
        let polar = |p: &Array| p.slice(0) * Array::stack(&[p.slice(1).cos(), p.slice(1).sin()], 0);
        vmap(|p| jacobian(polar, p), points).unwrap().sin().sum()
    });
}

#[test]
fn a_kernel_matrix_times_a_few_columns_is_summed_where_it_is_computed() {
    assert_passes(4, [&[90, 2], &[90, 3]], |[x, v]| {
        (-squared_distances(x, x)).exp().matmul(v).abs2().sum()
    });
}

#[test]
fn a_few_rows_times_a_kernel_matrix_compute_it_once() {
    let (rates, times) = (noise(1, [300, 1], F64), noise(2, [200], F64));
    assert_passes(1, [&[3, 300]], |[weights]| weights.matmul((&rates * &times).exp()).abs2().sum());
    assert_passes(3, [&[300, 3]], |[x]| x.matmul(x.transpose()).exp().sum());
}

#[test]
fn the_corners_of_cells_are_looked_up_and_scattered_in_one_pass() {
    for corners in [2, 3, 4, 8] {
        let cells = indices(5, 700 * corners, 90).reshape([700, corners]);
        assert_passes(2, [&[90, 3]], |[x]| {
            let at = x.take(0, &cells);
            (&at - at.mean_axes(Keep(1))).abs2().sum_axes([1, 2]).cos().sum()
        });
    }
}

#[test]
fn the_pullback_of_a_long_chain_restarts_from_a_few_stored_states() {
    assert_passes(12, [&[50], &[50]], |[start, rate]| {
        let step =
            |(x, y): (Array, Array), _| (&x + 0.01 * &x * (rate - &y), &y + 0.01 * &y * (&x - 0.5));
        let (x, y) = (0..100).fold((start.clone(), start.cos()), step);
        (x * y).sum()
    });
}

#[test]
fn a_short_vector_is_normalised_in_one_pass() {
    assert_passes(1, [&[40], &[40]], |[x, w]| (x.softmax(0) * w).sum().abs2());
}

#[test]
fn pairs_and_edges_are_never_stored() -> Result<()> {
    let zeros = |shape: &[usize], dtype| Array::zeros(shape, dtype, &device());
    let assert_small = |loss: &dyn Fn(&[Array; 2]) -> Array, point: [Array; 2]| {
        let plan = plan(|point| value_and_grad(loss, point), &point)?;
        assert!(plan.steps() <= 5 && plan.bytes() < 8 << 20, "{plan}");
        Ok::<_, Error>(())
    };
    let points = |count| zeros(&[count, 3], F32);
    let potential = |[x, _]: &[Array; 2]| (squared_distances(x, x) + 0.01).sqrt().recip().sum();
    assert_small(&potential, [points(100_000), points(1)])?;
    let nearest = |[x, y]: &[Array; 2]| squared_distances(x, y).min_axes(1).sum();
    assert_small(&nearest, [points(100_000), points(10_000)])?;

    let some = zeros(&[20_000], I64);
    let tail = |[x, y]: &[Array; 2]| squared_distances(&x.take(0, &some), y).slice(1..).sum();
    assert!(plan(tail, &[points(10), points(20_000)])?.bytes() < 8 << 20);
    let field = |[x, v]: &[Array; 2]| (-squared_distances(x, x)).exp().matmul(v).abs2().sum();
    assert_small(&field, [points(20_000), points(20_000)])?;
    let dots = |[x, y]: &[Array; 2]| x.matmul(y.transpose()).exp().sum();
    assert_small(&dots, [points(20_000), points(20_000)])?;

    let samples = zeros(&[1 << 22, 16], F32);
    let mixture = |[centres, sharpness]: &[Array; 2]| {
        let z = (samples.unsqueeze(1) - centres) * sharpness.exp();
        (-z.abs2().sum_axes(-1)).logsumexp_axes(-1).sum()
    };
    assert_small(&mixture, [zeros(&[32, 16], F32), zeros(&[32, 16], F32)])?;

    for corners in [2, 3, 4] {
        let cells = zeros(&[1 << 22, corners], I64);
        let spread = |[x, _]: &[Array; 2]| {
            let at = x.take(0, &cells);
            (at.slice((.., 1..)) - at.slice((.., ..1))).abs2().sum_axes([1, 2]).sqrt().sum()
        };
        assert_small(&spread, [points(10_000), points(1)])?;
    }
    let ends = [zeros(&[1 << 22], I64), zeros(&[1 << 22], I64)];
    let springs = |[x, y]: &[Array; 2]| {
        (x.take(0, &ends[0]) - y.take(0, &ends[1])).abs2().sum_axes(-1).sqrt().sum()
    };
    assert_small(&springs, [points(10_000), points(10_000)])
}
