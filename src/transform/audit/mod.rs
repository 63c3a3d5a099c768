//! Finds the places where a gradient may not be what its user meant.
//!
//! The loss is recorded with the user's lines, and then `run` again as a flat list of its smallest
//! steps, all of whose values are kept. `influence` finds the elements that matter to the loss, and
//! `variation` those that move with the inputs. The `checks`, of `kinks` among others, pass over the
//! rest.

mod checks;
mod influence;
mod kinks;
mod run;
mod variation;

use std::fmt;
use std::panic::Location;

use self::run::Run;
use super::derivative::check_loss;
use super::nesting::transform;
use super::tree::{self, IntoTree, Structure, Tree, refill};
use crate::array::{Array, unasked};
use crate::error::{Result, Site};
use crate::graph::{Level, Node, Operation, Primitive, Purpose, Walk, notes};

/// What sort of doubt an [`audit`] has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FindingKind {
    /// The first NaN or Inf, in a value or else in a derivative.
    NotFinite,
    /// A product of the chain rule in which a zero beat an infinite slope.
    ZeroBeatInfinity,
    /// A kink, a jump or a tie was hit exactly, so a convention chose the slope.
    Kink,
    /// A differentiated value was read to the host, where no derivative follows it.
    HostRead,
    /// An input that is not frozen gets no gradient.
    NoGradient,
}

/// One doubt about a gradient, from an [`audit`]. It prints as an [`Error`](crate::Error) does.
#[derive(Clone, PartialEq, Eq)]
pub struct Finding {
    kind: FindingKind,
    site: Site,
    message: String,
}

impl Finding {
    /// What sort of doubt this is.
    pub fn kind(&self) -> FindingKind {
        self.kind
    }

    /// The name of the operation, or `audit` for an input.
    pub fn operation(&self) -> &'static str {
        self.site.operation
    }

    /// Where that operation was called.
    pub fn location(&self) -> &'static Location<'static> {
        self.site.location
    }

    /// The doubt in words, without the operation and the location.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} (at {})", self.operation(), self.message, self.location())
    }
}

impl fmt::Debug for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Runs a loss and its [gradient](crate::grad) slowly, and lists the places where a convention, or
/// a slip, may have given a plausible but wrong number. The list is empty for a clean loss.
///
/// It looks inside loops, branches, `vmap`, `compile` and `checkpoint`, and passes over elements
/// that the loss does not depend on, or that do not move with the inputs. It does not look inside the
/// rules of a [`Custom`](crate::Custom). An infinite constant, such as a mask of −∞, counts only if the
/// loss is not finite. Each line is named once for each [kind](FindingKind) of doubt.
///
/// Every intermediate value is kept, so audit a small case. Work that `f` hands to another thread
/// is blamed on the audit's own line, and reads there go unseen.
///
/// ```
/// use dualcast::*;
///
/// // The slope of cos √x at 0 is −½, but the chain rule meets 0 · ∞ there.
/// let (loss, x) = (|x: &Array| x.sqrt().cos(), Array::scalar(0.0));
/// assert_eq!(grad(loss, &x)?.item::<f64>()?, 0.0);
///
/// let findings = audit(loss, &x)?;
/// assert_eq!(findings[0].kind(), FindingKind::ZeroBeatInfinity);
/// assert_eq!(findings[0].operation(), "sqrt");
/// assert_eq!(audit(loss, &Array::scalar(1.0))?, []);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn audit<X: Tree, R: IntoTree<Tree = Array>>(
    f: impl FnOnce(&X) -> R,
    x: &X,
) -> Result<Vec<Finding>> {
    let site = Site::here("audit");
    transform("audit", || findings(Box::new(|x: &X| f(x).into_tree()), x, site))
}

type Loss<'f, X> = Box<dyn FnOnce(&X) -> Result<Array> + 'f>;

fn findings<X: Tree>(f: Loss<'_, X>, x: &X, site: Site) -> Result<Vec<Finding>> {
    let (structure, leaves) = Structure::of(x);
    let trained = structure.trained(&leaves);
    let level = Level::open(Purpose::Derivative);
    let mark = |(node, &is_trained): (Node, _)| if is_trained { node.marked(&level) } else { node };
    let inputs: Vec<Node> = tree::nodes(&leaves)?.into_iter().zip(&trained).map(mark).collect();

    let marked = refill(x, inputs.iter().cloned().map(Array::of))?;
    let after_marks = Operation::next_serial();
    let (loss, reads) = notes::taking(site, || unasked::tentatively(|| f(&marked)));
    let loss = loss?.node()?.clone();
    check_loss(loss.meta())?;
    // Imported memory has a layout without rules, so it counts as given.
    let walk = Walk::new(inputs.iter().chain([&loss]), |node| {
        node.origin().is_some_and(|(operation, _)| {
            operation.serial >= after_marks && !matches!(operation.primitive, Primitive::Strided(_))
        })
    });
    let graph = walk.graph(vec![walk.number(&loss)]);
    let given = walk.leaves.iter().map(|leaf| (Array::of(leaf.clone()), leaf.has_level(&level)));
    let given: Vec<(Array, bool)> = given.collect();
    let places: Vec<usize> = inputs.iter().map(|input| walk.number(input)).collect();
    drop((walk, level));

    let (mut findings, has_slope) = checks::all(&Run::of(&graph, given, site)?, site)?;
    let advice = "no gradient passes through the host: keep to arrays, or read its stop_gradient()";
    findings.extend(reads.into_iter().map(|site| Finding {
        kind: FindingKind::HostRead,
        site,
        message: format!("a differentiated value was read, and {advice}"),
    }));
    let mut seen = rustc_hash::FxHashSet::default();
    findings.retain(|finding| seen.insert((finding.kind, finding.site)));

    let inputs = structure.names().into_iter().zip(structure.frozen()).zip(inputs).zip(places);
    for (((name, is_frozen), input), place) in inputs {
        let name = if name.is_empty() { "the input".into() } else { format!("the input {name}") };
        let reason = match input.meta().dtype() {
            _ if is_frozen || has_slope[place] => continue,
            dtype if dtype.is_float() => "the loss does not use it, or only as a constant".into(),
            dtype => format!("it is {dtype}, and not a float"),
        };
        let message = format!("{name} gets no gradient: {reason}");
        findings.push(Finding { kind: FindingKind::NoGradient, site, message });
    }
    Ok(findings)
}
