//! Floored division, shifts, rounding to even and neighbouring floats, against Rust's own.

use dualcast::*;

use crate::common::{MODES, assert_close, complex, device, noise_values, vector};

const INF: f64 = f64::INFINITY;

/// Each pair of `numbers`, as two arrays and as a list.
fn pairs<T: Element + Copy>(numbers: &[T]) -> (Array, Array, Vec<(T, T)>) {
    let b = Array::new(numbers, [numbers.len()]).to(&device());
    let all = numbers.iter().flat_map(|&a| numbers.iter().map(move |&b| (a, b))).collect();
    (b.unsqueeze(1), b, all)
}

/// Asserts equal bits, so that the signs of zeros count, but any NaN matches any other.
#[track_caller]
fn assert_same(found: &Array, expected: impl IntoIterator<Item = f64>) {
    let text = |x: f64| format!("{x:e}");
    let found: Vec<String> = found.to_vec::<f64>().unwrap().into_iter().map(text).collect();
    assert_eq!(found, expected.into_iter().map(text).collect::<Vec<_>>());
}

#[test]
fn integer_division_and_shifts_are_exact() -> Result<()> {
    let large = (1 << 60) + 1;
    let (a, b, all) = pairs(&[i64::MIN, -large, -7, -2, -1, 0, 1, 2, 7, 63, 64, large, i64::MAX]);
    let table = |f: &dyn Fn(i128, i128) -> i128| -> Vec<i64> {
        all.iter().map(|&(a, b)| f(a.into(), b.into()) as i64).collect()
    };
    let floored = |a: i128, b: i128| (a * b.signum()).checked_div_euclid(b.abs()).unwrap_or(0);
    let count = |b: i128| if (0..64).contains(&b) { b } else { 64 };
    let cases = [
        (a.floor_divide(&b), table(&floored)),
        (a.remainder(&b), table(&|a, b| if b == 0 { 0 } else { a - b * floored(a, b) })),
        (a.rem_euclid(&b), table(&|a, b| a.checked_rem_euclid(b).unwrap_or(0))),
        (&a << &b, table(&|a, b| a << count(b))),
        (&a >> &b, table(&|a, b| a >> count(b))),
    ];
    for (case, (found, expected)) in cases.into_iter().enumerate() {
        assert_eq!(found.dtype()?, DType::I64);
        assert_eq!(found.to_vec::<i64>()?, expected, "case {case}");
    }
    Ok(())
}

/// The references are NumPy's.
#[test]
fn floored_division_of_floats_has_pythons_signs_and_ends() {
    let rows = [
        [1.0, 0.1, 9.0, 0.09999999999999995],
        [-7.5, 2.0, -4.0, 0.5],
        [7.5, -2.0, -4.0, -0.5],
        [-7.5, -2.0, 3.0, -1.5],
        [-4.0, 2.0, -2.0, 0.0],
        [4.0, -2.0, -2.0, -0.0],
        [-0.0, 2.0, -0.0, 0.0],
        [-1.0, -3.0, 0.0, -1.0],
        [-1e-30, 1.0, -1.0, 1.0],
        [1.0, INF, 0.0, 1.0],
        [-1.0, INF, -1.0, INF],
        [-1.0, 0.0, -INF, f64::NAN],
        [0.0, 0.0, f64::NAN, f64::NAN],
    ];
    let [a, b] = [0, 1].map(|column| vector(rows.map(|row| row[column])));
    assert_same(&a.floor_divide(&b), rows.map(|row| row[2]));
    assert_same(&a.remainder(&b), rows.map(|row| row[3]));
    assert_same(&a.rem_euclid(&b), rows.map(|row| row[0].rem_euclid(row[1])));
    // The array API standard asks for this, where NumPy has NaN.
    assert_same(&vector([INF, -INF]).floor_divide(2.0), [INF, -INF]);
}

#[test]
fn a_remainder_of_zero_keeps_its_slopes() -> Result<()> {
    for mode in MODES {
        let at = (vector([-4.0, 4.0, -7.5]), vector([2.0, -2.0, 2.0]));
        let (by_a, by_b) = mode.grad(|(a, b)| a.remainder(b).sum(), &at)?;
        assert_close(&by_a, [1.0; 3], 0.0);
        assert_close(&by_b, [2.0, 2.0, 4.0], 0.0);
    }
    Ok(())
}

#[test]
fn the_next_float_is_rusts_in_every_binade() {
    macro_rules! check {
        ($float:ty) => {
            let powers = std::iter::successors(Some(<$float>::from_bits(1)), |x| Some(2.0 * x));
            let powers: Vec<$float> = powers.take_while(|x| x.is_finite()).collect();
            let mut numbers = vec![0.0, <$float>::MAX, <$float>::INFINITY, <$float>::NAN];
            for (&x, noise) in powers.iter().zip(noise_values(1, powers.len())) {
                numbers.extend([x, x.next_up(), x.next_down(), x * (1.5 + noise / 2.0) as $float]);
            }
            numbers.extend(numbers.clone().iter().map(|x| -x));
            let x = Array::new(&numbers, [numbers.len()]).to(&device());
            assert_same(&x.next_after(INF), numbers.iter().map(|x| x.next_up().into()));
            assert_same(&x.next_after(-INF), numbers.iter().map(|x| x.next_down().into()));
        };
    }
    check!(f32);
    check!(f64);
    let targets = vector([-0.0, 1.0, f64::NAN]);
    assert_same(&vector([0.0, 1.0, 1.0]).next_after(targets), [-0.0, 1.0, f64::NAN]);
}

#[test]
fn rounding_to_even_and_the_tests_of_bits_follow_rust() -> Result<()> {
    let sizes = [0.0, 0.49999999999999994, 0.5, 1.5, 2.5, 2.75, 4503599627370495.5, 1e300, INF];
    let numbers = [&sizes[..], &sizes.map(|x| -x), &[f64::NAN]].concat();
    let (x, each) = (vector(&numbers), || numbers.iter().copied());
    assert_same(&x.round_ties_even(), each().map(f64::round_ties_even));
    assert_eq!(x.is_infinite().to_vec::<bool>()?, Vec::from_iter(each().map(f64::is_infinite)));
    let signs = Vec::from_iter(each().map(f64::is_sign_negative));
    assert_eq!(x.is_sign_negative().to_vec::<bool>()?, signs);

    let z = complex([(2.5, -3.5), (f64::NAN, -INF)], [2]);
    assert_close(&z.round_ties_even().slice(0), [Complex64::new(2.0, -4.0)], 0.0);
    assert_eq!(z.is_infinite().to_vec::<bool>()?, [false, true]);
    let n = Array::new([i64::MIN + 1, 0], [2]).to(&device());
    assert_eq!(n.round_ties_even().to_vec::<i64>()?, [i64::MIN + 1, 0]);
    assert_eq!((n.is_sign_negative() ^ n.is_infinite()).to_vec::<bool>()?, [true, false]);
    Ok(())
}

#[test]
fn constants_in_a_broadcast_fold() {
    let folded =
        broadcast([&vector([0.0])], |[x]| x + Var::from(-7.5).remainder(2) + (Var::from(3) << 2));
    assert_close(&folded, [12.5], 0.0);
}

#[test]
fn a_float_cannot_be_shifted() {
    let error = (vector([1.0]) << 2_i64).dtype().unwrap_err();
    assert_eq!((error.kind(), error.operation()), (ErrorKind::Type, Some("shl")));
    assert!(error.to_string().contains("takes I64"), "{error}");
}
