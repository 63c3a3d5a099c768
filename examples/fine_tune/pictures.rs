//! Reads a folder of pictures, with one subfolder for each class.

use std::fs;
use std::path::{Path, PathBuf};

use dualcast::*;
use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageReader, ImageResult};
use indicatif::ProgressBar;

/// ImageNet's mean and deviation of each colour, which the published weights expect.
const COLOURS: [[f32; 3]; 2] = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]];

/// One in this many of each class's pictures is held out.
const HELD_OUT: usize = 5;

/// Square pictures as bytes, each with its class.
pub type Samples = Vec<(Vec<u8>, i64)>;

pub struct Pictures {
    pub classes: Vec<String>,
    pub training: Samples,
    pub held_out: Samples,
}

/// What a folder holds, in order, without its hidden entries.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> =
        paths.map_err(|error| Error::user(format!("{}: {error}", folder.display())))?;
    paths.retain(|path| {
        !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    });
    paths.sort();
    Ok(paths)
}

fn read(path: &Path, side: u32) -> ImageResult<Vec<u8>> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    let (orientation, mut picture) = (decoder.orientation()?, DynamicImage::from_decoder(decoder)?);
    picture.apply_orientation(orientation);
    Ok(picture.resize_to_fill(side, side, FilterType::Triangle).into_rgb8().into_raw())
}

impl Pictures {
    pub fn read(folder: &Path, side: u32) -> Result<Self> {
        let mut all = Self { classes: Vec::new(), training: Vec::new(), held_out: Vec::new() };
        let progress = ProgressBar::new_spinner().with_message("reading pictures");
        for class in entries(folder)?.iter().filter(|path| path.is_dir()) {
            let skip = |path: &Path, why: &str| {
                progress.suspend(|| eprintln!("skipping {}: {why}", path.display()))
            };
            let readable = |path: &PathBuf| {
                progress.tick();
                read(path, side).inspect_err(|error| skip(path, &error.to_string())).ok()
            };
            let pictures: Vec<Vec<u8>> = entries(class)?.iter().filter_map(readable).collect();
            if pictures.len() < 2 {
                skip(class, "a class needs two pictures, to train on and to hold out");
                continue;
            }
            for (at, picture) in pictures.into_iter().enumerate() {
                let part = if at % HELD_OUT == 1 { &mut all.held_out } else { &mut all.training };
                part.push((picture, all.classes.len() as i64));
            }
            all.classes.push(class.file_name().unwrap_or_default().to_string_lossy().into());
        }
        progress.finish_and_clear();
        if all.classes.len() < 2 {
            return Err(Error::user(format!(
                "{}: needs two subfolders of pictures, one for each class",
                folder.display()
            )));
        }
        Ok(all)
    }
}

/// The pictures of these samples as the network takes them, and their classes.
pub fn batch<'a>(
    samples: impl Iterator<Item = &'a (Vec<u8>, i64)>,
    side: u32,
    device: &Device,
) -> (Array, Array) {
    let (pictures, classes): (Vec<&Vec<u8>>, Vec<i64>) =
        samples.map(|(picture, class)| (picture, *class)).unzip();
    let levels: Vec<f32> =
        pictures.into_iter().flatten().map(|&byte| f32::from(byte) / 255.0).collect();
    let [mean, deviation] = COLOURS.map(|colours| Array::new(colours, [3]));
    let pictures = Array::new(levels, [classes.len(), side as usize, side as usize, 3]);
    ((pictures - mean) / deviation, Array::new(&classes, [classes.len()])).to(device)
}
