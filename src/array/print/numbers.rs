//! Spells numbers as NumPy does: alone, or padded so that an array's columns line up.

use std::fmt::{Display, LowerExp};

use num_complex::Complex;
use num_traits::Float;

use crate::dtype::Element;

/// The most decimals that an array's elements get, unless a precision is given.
const MAX_DECIMALS: usize = 8;

/// Smaller magnitudes take an exponent, and so does an array whose magnitudes span a wider ratio.
const MIN_PLAIN: f64 = 1e-4;
const MAX_PLAIN_RATIO: f64 = 1e3;

pub(super) trait Spell: Element {
    /// The element of a 0-d array.
    fn alone(self, precision: Option<usize>) -> String;

    /// Words of one length.
    fn aligned(elements: &[Self], precision: Option<usize>) -> Vec<String>;
}

impl Spell for bool {
    fn alone(self, _: Option<usize>) -> String {
        if self { "True" } else { "False" }.into()
    }

    fn aligned(elements: &[Self], _: Option<usize>) -> Vec<String> {
        elements.iter().map(|flag| format!("{:>5}", flag.alone(None))).collect()
    }
}

impl Spell for i64 {
    fn alone(self, _: Option<usize>) -> String {
        self.to_string()
    }

    fn aligned(elements: &[Self], _: Option<usize>) -> Vec<String> {
        justified(elements.iter().map(Self::to_string).collect())
    }
}

impl<T: Real> Spell for T {
    fn alone(self, precision: Option<usize>) -> String {
        let word = number(self, precision);
        let is_whole = word.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit());
        if is_whole && precision.is_none() { word + ".0" } else { word }
    }

    fn aligned(elements: &[Self], precision: Option<usize>) -> Vec<String> {
        justified(column(elements, precision))
    }
}

impl<T: Real> Spell for Complex<T>
where
    Self: Element,
{
    fn alone(self, precision: Option<usize>) -> String {
        let [re, im] = [self.re, self.im].map(|part| number(part, precision));
        if self.re.is_zero() && self.re.is_sign_positive() {
            format!("{im}j")
        } else {
            format!("({re}{}j)", signed(im))
        }
    }

    fn aligned(elements: &[Self], precision: Option<usize>) -> Vec<String> {
        let (re, im): (Vec<T>, Vec<T>) = elements.iter().map(|z| (z.re, z.im)).unzip();
        let im = justified(column(&im, precision).into_iter().map(signed).collect());
        let join = |(re, mut im): (String, String)| {
            im.insert(im.trim_end().len(), 'j');
            re + &im
        };
        T::aligned(&re, precision).into_iter().zip(im).map(join).collect()
    }
}

pub(super) trait Real: Element + Float + Display + LowerExp {
    /// The magnitudes from which a number takes an exponent: alone, and in an array.
    const LARGE_ALONE: f64;
    const LARGE_IN_ARRAY: f64;

    fn of(value: f64) -> Self {
        Self::from(value).expect("floats convert to each other")
    }
}

impl Real for f32 {
    const LARGE_ALONE: f64 = 1e6;
    const LARGE_IN_ARRAY: f64 = 1e6;
}

impl Real for f64 {
    const LARGE_ALONE: f64 = 1e16;
    const LARGE_IN_ARRAY: f64 = 1e8;
}

/// A finite number's digits, with its sign among the `whole` ones.
struct Digits {
    whole: String,
    fraction: String,
    exponent: Option<i32>,
}

impl Digits {
    /// With that many decimals, or else the fewest that identify `x`.
    fn of(x: impl Real, has_exponent: bool, decimals: Option<usize>) -> Self {
        let text = match (has_exponent, decimals) {
            (false, None) => format!("{x}"),
            (false, Some(decimals)) => format!("{x:.decimals$}"),
            (true, None) => format!("{x:e}"),
            (true, Some(decimals)) => format!("{x:.decimals$e}"),
        };
        let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, ""));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        Self { whole: whole.into(), fraction: fraction.into(), exponent: exponent.parse().ok() }
    }

    /// The fewest decimals that identify `x` once it is rounded to [`MAX_DECIMALS`].
    fn brief(x: impl Real, has_exponent: bool) -> Self {
        let shortest = Self::of(x, has_exponent, None).fraction.len();
        let mut digits = Self::of(x, has_exponent, Some(shortest.min(MAX_DECIMALS)));
        digits.fraction.truncate(digits.fraction.trim_end_matches('0').len());
        digits
    }

    /// The exponent, if there is one, with its sign and at least `len` digits.
    fn suffix(&self, len: usize) -> String {
        self.exponent.map(|power| format!("e{power:+0width$}", width = len + 1)).unwrap_or_default()
    }
}

fn not_finite(x: impl Real) -> String {
    x.to_string().to_lowercase()
}

/// A number on its own. A precision means what it does for Rust's own floats.
fn number<T: Real>(x: T, precision: Option<usize>) -> String {
    if !x.is_finite() {
        return not_finite(x);
    }
    let is_plain =
        x.is_zero() || x.to_f64().is_some_and(|x| (MIN_PLAIN..T::LARGE_ALONE).contains(&x.abs()));
    let digits = Digits::of(x, !is_plain && precision.is_none(), precision);
    let point = if digits.fraction.is_empty() { "" } else { "." };
    format!("{}{point}{}{}", digits.whole, digits.fraction, digits.suffix(2))
}

/// Words in one notation, whose points line up once they are [`justified`].
fn column<T: Real>(elements: &[T], precision: Option<usize>) -> Vec<String> {
    let finite = || elements.iter().copied().filter(|x| x.is_finite());
    let magnitudes = || finite().filter(|x| !x.is_zero()).map(T::abs);
    let range = magnitudes().reduce(T::min).zip(magnitudes().reduce(T::max));
    let has_exponent = range.is_some_and(|(min, max)| {
        max >= T::of(T::LARGE_IN_ARRAY)
            || min < T::of(MIN_PLAIN)
            || max / min > T::of(MAX_PLAIN_RATIO)
    });
    let briefs = || finite().map(|x| Digits::brief(x, has_exponent));
    let decimals =
        precision.or_else(|| briefs().map(|digits| digits.fraction.len()).max()).unwrap_or(0);
    let is_long = briefs().any(|digits| digits.exponent.is_some_and(|power| power.abs() >= 100));
    let word = |&x: &T| {
        if !x.is_finite() {
            return not_finite(x);
        }
        let digits = if has_exponent || precision.is_some() {
            Digits::of(x, has_exponent, Some(decimals))
        } else {
            Digits::brief(x, false)
        };
        let suffix = digits.suffix(if is_long { 3 } else { 2 });
        format!("{}.{:decimals$}{suffix}", digits.whole, digits.fraction)
    };
    elements.iter().map(word).collect()
}

fn signed(word: String) -> String {
    if word.starts_with('-') { word } else { format!("+{word}") }
}

/// Pads words on the left to the length of the longest.
fn justified(words: Vec<String>) -> Vec<String> {
    let width = words.iter().map(String::len).max().unwrap_or(0);
    words.iter().map(|word| format!("{word:>width$}")).collect()
}
