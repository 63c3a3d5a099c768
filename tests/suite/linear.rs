//! Linear operations: their values by index formulas, and their adjoints by ⟨Av, w⟩ = ⟨v, Aᵀw⟩.

use dualcast::*;

use crate::common::*;

const SHAPE: [usize; 3] = [3, 4, 5];

/// For a position of the result, the positions of the operand that add up to it.
type Terms = fn(&[usize]) -> Vec<[usize; 3]>;

/// A linear operation on arrays of [`SHAPE`], and its result's shape.
pub type Linear = (&'static str, fn(&Array) -> Array, &'static [usize], Terms);

fn all(keep: impl Fn(usize, usize, usize) -> bool) -> Vec<[usize; 3]> {
    let triples = positions(&SHAPE).into_iter().map(|p| [p[0], p[1], p[2]]);
    triples.filter(|&[i, j, k]| keep(i, j, k)).collect()
}

fn indices(x: &Array) -> Array {
    Array::new([3, 0, -1, 3], [1, 4, 1]).to(&x.device().unwrap())
}

fn offset(x: &Array, start: i64) -> Array {
    Array::new([start], []).to(&x.device().unwrap())
}

#[rustfmt::skip]
pub const OPERATIONS: [Linear; 29] = [
    ("reshape", |x| x.reshape([-1, 6]), &[10, 6], |p| all(|i, j, k| 20 * i + 5 * j + k == 6 * p[0] + p[1])),
    ("unsqueeze", |x| x.unsqueeze(1).unsqueeze(-1).squeeze(1), &[3, 4, 5, 1], |p| vec![[p[0], p[1], p[2]]]),
    ("permute", |x| x.permute([2, 0, 1]), &[5, 3, 4], |p| vec![[p[1], p[2], p[0]]]),
    ("transpose", |x| x.transpose().flatten(), &[60], |p| vec![[p[0] / 20, p[0] % 4, p[0] / 4 % 5]]),
    ("swap_axes", |x| x.swap_axes(0, -1), &[5, 4, 3], |p| vec![[p[2], p[1], p[0]]]),
    ("broadcast_to", |x| x.unsqueeze(2).broadcast_to([2, 3, 4, 2, 5]), &[2, 3, 4, 2, 5], |p| vec![[p[1], p[2], p[4]]]),
    ("slice", |x| x.slice((-1, 1.., ..=2)), &[3, 3], |p| vec![[2, p[0] + 1, p[1]]]),
    ("steps", |x| x.slice((.., Slice::step(.., -1), Slice::step(1.., 2))), &[3, 4, 2], |p| vec![[p[0], 3 - p[1], 1 + 2 * p[2]]]),
    ("empty slice", |x| x.slice_axis(1, 2..2), &[3, 0, 5], |_| vec![]),
    ("overlapping slices", |x| x.slice(1..) + x.slice(..2), &[2, 4, 5], |p| vec![[p[0], p[1], p[2]], [p[0] + 1, p[1], p[2]]]),
    ("roll", |x| x.roll(1, 1).roll(-1, -2), &SHAPE, |p| vec![[p[0], (p[1] + 3) % 4, (p[2] + 2) % 5]]),
    ("set_slice", |x| x.set_slice((.., 1), x.slice((0, 3))), &SHAPE, |p| vec![if p[1] == 1 { [0, 3, p[2]] } else { [p[0], p[1], p[2]] }]),
    ("add_slice", |x| x.add_slice(0, x.slice(2)), &SHAPE, |p| all(|i, j, k| [j, k] == p[1..] && (i == p[0] || i == p[0] + 2))),
    ("slice_at", |x| x.slice_at(1, offset(x, 1), 2), &[3, 2, 5], |p| vec![[p[0], p[1] + 1, p[2]]]),
    ("empty slice_at", |x| x.slice_at(-1, offset(x, 5), 0), &[3, 4, 0], |_| vec![]),
    ("set_slice_at", |x| x.set_slice_at(-1, offset(x, 2), x.slice_axis(2, ..3)), &SHAPE, |p| vec![[p[0], p[1], if p[2] < 2 { p[2] } else { p[2] - 2 }]]),
    ("set_slice_at of one slice", |x| x.set_slice_at(1, offset(x, 3), x.slice((2, 0))), &SHAPE, |p| vec![if p[1] == 3 { [2, 0, p[2]] } else { [p[0], p[1], p[2]] }]),
    ("set_slice_at, and the original", |x| x.set_slice_at(0, offset(x, 0), x.slice_at(0, offset(x, 1), 2)) + x, &SHAPE,
        |p| vec![[(p[0] + 1).min(2), p[1], p[2]], [p[0], p[1], p[2]]]),
    ("sum", |x| x.sum(), &[], |_| all(|_, _, _| true)),
    ("sum of rows", |x| x.sum_axes(-1), &[3, 4], |p| all(|i, j, _| [i, j] == p)),
    ("sum of columns", |x| x.sum_axes(Keep(0)), &[1, 4, 5], |p| all(|_, j, k| [j, k] == p[1..])),
    ("sum of two axes", |x| x.sum_axes([2, 0]), &[4], |p| all(|_, j, _| j == p[0])),
    ("sum of no axes", |x| x.sum_axes(()), &SHAPE, |p| vec![[p[0], p[1], p[2]]]),
    ("mean", |x| 4.0 * x.mean_axes(1), &[3, 5], |p| all(|i, _, k| [i, k] == p)),
    ("cumsum", |x| x.cumsum(1), &SHAPE, |p| all(|i, j, k| i == p[0] && j <= p[1] && k == p[2])),
    ("gather", |x| x.gather(1, indices(x)), &SHAPE, |p| vec![[p[0], [3, 0, 3, 3][p[1]], p[2]]]),
    ("several gathers", |x| x.gather(1, indices(x)) + x.take(0, indices(x).slice((0, 1..3, 0))).sum_axes(0) + x, &SHAPE,
        |p| vec![[p[0], [3, 0, 3, 3][p[1]], p[2]], [0, p[1], p[2]], [2, p[1], p[2]], [p[0], p[1], p[2]]]),
    ("scatter_add", |x| x.zeros_like().scatter_add(1, indices(x), x), &SHAPE, |p| all(|i, j, k| [i, [3, 0, 3, 3][j], k] == p)),
    ("transfer", |x| x.to(&Device::cpu()).to(&x.device().unwrap()), &SHAPE, |p| vec![[p[0], p[1], p[2]]]),
];

/// Checks that the real-linear `f` is its own tangent rule, and that its pullback is its adjoint.
#[track_caller]
pub fn assert_adjoint(name: &str, f: impl Fn(&Array) -> Array, v: &Array, modes: &[Mode]) {
    let (image, x) = (f(v), noise(91, v.shape().unwrap(), v.dtype().unwrap()));
    let w = noise(92, image.shape().unwrap(), image.dtype().unwrap());
    let coarsest = epsilon(v.dtype().unwrap()).max(epsilon(w.dtype().unwrap()));
    let bound = 16.0 * coarsest * (inner(&image, &image) * inner(&w, &w)).sqrt();
    assert_alike(&jvp(&f, &x, v).unwrap().1, &image, 64.0 * coarsest);
    for mode in modes {
        let pulled = mode.vjp(&f, &x).and_then(|(_, back)| back.call(&w)).unwrap();
        assert_eq!(
            (pulled.dtype().unwrap(), pulled.device().unwrap()),
            (v.dtype().unwrap(), device())
        );
        let (left, right) = (inner(&image, &w), inner(v, &pulled));
        assert!((left - right).abs() <= bound, "{name} in {mode:?}: {left} ≠ {right}");
    }
}

#[test]
fn each_linear_operation_follows_its_index_formula() {
    for dtype in [DType::F32, DType::C128, DType::I64] {
        let x =
            (noise(1, SHAPE, if dtype.is_float() { dtype } else { DType::F64 }) * 8).cast(dtype);
        let known = elements(&x);
        for (name, f, shape, terms) in OPERATIONS {
            println!("{name} of {dtype}");
            let sum = |p: &Vec<usize>| terms(p).iter().map(|q| known[place(q, &SHAPE)]).sum();
            let expected: Vec<Complex64> = positions(shape).iter().map(sum).collect();
            assert_eq!(f(&x).shape().unwrap(), shape);
            assert_close(&f(&x), expected, 64.0 * epsilon(dtype));
        }
    }
}

#[test]
fn each_linear_operation_has_its_adjoint_as_its_pullback() {
    for (name, f, ..) in OPERATIONS {
        assert_adjoint(name, f, &noise(2, SHAPE, DType::F64), &MODES);
        assert_adjoint(name, f, &noise(2, SHAPE, DType::C64), &[Mode::Mixed]);
    }
}

#[test]
fn casts_and_complex_parts_have_their_adjoints() {
    let (x, z) = (noise(3, [7], DType::F64), noise(4, [7], DType::C128));
    assert_adjoint("narrowing", |x| x.cast(DType::F32), &x, &MODES);
    assert_adjoint("widening", |x| x.cast(DType::C128), &x.cast(DType::F32), &MODES);
    assert_adjoint("real times complex", |x| x * &z, &x, &MODES);
    assert_adjoint("complex times complex", |v| v.conj() * &z, &z, &MODES);
    assert_adjoint("parts", |z| z.im().with_im(2.0 * z.re()), &z, &MODES);
}

#[test]
fn extremes_pick_their_element_and_give_it_the_slope() -> Result<()> {
    let x = array([1.0, 7.0, 3.0, 5.0, -2.0, 5.0], [2, 3]);
    assert_close(&x.max_axes(1), [7.0, 5.0], 0.0);
    assert_close(&x.min_axes(0), [1.0, -2.0, 3.0], 0.0);
    assert_close(&x.set_slice((1, 1), f64::NAN).max_axes(0), [5.0, f64::NAN, 5.0], 0.0);
    for mode in MODES {
        let slope = mode.grad(|x| x.max_axes(1).sum() + 3.0 * x.min(), &x)?;
        assert_close(&slope, [0.0, 1.0, 0.0, 0.5, 3.0, 0.5], 0.0);
    }
    Ok(())
}

#[test]
fn an_extreme_that_was_read_inside_the_function_keeps_its_slope() -> Result<()> {
    let loss = |x: &Array| {
        let peak = (2.0 * x).max();
        Ok(&peak * peak.item::<f64>()?)
    };
    assert_close(&grad(loss, &vector([1.0, 3.0, 2.0]))?, [0.0, 12.0, 0.0], 0.0);
    Ok(())
}

#[test]
fn many_gathers_of_one_element_add_up_without_drift() -> Result<()> {
    // Each gather alone is too short to be widened, and adding 0.1 to 10⁴ is off by 0.4% in `F32`.
    let (gathers, len) = (50, 4000);
    let indices = Array::zeros([len], DType::I64, &device());
    let loss = |x: &Array| {
        (0..gathers).map(|_| (x.take(0, &indices) * 0.1).sum()).reduce(|a, b| a + b).unwrap()
    };
    let slope = grad(loss, &Array::ones([2], DType::F32, &device()))?;
    assert_eq!(slope.dtype()?, DType::F32);
    assert_close(&(slope / (gathers * len) as f64), [0.1, 0.0], 1e-6);
    Ok(())
}

#[test]
fn constructors_fill_their_shapes() {
    let device = device();
    assert_close(&Array::full([2, 1], 2.5, DType::C64, &device), [2.5, 2.5], 0.0);
    assert_close(&Array::arange(3, DType::I64, &device), [0.0, 1.0, 2.0], 0.0);
    assert_close(&Array::linspace(1.0, 2.0, 3, DType::F32, &device), [1.0, 1.5, 2.0], 0.0);
    assert_close(&Array::linspace(1.0, 2.0, 1, DType::F64, &device), [1.0], 0.0);
    assert_close(&Array::eye(2, DType::Bool, &device), [1.0, 0.0, 0.0, 1.0], 0.0);
}

/// The product of batches of matrices, whose batch axes broadcast to those of `shape`.
fn product_by_loops(a: &Array, b: &Array, shape: &[usize]) -> Vec<Complex64> {
    let (left, right) = (elements(a), elements(b));
    let (a, b) = (a.shape().unwrap(), b.shape().unwrap());
    let element = |p: &Vec<usize>| {
        let (batch, &[i, j]) = p.split_last_chunk().unwrap();
        let term = |k| {
            left[place(&[batch, &[i, k]].concat(), a)] * right[place(&[batch, &[k, j]].concat(), b)]
        };
        (0..a[a.len() - 1]).map(term).sum()
    };
    positions(shape).iter().map(element).collect()
}

#[test]
fn matrix_products_match_loops() {
    let shapes: [[&[usize]; 3]; 11] = [
        [&[3, 4], &[4, 5], &[3, 5]],
        [&[2, 3, 4], &[2, 4, 5], &[2, 3, 5]],
        [&[2, 1, 3, 4], &[3, 4, 2], &[2, 3, 3, 2]],
        [&[2, 3, 4], &[4, 5], &[2, 3, 5]],
        [&[3, 4], &[2, 4, 1], &[2, 3, 1]],
        [&[1, 4], &[4, 5], &[1, 5]],
        [&[3, 1], &[1, 5], &[3, 5]],
        [&[2, 3, 4], &[2, 4, 1], &[2, 3, 1]],
        [&[3, 0], &[0, 2], &[3, 2]],
        [&[0, 2, 3], &[3, 2], &[0, 2, 2]],
        [&[17, 33], &[33, 19], &[17, 19]],
    ];
    for dtype in [DType::F32, DType::F64, DType::C64, DType::C128] {
        for [left, right, shape] in shapes {
            let (a, b) = (noise(5, left, dtype), noise(6, right, dtype));
            assert_eq!(a.matmul(&b).shape().unwrap(), shape);
            assert_close(&a.matmul(&b), product_by_loops(&a, &b, shape), 32.0 * epsilon(dtype));
            let modes =
                if dtype == DType::C128 && left.len() == 2 { &MODES[..] } else { &MODES[..1] };
            assert_adjoint("the left factor", |a| a.matmul(&b), &a, modes);
            assert_adjoint("the right factor", |b| a.matmul(b), &b, modes);
        }
    }
}

/// The larger is large enough for a GPU to take its batch in groups.
#[test]
fn heads_stay_between_their_rows_and_columns() -> Result<()> {
    for [count, len, heads, width] in [[3, 40, 5, 36], [2, 512, 4, 64]] {
        // Small whole numbers have exact sums in any order.
        let whole = |seed| (3.0 * noise(seed, [count, len, heads, width], DType::F32)).round();
        let [q, k, v] = [1, 2, 3].map(whole);
        let mixed = |(q, k, v): &(Array, Array, Array)| {
            let [q, k, v] = [q, k, v].map(|x| x.swap_axes(1, 2));
            q.matmul(k.transpose()).matmul(v).swap_axes(1, 2)
        };
        let all = (q, k, v);
        if len > 100 || device() == Device::cpu() {
            assert_eq!(plan(mixed, &all)?.steps(), 2);
        }
        let found = mixed(&all);
        for (member, head) in (0..count).flat_map(|at| (0..heads).map(move |head| (at, head))) {
            let own = |x: &Array| x.slice((member, .., head));
            let expected = own(&all.0).matmul(own(&all.1).transpose()).matmul(own(&all.2));
            assert_alike(&own(&found), &expected, 0.0);
        }
    }
    Ok(())
}

#[test]
fn a_product_is_right_in_every_order_of_its_axes() -> Result<()> {
    let (a, b) = (noise(1, [2, 3, 33, 7], DType::F64), noise(2, [2, 3, 7, 34], DType::F64));
    let stored = a.matmul(&b);
    eval(&stored)?;
    for code in 0..256 {
        let order = [0, 2, 4, 6].map(|bits| code >> bits & 3);
        if (0..4).all(|axis| order.contains(&axis)) {
            assert_alike(&a.matmul(&b).permute(order), &stored.permute(order), 1e-14);
        }
    }
    Ok(())
}

#[test]
fn matrix_products_read_through_views() {
    // Each makes two 4 × 4 matrices from a 4 × 8 × 8 array.
    let views: [fn(&Array) -> Array; 7] = [
        |x| x.slice((1..3, 2..6, 4..)),
        |x| x.slice((..2, ..4, 1..5)).transpose(),
        |x| x.slice((Slice::step(.., 2), Slice::step(.., 2), Slice::step(1.., 2))),
        |x| x.slice((Slice::step(..2, -1), Slice::step(..4, -1), ..4)),
        |x| x.permute([2, 0, 1]).slice((..2, .., 3..7)).conj(),
        |x| x.slice((0, 0, ..4)).broadcast_to([2, 4, 4]),
        |x| x.slice((..2, ..4, ..1)).broadcast_to([2, 4, 4]),
    ];
    for dtype in [DType::F64, DType::C64] {
        let x = noise(7, [4, 8, 8], dtype);
        eval(&x).unwrap();
        for (left, right) in views.iter().flat_map(|left| views.map(|right| (left, right))) {
            let expected = product_by_loops(&left(&x), &right(&x), &[2, 4, 4]);
            assert_close(&left(&x).matmul(right(&x)), expected, 16.0 * epsilon(dtype));
        }
    }
}

#[test]
fn a_vector_is_a_row_on_the_left_and_a_column_on_the_right() -> Result<()> {
    let (matrix, v) = (array([1.0, 2.0, 3.0, 4.0], [2, 2]), vector([1.0, 10.0]));
    assert_alike(&matrix.matmul(&v), &vector([21.0, 43.0]), 0.0);
    assert_alike(&v.matmul(&matrix), &vector([31.0, 42.0]), 0.0);
    assert_alike(&v.matmul(&v), &array([101.0], []), 0.0);
    assert_alike(&v.matmul(matrix.unsqueeze(0)), &array([31.0, 42.0], [1, 2]), 0.0);
    let z = complex([(0.0, 1.0), (1.0, 0.0)], [2]);
    assert_alike(&matrix.matmul(z), &complex([(2.0, 1.0), (4.0, 3.0)], [2]), 0.0);
    Ok(())
}

#[test]
fn a_sum_of_products_leaves_its_shared_terms_intact() {
    let [a, b, c] = [8, 9, 10].map(|seed| noise(seed, [4, 4], DType::F64));
    let (ab, ca) = (product_by_loops(&a, &b, &[4, 4]), product_by_loops(&c, &a, &[4, 4]));
    let first = a.matmul(&b);
    let all = (&first + c.matmul(&a), a.matmul(&b) + &c, first);
    eval(&all).unwrap();
    let plus = |other: &[Complex64]| ab.iter().zip(other).map(|(a, b)| a + b).collect::<Vec<_>>();
    assert_close(&all.0, plus(&ca), 1e-15);
    assert_close(&all.1, plus(&elements(&c)), 1e-15);
    assert_close(&all.2, &ab, 1e-15);
}
