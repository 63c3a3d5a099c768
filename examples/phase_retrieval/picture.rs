//! Picture files as `F32` matrices, from 0 for black to 1 for white.

use std::fmt::Display;
use std::fs;
use std::path::Path;

use dualcast::{Array, Error, Result};
use image::{DynamicImage, GrayImage, ImageDecoder, ImageFormat, ImageReader, ImageResult};

/// Reads a picture the right way up, as if it lay on white paper. It must not be the file `out`.
pub fn read(path: &Path, out: &Path) -> Result<Array> {
    let image = decode(path).map_err(|error| failure("read", path, error))?;
    if fs::canonicalize(path).ok() == fs::canonicalize(out).ok() {
        return Err(failure("write", out, "it is the input, so choose another with --out"));
    }
    let shape = [image.height() as usize, image.width() as usize, 2];
    let pixels = Array::new(image.to_luma_alpha32f().into_raw(), shape);
    let (grey, opacity) = (pixels.slice((.., .., 0)), pixels.slice((.., .., 1)));
    Ok(grey * &opacity + (1.0 - &opacity))
}

fn decode(path: &Path) -> ImageResult<DynamicImage> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image)
}

/// Writes a PNG, in which values beyond black and white are clipped.
pub fn write(path: &Path, picture: &Array) -> Result<()> {
    let (shape, levels) = (picture.shape()?, (255.0 * picture).round().to_vec::<f32>()?);
    let level = |x: u32, y: u32| [levels[y as usize * shape[1] + x as usize] as u8].into();
    let image = GrayImage::from_fn(shape[1] as u32, shape[0] as u32, level);
    image.save_with_format(path, ImageFormat::Png).map_err(|error| failure("write", path, error))
}

fn failure(verb: &str, path: &Path, cause: impl Display) -> Error {
    Error::user(format!("cannot {verb} the picture {}: {cause}", path.display()))
}
