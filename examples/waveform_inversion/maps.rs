//! Maps of wave speed: the one to recover, the one to start from, and their picture.

use std::fmt::Display;
use std::fs;
use std::path::Path;

use dualcast::{Array, DType, Device, Error, Result};
use image::{ImageFormat, RgbImage};

use crate::survey::coordinates;

/// The speed around the body, in cells a tick. The simulation is stable below 1/√2.
const WATER: f64 = 0.15;

/// No speed is further from the water's than this share of it.
const SPREAD: f64 = 0.2;

/// The body is no further than this from the centre.
const REACH: f64 = 0.7;

const PIXELS_PER_CELL: usize = 5;

/// The speeds of a map of contrasts, which go from -1 for the slowest to 1 for the fastest.
pub fn speed(contrast: &Array) -> Array {
    WATER * (1.0 + SPREAD * contrast)
}

/// A body in water, with fast and slow parts, as in an ultrasound scan.
pub fn phantom(size: usize, device: &Device) -> Array {
    let (x, y) = coordinates(size, device);
    // The centre, the half axes and the contrast of each ellipse. Later ones cover earlier ones.
    let ellipses = [
        ([0.0, 0.0], [0.56, 0.64], 0.6),
        ([0.0, 0.0], [0.47, 0.55], 0.15),
        ([-0.2, -0.1], [0.12, 0.26], -0.7),
        ([0.18, -0.2], [0.15, 0.15], 0.9),
        ([0.22, 0.17], [0.13, 0.06], -0.7),
        ([-0.1, 0.33], [0.1, 0.1], 0.9),
    ];
    let mut map = Array::zeros([size, size], DType::F32, device);
    for ([cx, cy], [a, b], contrast) in ellipses {
        map = ((&x - cx) / a).hypot((&y - cy) / b).lt(1.0).select(contrast, map);
    }
    map
}

/// Where the body may be. All else, the sensors included, is known to be water.
pub fn unknown(size: usize, device: &Device) -> Array {
    let (x, y) = coordinates(size, device);
    x.hypot(y).lt(REACH)
}

/// A smooth mound, which knows of the body only about where it is.
pub fn start(size: usize, device: &Device) -> Array {
    let (x, y) = coordinates(size, device);
    0.25 * (1.0 - (x.hypot(y) / REACH).powi(8)).relu().abs2()
}

/// Writes two maps side by side as a PNG: blue where they are slow, and red where they are fast.
pub fn write(path: &Path, left: &Array, right: &Array) -> Result<()> {
    let both = Array::concat(&[left.pad(1, 0, 1, -1.0), right.clone()], 1);
    let (shape, contrasts) = (both.shape()?, both.to_vec::<f32>()?);
    let colour = |x: u32, y: u32| {
        let [row, column] = [y, x].map(|pixel| pixel as usize / PIXELS_PER_CELL);
        let contrast = contrasts[row * shape[1] + column];
        let ink = if contrast < 0.0 { [0.1, 0.3, 0.65] } else { [0.7, 0.1, 0.1] };
        ink.map(|ink| (255.0 * (1.0 + contrast.abs() * (ink - 1.0))) as u8).into()
    };
    let [height, width] = [shape[0], shape[1]].map(|cells| (cells * PIXELS_PER_CELL) as u32);
    let refuse = |cause: &dyn Display| {
        Error::user(format!("cannot write the picture {}: {cause}", path.display()))
    };
    if path.exists() && !path.is_file() {
        return Err(refuse(&"it is not a file"));
    }
    // A job that is killed now keeps its last picture.
    let (picture, draft) = (RgbImage::from_fn(width, height, colour), path.with_extension("draft"));
    picture.save_with_format(&draft, ImageFormat::Png).map_err(|cause| refuse(&cause))?;
    fs::rename(draft, path).map_err(|cause| refuse(&cause))
}
