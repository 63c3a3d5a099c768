//! Compares products with plain loops, and with themselves on other numbers of threads.

use bytemuck::Pod;
use num_complex::Complex64;

use crate::backend::cpu::tests::{at_each_level, run};
use crate::dtype::DType;
use crate::graph::Precision;
use crate::plan::{Matmul, Matrices, Step};

const DTYPES: [DType; 4] = [DType::F32, DType::F64, DType::C64, DType::C128];

/// Bits 0 and 1 of `variant` transpose an operand. Bit 2 accumulates, and shares the right operand.
/// With bit 0, an even batch makes two groups, whose results lie between their rows and columns.
fn product(dtype: DType, [batch, m, n, k]: [usize; 4], variant: usize) -> Matmul {
    let (accumulate, is_grouped) = (variant & 4 != 0, variant & 1 != 0 && batch % 2 == 0);
    let members = if is_grouped { batch / 2 } else { batch };
    let matrices = |slot: usize, rows: usize, columns: usize| {
        let (row_stride, column_stride) =
            if variant >> slot & 1 == 1 { (1, rows + 1) } else { (columns + 1, 1) };
        let within = if slot == 1 && accumulate { 0 } else { (rows + 1) * (columns + 1) };
        let batch_strides = [members * within + 5, within];
        Matrices { slot, offset: 3, batch_strides, row_stride, column_stride }
    };
    let (left, right) = (matrices(0, m, k), matrices(1, k, n));
    let mut output = Matrices::row_major(2, members, [m, n]);
    if is_grouped {
        (output.batch_strides[1], output.row_stride) = (n, members * n);
    }
    let precision = Precision::Full;
    Matmul { dtype, precision, batch, members, m, n, k, left, right, output, accumulate }
}

fn place(product: &Matmul, of: &Matrices, [matrix, row, column]: [usize; 3]) -> usize {
    let (group, member) = (matrix / product.members, matrix % product.members);
    let start = of.offset + group * of.batch_strides[0] + member * of.batch_strides[1];
    start + row * of.row_stride + column * of.column_stride
}

/// The real numbers in both operands and the output, each no longer than it must be.
fn arrays(product: &Matmul, number: impl Fn(usize) -> f64) -> [Vec<f64>; 3] {
    let &Matmul { dtype, batch, m, n, k, left, right, .. } = product;
    let ends = [
        place(product, &left, [batch - 1, m - 1, k - 1]),
        place(product, &right, [batch - 1, k - 1, n - 1]),
    ];
    [ends[0] + 1, ends[1] + 1, batch * m * n]
        .map(|len| (len..len + len * dtype.parts()).map(&number).collect())
}

fn multiplied(product: &Matmul, arrays: &[Vec<f64>; 3]) -> Vec<f64> {
    fn in_type<T: Pod + Into<f64>>(
        step: Step,
        arrays: &[Vec<f64>; 3],
        of: fn(f64) -> T,
    ) -> Vec<f64> {
        let mut arrays = arrays.each_ref().map(|array| array.iter().map(|&x| of(x)).collect());
        run(step, &mut arrays.each_mut());
        arrays[2].iter().map(|&x| x.into()).collect()
    }
    let step = Step::Matmul(product.clone());
    match product.dtype.real() {
        DType::F32 => in_type(step, arrays, |x| x as f32),
        _ => in_type(step, arrays, |x| x),
    }
}

/// Small whole numbers have exact sums in any order.
fn assert_exact(product: &Matmul) {
    let &Matmul { dtype, m, n, k, left, right, accumulate, .. } = product;
    let (arrays, parts) =
        (arrays(product, |at| (at * at % 1009 % 23) as f64 - 11.0), dtype.parts());
    let element = |array: &[f64], at: usize| match parts {
        1 => Complex64::from(array[at]),
        _ => Complex64::new(array[2 * at], array[2 * at + 1]),
    };
    let output = multiplied(product, &arrays);
    for at in 0..output.len() / parts {
        let (matrix, row, column) = (at / (m * n), at / n % m, at % n);
        let term = |inner: usize| {
            element(&arrays[0], place(product, &left, [matrix, row, inner]))
                * element(&arrays[1], place(product, &right, [matrix, inner, column]))
        };
        let at = place(product, &product.output, [matrix, row, column]);
        let start = element(&arrays[2], at) * f64::from(accumulate);
        let expected = start + (0..k).map(term).sum::<Complex64>();
        assert_eq!(element(&output, at), expected, "element {at} of {product:?}");
    }
}

fn pool(threads: usize) -> rayon::ThreadPool {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap()
}

#[test]
fn every_size_of_tile_is_exact_in_every_type_and_layout() {
    at_each_level(|| {
        for (m, n) in (1..=14).flat_map(|m| [1, 2, 7, 8, 16, 20, 32, 48, 64, 67].map(|n| (m, n))) {
            for (dtype, variant) in DTYPES.into_iter().flat_map(|d| (0..8).map(move |v| (d, v))) {
                assert_exact(&product(dtype, [2, m, n, 1 + (m + n + variant) % 9], variant));
            }
        }
    });
}

#[test]
fn blocks_panels_slices_and_batches_cover_a_product_exactly() {
    let shapes = [
        [1, 400, 70, 30],
        [1, 14, 270, 600],
        [16, 7, 5, 600],
        [2, 9, 7, 9001],
        [700, 7, 9, 5],
        [3, 50, 130, 40],
    ];
    for (threads, shape) in [1, 5].into_iter().flat_map(|t| shapes.map(|shape| (t, shape))) {
        pool(threads).install(|| {
            for variant in 0..8 {
                assert_exact(&product(
                    DTYPES[(variant + variant / 4 + threads / 2) % 4],
                    shape,
                    variant,
                ));
            }
        });
    }
}

#[test]
fn a_product_has_the_same_bits_on_any_number_of_threads() {
    let shapes = [[1, 64, 130, 1030], [1, 397, 140, 270], [3, 70, 67, 300], [1, 5, 3, 50000]];
    let pools = [1, 2, 3, 7, 16].map(pool);
    for (dtype, shape) in DTYPES.into_iter().flat_map(|dtype| shapes.map(|shape| (dtype, shape))) {
        let product = product(dtype, shape, shape[1] % 8);
        let arrays = arrays(&product, |at| (at as f64).sin());
        let [one, others @ ..] =
            pools.each_ref().map(|pool| pool.install(|| multiplied(&product, &arrays)));
        assert!(others.iter().all(|other| *other == one), "{product:?}");
    }
}
