//! Values.

use dualcast::*;

use super::{FLOATS, eye, positive, regular};
use crate::common::*;

const SIDES: [usize; 7] = [0, 1, 2, 4, 6, 7, 70];
const OBLONGS: [[usize; 2]; 9] =
    [[0, 3], [3, 0], [1, 1], [4, 4], [5, 2], [2, 5], [9, 9], [90, 37], [8, 70]];

/// Asserts agreement to a few roundings for each of `len` terms.
#[track_caller]
fn agrees(found: &Array, expected: &Array, len: usize) {
    let tolerance = 8.0 * (len + 2) as f64 * epsilon(found.dtype().unwrap());
    assert_alike(found, &expected.broadcast_to(found.shape().unwrap()), tolerance);
}

fn each<T: Copy + std::fmt::Debug>(sizes: &[T], check: impl Fn(T, DType)) {
    for (dtype, &size) in FLOATS.into_iter().flat_map(|d| sizes.iter().map(move |s| (d, s))) {
        println!("{size:?} {dtype}");
        check(size, dtype);
    }
}

#[test]
fn solutions_satisfy_their_systems() {
    each(&SIDES, |len, dtype| {
        let (a, b) = (regular(len, dtype), noise(3, [3, 1, len, 2], dtype));
        agrees(&a.matmul(a.solve(&b)), &b, len);
        agrees(&a.matmul(a.inv()), &eye(len, dtype), len);
        let (a, vector) = (positive(len, dtype), noise(4, [len], dtype));
        agrees(&a.tril(0).matmul(a.solve_lower(&b)), &b, len);
        agrees(&a.triu(0).matmul(a.solve_upper(&b)), &b, len);
        agrees(&a.matmul(a.cholesky().cholesky_solve(&b)), &b, len);
        agrees(&a.matmul(a.solve(&vector).unsqueeze(-1)), &vector.unsqueeze(-1), len);
        agrees(&a.slice(0).matmul(a.slice(0).solve(&b)), &b, len);
    });
}

/// A card takes these in blocks, of which the last are not whole.
#[test]
fn large_triangles_solve_many_sides() {
    each(&[(1, 257, 32), (2, 601, 45)], |(count, len, sides), dtype| {
        let a = noise(1, [count, len, len], dtype) / len
            + eye(len, dtype) * (2.0 + noise(2, [len], dtype));
        let b = noise(3, [count, len, sides], dtype);
        agrees(&a.tril(0).matmul(a.solve_lower(&b)), &b, 20);
        agrees(&a.triu(0).matmul(a.solve_upper(&b)), &b, 20);
    });
}

#[test]
fn a_cholesky_factor_is_lower_and_squares_to_the_hermitian_part() {
    each(&SIDES, |len, dtype| {
        let (a, other) = (positive(len, dtype), noise(5, [len, len], dtype));
        let l = (&a + (&other - other.adjoint())).cholesky();
        agrees(&l.matmul(l.adjoint()), &a, len);
        assert_alike(&l, &l.tril(0), 0.0);
        assert!(elements(&l.diagonal(0)).iter().all(|z| z.re > 0.0 && z.im == 0.0));
    });
}

#[test]
fn determinants_are_those_of_known_factors() {
    each(&SIDES, |len, dtype| {
        let near_one =
            |seed| eye(len, dtype) + noise(seed, [2, len, len], dtype) / (2 + len) as f64;
        let (l, u) = (near_one(1).tril(0), -near_one(2).triu(0));
        // Turning the rows by one is `len − 1` swaps.
        let parity = if len > 0 && len % 2 == 0 { -1.0 } else { 1.0 };
        let expected = parity * (l.diagonal(0) * u.diagonal(0)).prod_axes(-1);
        let a = l.matmul(u).roll(-2, 1);
        agrees(&a.det(), &expected, len);
        agrees(&a.slogdet().0, &expected.sign(), len);
        agrees(&a.slogdet().1, &expected.abs().ln(), len);
    });
}

#[test]
fn qr_is_orthonormal_times_upper() {
    each(&OBLONGS, |[rows, columns], dtype| {
        let (a, len) = (noise(1, [2, rows, columns], dtype), rows.max(columns));
        let (q, r) = a.qr();
        agrees(&q.matmul(&r), &a, len);
        agrees(&q.adjoint().matmul(&q), &eye(rows.min(columns), dtype), len);
        assert_alike(&r, &r.triu(0), 0.0);
        assert!(elements(&r.diagonal(0)).iter().all(|z| z.re > 0.0 && z.im == 0.0));
    });
}

#[test]
fn qr_keeps_the_small_part_of_a_long_column() -> Result<()> {
    let [base, other] = [1, 2].map(|seed| noise(seed, [100_000], DType::F32));
    let (q, r) = Array::stack(&[base.clone(), base + 0.01 * &other], 1).qr();
    assert_alike(&q.transpose().matmul(&q), &eye(2, DType::F32), 1e-4);
    assert_close(&r.slice((1, 1)), [0.01 * other.norm().item::<f64>()?], 1e-3);
    Ok(())
}

#[test]
fn eigenvectors_are_orthonormal_and_values_ascend() {
    each(&SIDES, |len, dtype| {
        let a = noise(1, [2, len, len], dtype);
        let a = (a.adjoint() + a) / (1.0 + len as f64).sqrt();
        let (w, v) = a.eigh();
        agrees(&a.matmul(&v), &(&v * w.unsqueeze(-2)), len);
        agrees(&v.adjoint().matmul(&v), &eye(len, dtype), len);
        assert_alike(&w, &w.sort(-1), 0.0);
        // This plan computes no vectors.
        agrees(&compile(|a: &Array| a.eigh().0).call(&a).unwrap(), &w, len);
        agrees(&a.map_eigenvalues(|x| x * x), &a.matmul(&a), len);
    });
}

#[test]
fn singular_vectors_are_orthonormal_and_values_descend() {
    each(&OBLONGS, |[rows, columns], dtype| {
        let (a, len) = (noise(1, [2, rows, columns], dtype), rows.max(columns));
        let ((u, s, vh), one) = (a.svd(), eye(rows.min(columns), dtype));
        agrees(&(&u * s.unsqueeze(-2)).matmul(&vh), &a, len);
        agrees(&u.adjoint().matmul(&u), &one, len);
        agrees(&vh.matmul(vh.adjoint()), &one, len);
        assert_alike(&s, &s.sort(-1).flip(-1), 0.0);
        agrees(&compile(|a: &Array| a.svd().1).call(&a).unwrap(), &s, len);
    });
}

/// From 128 rows on, the CPU divides and conquers. faer's SVD then misses a zero of all but the first.
#[test]
fn large_projections_have_their_spectra_and_ranks() {
    for len in [128, 132, 138, 156, 212] {
        let basis = noise(len as u64, [len, len / 2], DType::F64).qr().0;
        let a = basis.matmul(basis.adjoint());
        let ones = Array::ones([len / 2], DType::F64, &device()).pad(0, 0, len / 2, 0.0);
        let ((u, s, vh), (w, v)) = (a.svd(), a.eigh());
        agrees(&(u * &s).matmul(vh), &a, len);
        agrees(&(&v * &w).matmul(v.adjoint()), &a, len);
        for values in [s, w.flip(0), compile(|a: &Array| a.svd().1).call(&a).unwrap()] {
            agrees(&values, &ones, len);
        }
    }
}

#[test]
fn pseudo_inverses_meet_penroses_conditions_at_a_low_rank() {
    each(&[[5, 4], [4, 5], [30, 9]], |[rows, columns], dtype| {
        let tall = |seed, rows| noise(seed, [rows, 2], dtype).qr().0;
        let a = (tall(1, rows) * vector([3.0, 1.0]).cast(dtype)).matmul(tall(2, columns).adjoint());
        let (p, b) = (a.pinv(), noise(3, [rows], dtype));
        assert_close(&a.matrix_rank(), [2.0], 0.0);
        agrees(&a.matmul(&p).matmul(&a), &a, rows);
        agrees(&p.matmul(&a).matmul(&p), &p, rows);
        [a.matmul(&p), p.matmul(&a)].iter().for_each(|x| agrees(x, &x.adjoint(), rows));
        agrees(&a.lstsq(&b), &p.matmul(&b), rows);
    });
}

#[test]
fn exponentials_and_powers_follow_the_eigenvalues() {
    each(&[1, 3, 20], |len, dtype| {
        let a = positive(len, dtype) * array([0.01, 1.0], [2, 1, 1]).cast(dtype);
        agrees(&a.expm(), &a.map_eigenvalues(Array::exp), 4 * len);
        let a = positive(len, dtype);
        for power in [-3, 0, 1, 5] {
            agrees(&a.matrix_power(power), &a.map_eigenvalues(|x| x.powi(power as i32)), 40 * len);
        }
    });
}

#[test]
fn norms_have_the_values_worked_out_by_hand() {
    let (inf, a) = (f64::INFINITY, array([1.0, -2.0, 2.0, 4.0, 0.0, 0.0], [3, 2]));
    // AᵀA is [5 6; 6 20].
    let [large, small] = [1.0, -1.0].map(|sign| (12.5 + sign * 92.25_f64.sqrt()).sqrt());
    for (p, norm) in [(1.0, 6.0), (-1.0, 3.0), (inf, 6.0), (-inf, 0.0), (2.0, large), (-2.0, small)]
    {
        assert_close(&a.matrix_norm(p), [norm], 1e-15);
    }
    let x = vector([3.0, -4.0]);
    for (p, norm) in [(0.0, 2.0), (3.0, 91_f64.cbrt()), (-1.0, 12.0 / 7.0), (-inf, 3.0)] {
        assert_close(&x.vector_norm(p, 0), [norm], 1e-15);
    }
    assert_close(&((x * 1e200).vector_norm(3.0, 0) / 1e200), [91_f64.cbrt()], 1e-15);
}

#[test]
fn triangles_and_diagonals_follow_their_offset() {
    for [rows, columns] in [[2_usize, 3], [9, 8]] {
        let x = noise(1, [2, rows, columns], DType::F64);
        let all = || positions(&[2, rows, columns]).into_iter().zip(elements(&x));
        for offset in [-20, -1, 0, 2] {
            let gap = |at: &[usize]| at[2] as isize - at[1] as isize - offset;
            let kept = |keeps: fn(isize) -> bool| {
                Vec::from_iter(all().map(|(at, z)| if keeps(gap(&at)) { z.re } else { 0.0 }))
            };
            assert_close(&x.tril(offset), kept(|gap| gap <= 0), 0.0);
            assert_close(&x.triu(offset), kept(|gap| gap >= 0), 0.0);
            let diagonal: Vec<_> = all().filter(|(at, _)| gap(at) == 0).map(|(_, z)| z).collect();
            assert_close(&x.diagonal(offset), &diagonal, 0.0);
            assert_close(&x.diagonal(offset).diag_embed(offset).diagonal(offset), &diagonal, 0.0);
        }
    }
}

#[test]
fn integers_are_factorised_as_floats() {
    let a = Array::new([4, 2, 2, 10], [2, 2]).to(&device());
    assert_close(&a.cholesky(), [2.0, 0.0, 1.0, 3.0], 0.0);
    assert_close(&a.det(), [36.0], 0.0);
}
