//! Steps of linear algebra and of order.

use dualcast::*;

use super::kinds::Takes::{Any, Floats, Ordered, RealFloats};
use super::kinds::{Kind, kind};
use super::propose::{Proposer, Step, step};

/// Bounded matrices from the first rows and columns of `x`, plus a rising diagonal that keeps them
/// well conditioned, and their eigenvalues apart.
fn tamed(x: &Array, [rows, columns]: [usize; 2]) -> Array {
    let corner = x.slice_axis(-2, ..rows).slice_axis(-1, ..columns);
    let small = &corner / (1.0 + corner.abs2()) / (1 + rows.max(columns)) as f64;
    let rising = small.re().ones_like().cumsum(-1).tril(0).triu(0);
    small + rising
}

fn on_matrices(p: &mut Proposer<'_>, is_square: bool, f: fn(&Array) -> Array) -> Option<Step> {
    let own = p.own.last_chunk::<2>()?.map(|len| len.min(p.dice.pick(&[2, 3, 4, 9])));
    let sides = if is_square { [own[0].min(own[1]); 2] } else { own };
    step!(x = p.x; sides => f(&tamed(x, sides)))
}

pub fn matrices() -> Vec<Kind> {
    let square = |name, f| kind(name, Floats, move |p| on_matrices(p, true, f));
    let oblong = |name, f| kind(name, Floats, move |p| on_matrices(p, false, f));
    let offset = |p: &mut Proposer<'_>| p.own.get(1).map(|_| p.dice.pick(&[-2, 0, 0, 1]));
    vec![
        kind(
            "tril and triu",
            Any,
            move |p| step!(x = p.x; offset = offset(p)? => x.tril(offset) - x.adjoint().triu(1).transpose()),
        ),
        kind("diagonal", Any, move |p| step!(x = p.x; offset = offset(p)? => x.diagonal(offset))),
        kind("diag_embed", Any, |p| {
            p.own.last().filter(|&&len| len < 20)?;
            step!(x = p.x; offset = p.dice.pick(&[-1, 0, 0]) => x.diag_embed(offset))
        }),
        kind("vector_norm", Floats, |p| {
            step!(x = p.x; order = p.dice.pick(&[1.0, 3.0, f64::INFINITY]), axes = p.axes() => {
                x.vector_norm(order, &axes)
            })
        }),
        square("cholesky", Array::cholesky),
        square("solve", |a| a.flip(-2).solve(a.sin())),
        square("solve_lower and solve_upper", |a| a.solve_lower(a.solve_upper(a.cos()))),
        square("cholesky_solve", |a| a.cholesky_solve(a.cos())),
        square("inv", Array::inv),
        square("det", |a| (0.5 * a).det()),
        square("slogdet", |a| a.flip(-1).slogdet().0 * a.slogdet().1),
        square("eigh", |a| a.eigh().1 * a.eigh().0.unsqueeze(-2)),
        square("map_eigenvalues", |a| a.map_eigenvalues(Array::sqrt)),
        square("expm", |a| (-a).expm()),
        square("matrix_power", |a| a.matrix_power(-2)),
        oblong("qr", |a| a.qr().0.matmul(a.qr().1.sin())),
        oblong("svd", |a| (a.svd().0 / a.svd().1.unsqueeze(-2)).matmul(a.svd().2)),
        oblong("pinv", Array::pinv),
        oblong("lstsq", |a| a.lstsq(a.cos())),
        oblong("matrix_norm and matrix_rank", |a| a.matrix_norm(2.0) * a.matrix_rank()),
    ]
}

pub fn order() -> Vec<Kind> {
    vec![
        kind("sort", Ordered, |p| step!(x = p.x; axis = p.axis()? => x.sort(axis))),
        kind(
            "top_k",
            Ordered,
            |p| step!(x = p.x; axis = p.axis()?, count = p.len(axis).min(3) => x.top_k(axis, count).0),
        ),
        kind(
            "quantile",
            Ordered,
            |p| step!(x = p.x; axis = p.filled_axis()? => x.quantile(axis, 0.3) + x.median(axis)),
        ),
        kind(
            "cummax",
            Ordered,
            |p| step!(x = p.x; axis = p.axis()? => x.cummax(axis) - x.cummin(axis)),
        ),
        kind("searchsorted", Ordered, |p| {
            p.axis()?;
            step!(x = p.x, y = p.twin()? => x.sort(-1).searchsorted(y + 0.123))
        }),
        kind("interp", RealFloats, |p| {
            p.own.last().filter(|&&len| (1..100).contains(&len))?;
            step!(x = p.x, y = p.twin()? => (y + 0.123).interp((1.5 + x.sin()).cumsum(-1) - 2.0, x))
        }),
        kind("permutation", Any, |p| {
            step!(x = p.x; axis = p.axis()?, len = p.len(axis) => {
                x.take(axis, Key::new(1).permutation(len, &x.device().unwrap()))
            })
        }),
    ]
}
