//! What an audit looks for in the steps of a run.

use super::influence::{Through, any, is_branch, slope};
use super::run::{Run, Step};
use super::variation::{Inputs, moves};
use super::{Finding, FindingKind, kinks};
use crate::array::Array;
use crate::error::{Result, Site};
use crate::graph::Meta;
use crate::ops::rules::{Derivatives, Mode, Term};
use crate::scalar::program::Op;
use crate::scalar::table::Binary;
use crate::transform::rules::rules;

const BEATEN: &str = "a zero beat an infinite slope, though their product may have any limit";
const KINK: &str = "a kink or a tie was hit exactly, so a convention chose the slope";

/// The findings of a run that `site` asked for, and for each input whether a derivative reaches it.
pub(super) fn all(run: &Run, site: Site) -> Result<(Vec<Finding>, Vec<bool>)> {
    let (reach, flow) = (run.influence(Through::Values)?, run.influence(Through::Derivatives)?);
    let (audited, nested) = (run.variations(Inputs::Audited)?, run.variations(Inputs::Nested)?);
    let (mut first, mut findings) = (first_bad_value(run, &reach)?, Vec::new());
    let cotangents = run.sweep(&[run.loss], Meta::clone, |step, cotangents| {
        if !step.active.contains(&true) {
            return Ok(Vec::new());
        }
        let (call, result) = (&step.call, step.results.start);
        if let (Some(live), [Some(cotangent)]) = (&flow[result], &cotangents[..]) {
            let live = live & moves(&audited[result]);
            findings.extend(beaten_infinity(step, &audited, &live, cotangent)?);
        }
        let terms =
            rules(&call.primitive).adjoints(call, Mode::Reverse, &step.active, cotangents)?;
        // The other kinds of term only pass a cotangent on.
        for (term, &operand) in terms.iter().zip(&step.operands) {
            if let (Some(Term::Dense(term)), None) = (term, &first) {
                first = not_finite(step, "its derivative", term, &moves(&audited[operand]))?;
            }
        }
        Ok(terms)
    })?;
    findings.reverse();

    for step in &run.steps {
        let (variations, live) =
            if kinks::only_jumps(step) { (&nested, &reach) } else { (&audited, &flow) };
        let own: Derivatives = step.operands.iter().map(|&at| variations[at].clone()).collect();
        if let Some((live, is_hit)) = live[step.results.start].as_ref().zip(kinks::hits(step, &own))
        {
            findings.extend(finding(FindingKind::Kink, step, KINK, &(is_hit & live))?);
        }
        if let Some(live) = &reach[step.results.start] {
            findings.extend(beaten_in_nested_derivative(step, &nested, live)?);
        }
    }

    let (used, mut has_slope) = (run.influence(Through::AnyBranch)?, Vec::new());
    for input in 0..run.inputs {
        let own =
            used[input].as_ref().zip(cotangents[input].as_ref()).filter(|_| run.is_active[input]);
        has_slope
            .push(own.map_or(Ok(false), |(live, _)| any(live))? || run.values[input].size()? == 0);
        if first.is_none() && own.map_or(Ok(false), |(_, total)| any(&!total.is_finite()))? {
            let message = "the gradient is not finite, though each of its terms is".into();
            first = Some(Finding { kind: FindingKind::NotFinite, site, message });
        }
    }
    Ok((first.into_iter().chain(findings).collect(), has_slope))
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

/// Why an operation makes NaN of finite numbers, if it has only one reason.
fn cause_of_nan(operation: &str) -> Option<&'static str> {
    match operation {
        "cholesky" => Some("a matrix is not positive definite, so its result is NaN"),
        "solve" | "solve_lower" | "solve_upper" | "cholesky_solve" | "inv" => {
            Some("a matrix is singular, so its result is NaN")
        }
        _ => None,
    }
}

/// The first NaN that matters, or the first Inf that finite numbers gave. One that an operation
/// meets on its way to a finite result does not count.
fn first_bad_value(run: &Run, reach: &Derivatives) -> Result<Option<Finding>> {
    let mut users = vec![Vec::new(); run.values.len()];
    for step in &run.steps {
        step.operands.iter().for_each(|&operand| users[operand].push(step.site));
    }
    // The current operation's first Inf and first NaN, and the first Inf that any passed on.
    let (mut suspects, mut passed_on): ([Option<Finding>; 2], _) = ([None, None], None);
    for step in &run.steps {
        suspects.iter_mut().for_each(|own| drop(own.take_if(|own| own.site != step.site)));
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
            if is_inherited {
                found.message = found.message.replacen("its result is NaN", "it was given NaN", 1);
            }
            if is_nan && let Some(cause) = cause_of_nan(step.site.operation) {
                found.message = found.message.replacen("its result is NaN", cause, 1);
            }
            let suspect = &mut suspects[usize::from(is_nan)];
            if is_nan || !is_inherited {
                suspect.get_or_insert(found);
                if is_visible {
                    return Ok(suspect.take());
                }
            } else if is_visible {
                passed_on.get_or_insert(suspect.take().unwrap_or(found));
            }
        }
    }
    Ok(if any(&!run.values[run.loss].is_finite())? { passed_on } else { None })
}

/// A product of a slope and a `cotangent` of which one is zero and the other is not finite.
fn beaten_infinity(
    step: &Step,
    variations: &Derivatives,
    live: &Array,
    cotangent: &Array,
) -> Result<Option<Finding>> {
    if step.instruction().is_none_or(|(op, _)| op.input().is_some() || is_branch(op)) {
        return Ok(None);
    }
    let mut is_beaten = Array::scalar(false);
    for operand in (0..step.active.len()).filter(|&operand| step.active[operand]) {
        let Some(slope) = slope(step, operand)? else { continue };
        is_beaten =
            is_beaten | clash(cotangent, &slope) & moves(&variations[step.operands[operand]]);
    }
    finding(FindingKind::ZeroBeatInfinity, step, BEATEN, &(is_beaten & live))
}

/// The same in a derivative that the loss took, whose products are steps like any other.
fn beaten_in_nested_derivative(
    step: &Step,
    variations: &Derivatives,
    live: &Array,
) -> Result<Option<Finding>> {
    let (Some((Op::Binary(Binary::Chain, ..), _)), &[a, b]) =
        (step.instruction(), &step.operands[..])
    else {
        return Ok(None);
    };
    let is_beaten = clash(&step.call.operands[0], &step.call.operands[1]);
    let counts = moves(&variations[a]) & moves(&variations[b]) & live;
    finding(FindingKind::ZeroBeatInfinity, step, BEATEN, &(is_beaten & counts))
}

fn clash(a: &Array, b: &Array) -> Array {
    a.eq(0.0) & !b.is_finite() | b.eq(0.0) & !a.is_finite()
}
