//! Arrays as text, against what NumPy prints.

use std::fmt::Debug;
use std::str::FromStr;

use dualcast::*;

use crate::common::{alone, array, device, vector};

fn list<T: FromStr<Err: Debug>>(words: &str) -> Vec<T> {
    words.split_whitespace().map(|word| word.parse().unwrap()).collect()
}

/// Prints the array that a line of `printing/reference.txt` describes.
fn print(description: &str) -> String {
    let [name, shape, precision, numbers] = description.split(';').collect::<Vec<_>>()[..] else {
        panic!("{description} does not have four fields");
    };
    let dtypes = [DType::F32, DType::F64, DType::C64, DType::C128, DType::I64, DType::Bool];
    let dtype = dtypes.into_iter().find(|dtype| dtype.to_string() == name).unwrap();
    let (shape, numbers) = (list::<usize>(shape), list::<f64>(numbers));
    let count = shape.iter().product();
    let host = if dtype.is_complex() {
        let elements = numbers.chunks(2).map(|z| Complex64::new(z[0], z[1]));
        Array::new(Vec::from_iter(elements.cycle().take(count)), shape)
    } else {
        Array::new(Vec::from_iter(numbers.into_iter().cycle().take(count)), shape)
    };
    let x = host.cast(dtype).to(&device());
    match list::<usize>(precision)[..] {
        [precision] => format!("{x:.precision$}"),
        _ => format!("{x}"),
    }
}

#[test]
fn arrays_print_as_in_numpy() {
    let mut faults = String::new();
    for case in include_str!("printing/reference.txt").replace('\r', "").split("---\n") {
        let (description, expected) = case.trim_end().split_once('\n').unwrap();
        let found = print(description);
        if found != expected {
            faults += &format!("{description}\nprints\n{found}\ninstead of\n{expected}\n\n");
        }
    }
    assert!(faults.is_empty(), "{faults}");
}

#[test]
fn a_0d_array_takes_a_width_and_a_precision_as_a_float_does() {
    for number in [-1.23456, 0.00001, 250.0] {
        let x = array([number], []);
        assert_eq!(
            format!("{x:9.3}|{x:<9.1}|{x:+08.0}"),
            format!("{number:9.3}|{number:<9.1}|{number:+08.0}")
        );
    }
}

#[test]
fn debug_adds_the_shape_the_type_and_the_device() {
    let x = array([1.0, 2.5, 3.0, 4.0], [2, 2]).cast(DType::F32);
    let rest = format!("shape=[2, 2], dtype=F32, device={}", device());
    assert_eq!(format!("{x:?}"), format!("Array([[1. , 2.5],\n       [3. , 4. ]], {rest})"));
}

#[test]
fn a_failed_array_prints_its_error() {
    let unfit = vector([1.0, 2.0]) + vector([1.0, 2.0, 3.0]);
    assert!(unfit.to_string().starts_with("<failed in add: shapes [2] and [3]"), "{unfit}");
    assert!(format!("{unfit:?}").starts_with("Array(<failed in add: "), "{unfit:?}");

    for len in [1, 2000] {
        let faulty = vector([1.0]).gather(0, Array::full([len], 5, DType::I64, &device()));
        assert!(faulty.to_string().starts_with("<failed in gather: "), "{faulty}");
    }
}

#[test]
fn printing_inside_a_transform_leaves_its_result_alone() {
    let (x, mut texts) = (array([1.0, 2.0], [1, 2]), Vec::new());
    let mut square = |x: &Array| {
        let y = x * x;
        texts.push(y.to_string());
        y.sum()
    };
    assert_eq!(grad(&mut square, &x).unwrap().to_string(), "[[2. 4.]]");
    assert_eq!(vmap(&mut square, &x).unwrap().to_string(), "[5.]");
    assert_eq!(texts, ["[[1. 4.]]", "<traced>"]);
}

#[test]
fn a_summary_copies_only_the_corners() {
    alone(|| {
        let x = Array::arange(1 << 20, DType::I64, &device()).reshape([1024, 1024]);
        wait(&x).unwrap();
        device().reset_peak();
        let (before, text) = (device().counters(), x.to_string());
        let after = device().counters();
        assert!(text.ends_with("[1047552 1047553 1047554 ... 1048573 1048574 1048575]]"), "{text}");
        assert!(after.bytes_to_host - before.bytes_to_host <= 6 * 6 * 8);
        assert!(after.peak_bytes - before.live_bytes < 1 << 16);
    });
}
