//! Steps of contractions, arrays of indices, repeats and the FFT's relatives.

use dualcast::*;

use super::kinds::Takes::{Any, Floats, Ordered};
use super::kinds::{Kind, kind};
use super::propose::{Proposer, Step, beside, step};

fn boundary(p: &mut Proposer<'_>) -> Boundary {
    use Boundary::*;
    p.dice.pick(&[Fill(1.0), Clamp, Wrap, Reflect, Symmetric])
}

/// Indices that reach beyond the ends of `axis` and of the next axis, if that has elements.
fn wild_indices(p: &mut Proposer<'_>, axis: isize) -> Vec<Array> {
    let (lengths, count) = (&p.own[p.place(axis)..], p.new_len(axis));
    let filled = lengths.iter().take(2).take_while(|&&len| len > 0);
    filled.map(|&len| p.dice.indices(&[count], len + 2)).collect()
}

/// An update along an axis, at indices that repeat.
fn update(p: &mut Proposer<'_>, apply: fn(&At, Array) -> Array) -> Option<Step> {
    let axis = p.filled_axis()?;
    let (indices, mut values) = (p.indices(axis), p.own.to_vec());
    values[p.place(axis)] = indices.shape().unwrap()[p.place(axis)];
    let edge = Some(boundary(p)).filter(|_| p.dice.one_in(2));
    step!(x = p.x, y = p.within(&values)?; axis, indices, edge => {
        let at = x.at_along(axis, beside(&indices, x));
        apply(&edge.into_iter().fold(at, At::boundary), y.clone())
    })
}

/// Subscripts for `x` and another value, which share some of the axes whose lengths match.
fn einsum(p: &mut Proposer<'_>) -> Option<Step> {
    let other = p.operand(|_| true)?;
    let (mut lengths, mut terms) = (Vec::new(), Vec::new());
    for shape in [p.own, p.shape(other)] {
        let label = |&len: &usize| {
            let matches = |&label: &usize| lengths[label] == len;
            let known = p.dice.shuffled(lengths.len()).into_iter().find(matches);
            known.filter(|_| !p.dice.one_in(4)).unwrap_or_else(|| {
                lengths.push(len);
                lengths.len() - 1
            })
        };
        terms.push(shape.iter().map(label).collect::<Vec<_>>());
    }
    // A long sum over all labels would take too long, however small its result.
    let count = lengths.iter().map(|&len| len as f64).product::<f64>();
    terms.push((count <= 16.0 * p.scale.elements as f64).then(|| p.dice.axes(lengths.len()))?);
    let word =
        |term: usize| String::from_iter(terms[term].iter().map(|&l| char::from(b'a' + l as u8)));
    let text = format!("{},{}->{}", word(0), word(1), word(2));
    step!(x = p.x, y = other; text => Array::einsum(&text, [x, y]))
}

fn contractions() -> Vec<Kind> {
    vec![
        kind("einsum", Any, einsum),
        kind(
            "tensordot",
            Any,
            |p| step!(x = p.x, y = p.twin()?; axes = p.axes() => x.tensordot(y, &axes, &axes)),
        ),
        kind(
            "vecdot",
            Any,
            |p| step!(x = p.x, y = p.twin()?; axis = p.axis()? => x.vecdot(y, axis)),
        ),
        kind("outer", Any, |p| p.axis().and(step!(x = p.x, y = p.twin()? => x.outer(y)))),
        kind(
            "cross",
            Any,
            |p| step!(x = p.x, y = p.twin()?; axis = p.axis_where(|len| len == 3)? => x.cross(y, axis)),
        ),
        kind("trace", Any, |p| {
            p.own.get(1)?;
            step!(x = p.x; offset = p.dice.pick(&[-1, 0, 0, 2]) => x.trace(offset))
        }),
    ]
}

fn lookups() -> Vec<Kind> {
    vec![
        kind("At::get", Any, |p| {
            step!(x = p.x; axis = p.filled_axis()?, list = wild_indices(p, axis), edge = boundary(p) => {
                x.at(axis, list.iter().map(|indices| beside(indices, x))).boundary(edge).get()
            })
        }),
        kind("At::set", Any, |p| update(p, At::set)),
        kind("At::add", Any, |p| update(p, At::add)),
        kind("At::max", Ordered, |p| update(p, At::max)),
        kind("At::min", Ordered, |p| update(p, At::min)),
        kind("segment_sum", Any, |p| {
            let axis = p.axis()?;
            let (len, count) = (p.len(axis), p.new_len(axis).max(1));
            step!(x = p.x; axis, count, ids = p.dice.indices(&[len], count).abs() % count => {
                x.segment_sum(axis, beside(&ids, x), count)
            })
        }),
        kind("pad_with", Any, |p| {
            step!(x = p.x; axis = p.filled_axis()?, n = p.dice.below(5), edge = boundary(p) => {
                x.pad_with(axis, n, 1, edge)
            })
        }),
        kind("windows", Any, |p| {
            let axis = p.filled_axis()?;
            let len = p.dice.pick(&[1, 2, 3, 20]).min(p.len(axis));
            step!(x = p.x; axis, len, by = 1 + p.dice.below(3) => x.windows(axis, len, by))
        }),
        kind("sample_linear", Floats, |p| {
            let axes = 1 + p.dice.below(p.own.len().clamp(1, 3));
            (!p.own.is_empty() && p.size() > 0).then_some(())?;
            let (points, edge) = (2.0 * p.dice.array(&[3, axes], DType::F64), boundary(p));
            step!(x = p.x, y = p.operand(|shape| !shape.contains(&0))?; points, edge => {
                let shift = y.re().mean();
                x.sample_linear(beside(&points, x).convert_like(&shift) + shift, edge)
            })
        }),
    ]
}

fn rearrangements() -> Vec<Kind> {
    vec![
        kind("tile", Any, |p| step!(x = p.x; n = p.dice.below(3) => x.tile([2, n]))),
        kind("repeat", Any, |p| {
            let axis = p.axis()?;
            let len = p.dice.pick(&[1, p.len(axis)]);
            step!(x = p.x; axis, counts = Vec::from_iter((0..len).map(|_| p.dice.below(3))) => {
                x.repeat(axis, &counts)
            })
        }),
        kind(
            "move_axes",
            Any,
            |p| step!(x = p.x; from = p.axis()?, to = p.axis()? => x.move_axes(from, to)),
        ),
        kind(
            "diff",
            Any,
            |p| step!(x = p.x; axis = p.axis()?, n = p.dice.below(3) => x.diff(axis, n)),
        ),
        kind("unstack", Any, |p| {
            step!(x = p.x; axis = p.axis_where(|len| (2..6).contains(&len))? => {
                x.unstack(axis).map(|slices| &slices[0] * &slices[1]).into()
            })
        }),
        kind("meshgrid", Any, |p| {
            step!(x = p.x, y = p.operand(|shape| shape.len() <= 1)? => {
                let [u, v] = Array::meshgrid([x.flatten(), y.flatten()], MeshIndexing::Xy);
                u - v
            })
        }),
        kind(
            "broadcast_arrays",
            Any,
            |p| step!(x = p.x, y = p.partner()? => Array::broadcast_arrays([x.clone(), y.clone()])[1].clone()),
        ),
        kind("full_like", Any, |p| step!(x = p.x => x.full_like(x.sum()))),
        kind("all, any and count_nonzero", Ordered, |p| {
            step!(x = p.x; axes = p.axes() => {
                let mask = x.gt(0.3);
                mask.count_nonzero_axes(&axes) + mask.all_axes(&axes) + mask.any_axes(&axes)
            })
        }),
    ]
}

fn spectra() -> Vec<Kind> {
    let cosines = |p: &mut Proposer<'_>| {
        let axis = FftAxes::new(p.axis_where(|len| len > 1)?).norm(Norm::Ortho);
        Some((p.dice.pick(&[DctKind::I, DctKind::II, DctKind::III, DctKind::IV]), axis))
    };
    vec![
        kind("dct", Any, move |p| step!(x = p.x; how = cosines(p)? => x.dct(how.0, how.1.clone()))),
        kind(
            "idct",
            Any,
            move |p| step!(x = p.x; how = cosines(p)? => x.idct(how.0, how.1.clone())),
        ),
        kind(
            "hfft",
            Any,
            |p| step!(x = p.x; axis = p.filled_axis()?, len = p.new_len(axis) => x.hfft(len, axis)),
        ),
        kind("ihfft", Ordered, |p| step!(x = p.x; axis = p.filled_axis()? => x.ihfft(axis))),
        kind("fft_convolve", Any, |p| {
            let extent =
                p.dice.pick(&[ConvolveMode::Full, ConvolveMode::Same, ConvolveMode::Valid]);
            step!(x = p.x, y = p.twin()?; axis = p.filled_axis()?, extent => {
                x.fft_convolve(y.slice_axis(axis, Slice::step(.., 3)), axis, extent)
            })
        }),
        kind("stft and istft", Floats, |p| {
            let len = p.own.last().copied().filter(|&len| len > 0)?;
            let width = p.dice.pick(&[2, 3, 5]);
            step!(x = p.x; len, window = p.dice.array(&[width], DType::F64), hop = 1 + p.dice.below(2) => {
                let frames = Stft::new(window.convert_like(&x.re()), hop).two_sided();
                x.stft(&frames).conj().istft(len, &frames)
            })
        }),
    ]
}

pub fn vocabulary() -> Vec<Kind> {
    [contractions(), lookups(), rearrangements(), spectra()].into_iter().flatten().collect()
}
