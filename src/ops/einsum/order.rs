//! Chooses the order in which the factors of an einsum are multiplied.

use super::factor::{LABELS, LabelSet};

/// The most factors for which all orders are compared. That takes 3ⁿ steps.
const MAX_SEARCHED: usize = 8;

/// The products to take, for factors with these labels and a result with those that are `wanted`.
///
/// Each pair is two ascending places in the list of factors. Both leave it, and their product
/// joins its end.
pub(super) fn pairs(
    factors: Vec<LabelSet>,
    wanted: LabelSet,
    lengths: &[usize; LABELS],
) -> Vec<(usize, usize)> {
    let size = |mut set: LabelSet| {
        let mut size = 1.0;
        while set != 0 {
            size *= lengths[set.trailing_zeros() as usize] as f64;
            set &= set - 1;
        }
        size
    };
    if factors.len() <= MAX_SEARCHED {
        cheapest(&factors, wanted, size)
    } else {
        greedy(factors, wanted, size)
    }
}

/// The order with the fewest terms, by dynamic programming over groups of factors as bit masks.
fn cheapest(
    factors: &[LabelSet],
    wanted: LabelSet,
    size: impl Fn(LabelSet) -> f64,
) -> Vec<(usize, usize)> {
    let all = (1_usize << factors.len()) - 1;
    let mut labels = vec![0; all + 1];
    for group in 1..=all {
        labels[group] = labels[group & (group - 1)] | factors[group.trailing_zeros() as usize];
    }
    let kept = |group: usize| labels[group] & (wanted | labels[all ^ group]);

    // For each group, the terms of its best order, and one side of that order's last product.
    let mut best = vec![(0.0, 0); all + 1];
    for group in (1..=all).filter(|group| !group.is_power_of_two()) {
        let rest = group & (group - 1);
        let sides = std::iter::successors(Some(rest), |side| Some(side.wrapping_sub(1) & rest));
        let priced = sides.take_while(|&side| side != 0).map(|side| {
            let other = group ^ side;
            (best[side].0 + best[other].0 + size(kept(side) | kept(other)), side)
        });
        best[group] = priced.min_by(|a, b| a.0.total_cmp(&b.0)).expect("a group has two factors");
    }

    // A group is listed before its sides, so in reverse each product finds both of them made.
    let (mut products, mut pending) = (Vec::new(), vec![all]);
    while let Some(group) = pending.pop() {
        if !group.is_power_of_two() {
            products.push(group);
            pending.extend([best[group].1, group ^ best[group].1]);
        }
    }
    let mut list: Vec<usize> = (0..factors.len()).map(|factor| 1 << factor).collect();
    let pair = |group: usize| {
        let places: Vec<usize> = (0..list.len()).filter(|&at| list[at] & group != 0).collect();
        list.retain(|made| made & group == 0);
        list.push(group);
        (places[0], places[1])
    };
    products.into_iter().rev().map(pair).collect()
}

/// Takes the product that frees the most memory each time, and outer products last.
fn greedy(
    mut factors: Vec<LabelSet>,
    wanted: LabelSet,
    size: impl Fn(LabelSet) -> f64,
) -> Vec<(usize, usize)> {
    let mut pairs = Vec::new();
    while factors.len() > 1 {
        // The labels that at least one, two and three of the factors have.
        let [_, twice, thrice] = factors.iter().fold([0; 3], |[once, twice, thrice], set| {
            [once | set, twice | once & set, thrice | twice & set]
        });
        let product = |a: LabelSet, b: LabelSet| (a | b) & (wanted | thrice) | (a ^ b) & twice;
        let priced = |(first, second): (usize, usize)| {
            let (a, b) = (factors[first], factors[second]);
            let growth = size(product(a, b)) - size(a) - size(b);
            (a & b == 0, growth, size(a | b), (first, second))
        };
        let candidates = (0..factors.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
        let (.., (first, second)) = candidates
            .map(priced)
            .min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)).then(a.2.total_cmp(&b.2)))
            .expect("two factors are left");
        let made = product(factors.remove(second), factors.remove(first));
        factors.push(made);
        pairs.push((first, second));
    }
    pairs
}
