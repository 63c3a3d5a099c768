//! Kernels over awkward shapes and strides, at sizes that span tiles, threads and blocks.

use dualcast::*;

use crate::common::*;

const SHAPES: [[usize; 3]; 8] = [
    [1, 1, 70_001],
    [1, 20_001, 3],
    [1, 3, 20_001],
    [1, 257, 129],
    [5, 70, 33],
    [1100, 4, 8],
    [2, 2100, 2],
    [64, 1, 520],
];

/// Small whole numbers, whose sums are exact in any order.
fn whole_numbers(count: usize) -> Vec<f32> {
    noise_values(1, count).iter().map(|x| (x * 9.0).round() as f32).collect()
}

/// Stored arrays, seen through views that all give `numbers` in `shape`.
fn views(numbers: &[f32], [a, b, c]: [usize; 3]) -> [Array; 4] {
    let stored = |x: Array| eval(&x).map(|()| x).unwrap();
    let x = stored(Array::new(numbers, [a, b, c]).to(&device()));
    [
        stored(x.permute([2, 0, 1])).permute([1, 2, 0]),
        stored(x.flip([1, 2])).flip([1, 2]),
        stored(x.pad(2, 1, 2, f64::NAN)).slice((.., .., 1..=c)),
        x,
    ]
}

#[test]
fn reductions_match_loops_along_any_axes_of_any_view() -> Result<()> {
    for shape @ [_, b, c] in SHAPES {
        let numbers = whole_numbers(shape.iter().product());
        for mask in 1..8 {
            let axes: Vec<usize> = (0..3).filter(|axis| mask >> axis & 1 == 1).collect();
            let kept = [0, 1, 2].map(|axis| if axes.contains(&axis) { 1 } else { shape[axis] });
            let mut expected = [0.0, f32::MIN].map(|start| vec![start; kept.iter().product()]);
            for (n, &x) in numbers.iter().enumerate() {
                let target = place(&[n / c / b, n / c % b, n % c], &kept);
                expected[0][target] += x;
                expected[1][target] = expected[1][target].max(x + (n / c % b) as f32);
            }
            let ramp = Array::arange(b, DType::F32, &device()).unsqueeze(1);
            for (view, x) in views(&numbers, shape).iter().enumerate() {
                let found = [x.sum_axes(&axes), (x + &ramp).max_axes(&axes), x * 2.0, x.sum()];
                eval(&found)?;
                let found = found.map(|x| x.to_vec::<f32>().unwrap());
                assert!(found[..2] == expected, "{shape:?} along {axes:?}, view {view}");
                assert!(found[2].iter().zip(&numbers).all(|(y, x)| *y == 2.0 * x));
                assert_eq!(found[3], [numbers.iter().sum::<f32>()]);
            }
        }
    }
    Ok(())
}

#[test]
fn running_sums_match_loops_along_any_axis() -> Result<()> {
    for (shape, axis) in SHAPES.into_iter().flat_map(|shape| [0, 1, 2].map(|axis| (shape, axis))) {
        let mut sums = whole_numbers(shape.iter().product());
        let x = Array::new(&sums, shape).to(&device());
        let stride: usize = shape[axis + 1..].iter().product();
        for n in (0..sums.len()).filter(|n| !(n / stride).is_multiple_of(shape[axis])) {
            sums[n] += sums[n - stride];
        }
        assert!(x.cumsum(axis as isize).to_vec::<f32>()? == sums, "{shape:?} along {axis}");
    }
    Ok(())
}

/// The CPU's compiled loop hands a tile with a NaN to the interpreter, which reads it again.
#[test]
fn a_kernel_that_overwrites_its_input_survives_a_nan() -> Result<()> {
    let mut numbers = vec![0.0_f32; 20_000];
    (numbers[0], numbers[15_000]) = (4.0, -5.0);
    let x = Array::new(numbers, [20_000]).to(&device());
    let roots = x.cumsum(0).sqrt().gt(1.0).select(x.cumsum(0).sqrt(), 0.0);
    assert_eq!(roots.cumsum(0).slice(-1).item::<f32>()?, 30_000.0);
    let slope = grad(|x| x.cumsum(0).relu().sqrt().sum(), &x)?;
    assert_close(&slope.slice(Slice::step(.., 5000)), [3750.0, 2500.0, 1250.0, 0.0], 0.0);
    Ok(())
}

#[test]
fn a_kernel_does_not_overwrite_what_it_reads_in_another_order() -> Result<()> {
    const LEN: usize = 300;
    let ones = Array::new(vec![1.0_f32; LEN * LEN], [LEN, LEN]).to(&device());
    // Element [i, j] of this temporary is j + 1.
    let ramp = || ones.cumsum(1);
    let symmetric = (ramp() + ramp().transpose()).cumsum(1).slice((.., -1));
    let reversed = (ramp().flip([0, 1]) * 2.0).cumsum(1).slice((.., -1));
    let row = (LEN * (LEN + 1) / 2) as f32;
    let expected: Vec<f32> = (1..=LEN).map(|i| row + (i * LEN) as f32).collect();
    assert_eq!(symmetric.to_vec::<f32>()?, expected);
    assert_eq!(reversed.to_vec::<f32>()?, [2.0 * row; LEN]);
    Ok(())
}

#[test]
fn a_large_array_meets_its_transpose() -> Result<()> {
    for (dtype, [rows, columns]) in [(DType::F32, [512, 204]), (DType::F64, [520, 203])] {
        let (x, y) = (noise(1, [3, rows, columns], dtype), noise(2, [3, columns, rows], dtype));
        let (a, b) = (elements(&x), elements(&y));
        let at =
            |n: usize| (n / (rows * columns) * columns + n % columns) * rows + n / columns % rows;
        let larger: Vec<f64> = (0..a.len()).map(|n| a[n].re.max(b[at(n)].re)).collect();
        assert_eq!(x.maximum(y.transpose()).cast(DType::F64).to_vec::<f64>()?, larger);
        let wins = (0..a.len()).filter(|&n| a[n].re > b[at(n)].re).count();
        assert_eq!(x.gt(y.transpose()).sum().item::<i64>()?, wins as i64);
    }
    Ok(())
}
