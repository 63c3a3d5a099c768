//! How a window slides over the axes before the channels, and the patches that it sees there.

use crate::error::{ensure, error};
use crate::{Array, DType, Integers, Result, Slice};

/// The most taps in a window that is made of slices, whose adjoints scatter nothing.
const MAX_SLICES: usize = 64;

/// The options of a convolution or a pooling. Each takes one number, or one for each sliding axis.
///
/// ```
/// use dualcast::{nn::Sliding, *};
///
/// let image = Array::ones([8, 8, 3], DType::F32, &Device::best());
/// let halved = nn::max_pool(&image, [3, 3], &Sliding::default().stride(2).padding(1));
/// assert_eq!(halved.shape()?, [4, 4, 3]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Sliding {
    stride: Option<Vec<isize>>,
    dilation: Vec<isize>,
    padding: Option<Vec<isize>>,
    pub(super) groups: usize,
    overhangs: bool,
}

impl Default for Sliding {
    fn default() -> Self {
        Self {
            stride: None,
            dilation: vec![1],
            padding: Some(vec![0]),
            groups: 1,
            overhangs: false,
        }
    }
}

impl Sliding {
    /// How far apart windows start. The default is 1 for a convolution, and the window for a pooling.
    pub fn stride(self, stride: impl Integers) -> Self {
        Self { stride: Some(stride.into_list().to_vec()), ..self }
    }

    /// How far apart a window's taps are. The default is 1.
    pub fn dilation(self, dilation: impl Integers) -> Self {
        Self { dilation: dilation.into_list().to_vec(), ..self }
    }

    /// How far windows reach beyond each end. A convolution sees zeros there, and a pooling nothing.
    /// For other values, or unequal ends, use [`Array::pad_with`] first.
    pub fn padding(self, padding: impl Integers) -> Self {
        Self { padding: Some(padding.into_list().to_vec()), ..self }
    }

    /// Pads so that a length becomes its quotient by the stride, rounded up. The end gets any odd one.
    pub fn same_padding(self) -> Self {
        Self { padding: None, ..self }
    }

    /// Splits a convolution's channels into so many groups, which do not meet.
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Keeps a last window that hangs over the padded end, if it starts before the end: PyTorch's
    /// `ceil_mode`.
    pub fn overhanging(self) -> Self {
        Self { overhangs: true, ..self }
    }

    /// The way along each of the axes of these lengths, for a window of these sizes.
    pub(super) fn ways(
        &self,
        lengths: &[usize],
        sizes: &[usize],
        is_pooling: bool,
    ) -> Result<Vec<Way>> {
        let option = |name: &str, list: &[isize], at: usize, least: isize| {
            let count = sizes.len();
            ensure!(
                list.len() == 1 || list.len() == count,
                Argument,
                "the {name} {list:?} is not for {count} axes"
            );
            let value = list[at % list.len()];
            ensure!(
                (least..1 << 30).contains(&value),
                Argument,
                "the {name} must be from {least} to 2³⁰, but is {list:?}"
            );
            Ok(value as usize)
        };
        let way = |(at, (&len, &size)): (usize, (&usize, &usize))| {
            ensure!(
                (1..1 << 30).contains(&size),
                Shape,
                "a window cannot have the shape {sizes:?}"
            );
            let default = if is_pooling { size } else { 1 };
            let stride =
                self.stride.as_ref().map_or(Ok(default), |list| option("stride", list, at, 1))?;
            let dilation = option("dilation", &self.dilation, at, 1)?;
            let reach = (size - 1) * dilation + 1;
            let both = match &self.padding {
                Some(list) => 2 * option("padding", list, at, 0)?,
                None => ((len.div_ceil(stride).max(1) - 1) * stride + reach).saturating_sub(len),
            };
            let (before, slack) = (both / 2, if self.overhangs { stride - 1 } else { 0 });
            let room = (len + both + slack).checked_sub(reach).ok_or_else(|| {
                error!(
                    Shape,
                    "a window that spans {reach} does not fit an axis of {len}, padded by {both}"
                )
            })?;
            ensure!(
                !is_pooling || before < reach,
                Argument,
                "a padding of {before} would leave a window empty"
            );
            // An overhanging window must start before the end.
            let is_beyond = room / stride > 0 && room / stride * stride >= before + len;
            let count = room / stride + usize::from(!(is_beyond && room % stride < slack));
            Ok(Way { len, size, stride, dilation, before, count })
        };
        lengths.iter().zip(sizes).enumerate().map(way).collect()
    }
}

/// The windows along one axis.
#[derive(Clone, Copy)]
pub(super) struct Way {
    len: usize,
    size: usize,
    stride: usize,
    dilation: usize,
    before: usize,
    pub count: usize,
}

impl Way {
    pub fn sweep(&self) -> [usize; 3] {
        [self.stride, self.dilation, self.before]
    }

    /// How far the windows reach, from the start of the padding.
    fn span(self) -> usize {
        (self.count - 1) * self.stride + (self.size - 1) * self.dilation + 1
    }

    /// The positions of one tap in all windows.
    fn tap(self, tap: usize) -> Slice {
        let first = tap * self.dilation;
        Slice::step(first..=first + (self.count - 1) * self.stride, self.stride as isize)
    }
}

/// An array's batch, the lengths of its `count` sliding axes, and its channels.
pub(super) fn parts(x: &Array, count: usize) -> Result<(&[usize], &[usize], usize)> {
    let shape = x.shape()?;
    ensure!((1..=3).contains(&count), Shape, "a window has 1 to 3 axes, but this has {count}");
    ensure!(
        shape.len() > count,
        Shape,
        "shape {shape:?} lacks {count} sliding axes and then the channels"
    );
    let (batch, rest) = shape.split_at(shape.len() - count - 1);
    Ok((batch, &rest[..count], rest[count]))
}

/// From `[batch.., lengths.., channels]` to `[batch.., windows.., taps, channels]`.
pub(super) fn patches(x: &Array, ways: &[Way], fill: &Array) -> Result<Array> {
    let (batch, _, channels) = parts(x, ways.len())?;
    let axes = || (batch.len() as isize..).zip(ways);
    let pad = |x: Array, (axis, way): (isize, &Way)| {
        x.pad(axis, way.before, way.span().saturating_sub(way.before + way.len), fill)
    };
    let padded = axes().fold(x.clone(), pad);
    if ways.iter().map(|way| way.size as f64).product::<f64>() <= MAX_SLICES as f64 {
        let taps = axes().fold(vec![padded], |taps, (axis, way)| {
            let split = |x: Array| (0..way.size).map(move |tap| x.slice_axis(axis, way.tap(tap)));
            taps.into_iter().flat_map(split).collect()
        });
        return Ok(Array::stack(&taps, -2));
    }
    // Among all padded positions, the start of each window, and the offset of each tap.
    let (lengths, device) = (parts(&padded, ways.len())?.1, x.device()?);
    let grid = |along: fn(&Way) -> [usize; 2]| {
        ways.iter().zip(lengths).fold(Array::scalar(0), |outer, (way, &len)| {
            let [count, step] = along(way);
            outer.unsqueeze(-1).to(&device) * len + Array::arange(count, DType::I64, &device) * step
        })
    };
    let positions = grid(|way| [way.count, way.stride]).unsqueeze(-1)
        + grid(|way| [way.size, way.dilation]).flatten();
    Ok(padded.reshape([batch, &[lengths.iter().product(), channels]].concat()).take(-2, positions))
}
