//! What an audit looks for in the steps of a run.

use super::influence::{is_branch, slope};
use super::run::{Run, Step};
use super::{Finding, FindingKind};
use crate::array::Array;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::{Meta, Primitive, Reduction, Through};
use crate::ops::rules::{Derivatives, Mode, Term};
use crate::scalar::program::{Id, Op};
use crate::scalar::real::Compare;
use crate::scalar::table::{Binary, Unary};
use crate::transform::rules::rules;

/// Smooth operations that are composed of ones with kinks.
const SMOOTH: [&str; 2] = ["prod", "prod_axes"];

/// The findings of a run, and for each value whether a derivative reaches it.
pub(super) fn all(run: &Run) -> Result<(Vec<Finding>, Vec<bool>)> {
    let (reach, flow) = (run.influence(Through::Values)?, run.influence(Through::Derivatives)?);
    let (mut first, mut findings) = (first_bad_value(run, &reach)?, Vec::new());
    let cotangents = run.sweep(&[run.loss], Meta::clone, |step, cotangents| {
        if !step.active.contains(&true) {
            return Ok(Vec::new());
        }
        if let (Some(live), [Some(cotangent)]) = (&flow[step.results.start], &cotangents[..]) {
            findings.extend(beaten_infinity(step, live, cotangent)?);
        }
        let call = &step.call;
        let terms =
            rules(&call.primitive).adjoints(call, Mode::Reverse, &step.active, cotangents)?;
        for term in terms.iter().flatten().take(if first.is_none() { usize::MAX } else { 0 }) {
            let (Term::Dense(term)
            | Term::Table(term)
            | Term::Piece(_, term)
            | Term::Scatter { updates: term, .. }) = term;
            first =
                first.take().or(not_finite(step, "its derivative", term, &Array::scalar(true))?);
        }
        Ok(terms)
    })?;
    findings.reverse();
    for step in run.steps.iter().filter(|step| !SMOOTH.contains(&step.site.operation)) {
        let is_comparison = matches!(step.instruction(), Some((Op::Compare(..), _)));
        if let Some(live) = &if is_comparison { &reach } else { &flow }[step.results.start]
            && step.active.contains(&true)
            && let Some(is_hit) = kink(step)
        {
            let what = "a kink or a tie was hit exactly, so a convention chose the slope";
            findings.extend(finding(FindingKind::Kink, step, what, &(is_hit & live))?);
        }
    }
    let has_slope =
        cotangents.iter().zip(&run.is_active).map(|(own, &is_active)| is_active && own.is_some());
    Ok((first.into_iter().chain(findings).collect(), has_slope.collect()))
}

/// A finding about the elements of `mask` that are true, if any are.
fn finding(kind: FindingKind, step: &Step, what: &str, mask: &Array) -> Result<Option<Finding>> {
    let (count, size) = (mask.sum().item::<i64>()?, mask.size()?);
    // A broadcast's line may hold many functions.
    let function = match step.instruction().filter(|_| step.site.operation == "broadcast") {
        Some((Op::Unary(function, _), _)) => format!("in {}, ", function.name()),
        Some((Op::Binary(function, ..), _)) => format!("in {}, ", function.name()),
        _ => String::new(),
    };
    let share = if size == 1 { String::new() } else { format!(", at {count} of {size} elements") };
    let message = format!("{function}{what}{share}");
    Ok((count > 0).then_some(Finding { kind, site: step.site, message }))
}

fn is_infinite(x: &Array) -> Array {
    !x.is_finite() & !x.is_nan()
}

fn any(mask: &Array) -> Result<bool> {
    Ok(mask.sum().item::<i64>()? > 0)
}

/// NaN among the `live` elements of `x`, or else Inf.
fn not_finite(step: &Step, name: &str, x: &Array, live: &Array) -> Result<Option<Finding>> {
    let [nan, infinite] =
        [("NaN", x.is_nan()), ("infinite", is_infinite(x))].map(|(word, mask)| {
            move || {
                finding(FindingKind::NotFinite, step, &format!("{name} is {word}"), &(mask & live))
            }
        });
    if any(&(!x.is_finite() & live))? { Ok(nan()?.or(infinite()?)) } else { Ok(None) }
}

/// The first NaN that matters, or the first Inf that finite numbers gave. One that an operation
/// meets on its way to a finite result does not count.
fn first_bad_value(run: &Run, reach: &Derivatives) -> Result<Option<Finding>> {
    let mut users = vec![Vec::new(); run.values.len()];
    for step in &run.steps {
        step.operands.iter().for_each(|&operand| users[operand].push(step.site));
    }
    let (mut suspect, mut inherited): (Option<Finding>, Option<Finding>) = (None, None);
    for step in &run.steps {
        suspect.take_if(|suspect| suspect.site != step.site);
        for result in step.results.clone() {
            let (value, Some(live)) = (&run.values[result], &reach[result]) else { continue };
            let Some(mut found) = not_finite(step, "its result", value, live)? else { continue };
            let is_nan = any(&(value.is_nan() & live))?;
            let mut is_inherited = step.operands.is_empty();
            for operand in &step.call.operands {
                is_inherited |= any(&if is_nan { operand.is_nan() } else { is_infinite(operand) })?;
            }
            let is_visible =
                result == run.loss || users[result].iter().any(|&user| user != step.site);
            if is_nan && is_inherited {
                found.message = found.message.replacen("its result is NaN", "it was given NaN", 1);
            }
            if is_nan || !is_inherited {
                suspect.get_or_insert(found);
            } else if is_visible {
                inherited.get_or_insert(found);
                continue;
            }
            if is_visible {
                return Ok(suspect);
            }
        }
    }
    let is_loss_bad = any(&!run.values[run.loss].is_finite())?;
    Ok(suspect.or(inherited).filter(|_| is_loss_bad))
}

/// A product of a slope and a `cotangent` of which one is zero and the other is not finite.
fn beaten_infinity(step: &Step, live: &Array, cotangent: &Array) -> Result<Option<Finding>> {
    let Some((op, _)) = step.instruction().filter(|(op, _)| op.input().is_none()) else {
        return Ok(None);
    };
    let mut is_beaten = Array::scalar(false);
    for operand in (0..step.active.len()).filter(|&operand| step.active[operand]) {
        let Some(slope) = slope(step, operand)?.filter(|_| !is_branch(op)) else { continue };
        is_beaten = is_beaten
            | cotangent.eq(0.0) & !slope.is_finite()
            | slope.eq(0.0) & !cotangent.is_finite();
    }
    let what = "a zero beat an infinite slope, though their product may have any limit";
    finding(FindingKind::ZeroBeatInfinity, step, what, &(is_beaten & live))
}

/// Where a step has no one slope.
fn kink(step: &Step) -> Option<Array> {
    let (call, y) = (&step.call, step.call.result(0)?);
    if let Primitive::Reduce(Reduction::Min | Reduction::Max) = call.primitive {
        let ties = call.operands[0].eq(y).cast(DType::I64).summed_to(&call.results[0].shape);
        return Some(ties.gt(1) & y.is_finite());
    }
    let (op, program) = step.instruction()?;
    let x = |id: Id| match program.instructions[id.index()].op {
        Op::Literal(literal) => Array::scalar(literal.float()),
        input => call.operands[input.input().expect("a step has one instruction")].clone(),
    };
    Some(match op {
        Op::Unary(Unary::Abs | Unary::Sign | Unary::Relu, a)
        | Op::Binary(Binary::CopySign, a, _) => x(a).eq(0.0),
        Op::Unary(Unary::Floor | Unary::Ceil, a) => x(a).eq(y),
        Op::Unary(Unary::Trunc, a) => x(a).eq(y) & y.ne(0.0),
        Op::Unary(Unary::Round, a) => (x(a) - y).abs().eq(0.5),
        Op::Binary(Binary::Rem, a, _) => y.eq(0.0) & x(a).ne(0.0),
        Op::Binary(Binary::Hypot | Binary::Atan2, a, b) => x(a).eq(0.0) & x(b).eq(0.0),
        Op::Binary(Binary::Minimum | Binary::Maximum, a, b)
        | Op::Compare(Compare::Lt | Compare::Le, a, b)
            if a != b =>
        {
            x(a).eq(x(b)) & x(a).is_finite()
        }
        _ => return None,
    })
}
