//! The example from its arguments to its PNG, on small pictures.

use std::fs;
use std::io::Cursor;

use image::codecs::png::PngEncoder;
use image::{DynamicImage, GrayImage, ImageBuffer, ImageEncoder, ImageFormat, Luma, LumaA};

use super::*;

/// Runs the example on a file of `bytes`, and returns its relative error and its picture.
fn recover(bytes: &[u8]) -> Result<(f64, GrayImage)> {
    let folder = tempfile::tempdir()?;
    let (image, out) = (folder.path().join("in.png"), folder.path().join("out.png"));
    fs::write(&image, bytes)?;
    let device = std::env::var("DUALCAST_TEST_DEVICE").unwrap_or_else(|_| "cpu".into()).parse()?;
    let options =
        Options { image: Some(image), out, device: Some(device), steps: 200, stages: false };
    Ok((run(&options)?, image::open(&options.out).unwrap().into_luma8()))
}

fn encoded(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn pattern(width: u32, height: u32) -> GrayImage {
    GrayImage::from_fn(width, height, |x, y| Luma([(40 + 37 * x + 11 * y * y) as u8]))
}

#[test]
fn pictures_of_any_size_and_brightness_come_back_exactly() {
    let dim = GrayImage::from_pixel(1, 1, Luma([20]));
    for picture in [pattern(13, 7), pattern(8, 10), pattern(1, 9), dim, GrayImage::new(5, 4)] {
        let (error, recovered) = recover(&encoded(picture.clone(), ImageFormat::Png)).unwrap();
        assert_eq!(recovered, picture);
        assert!(error < 1e-4, "{error}");
    }
}

#[test]
fn sixteen_bits_are_scaled_and_what_is_transparent_is_white() {
    let pixel = |x, _| LumaA([100 * 257_u16, if x == 0 { 0 } else { u16::MAX }]);
    let (_, recovered) =
        recover(&encoded(ImageBuffer::from_fn(3, 16, pixel), ImageFormat::Png)).unwrap();
    assert_eq!(recovered.into_raw(), [255, 100, 100].repeat(16));
}

#[test]
fn a_colour_jpeg_is_read_as_grey_whatever_its_name() {
    let green = image::RgbImage::from_pixel(8, 8, [0, 255, 0].into());
    let (_, recovered) = recover(&encoded(green, ImageFormat::Jpeg)).unwrap();
    // Green has 0.7152 of white's luminance, and JPEG rounds.
    assert!(recovered.iter().all(|level| level.abs_diff(182) <= 2), "{recovered:?}");
}

#[test]
fn a_picture_is_turned_as_its_exif_says() {
    let (picture, mut bytes) = (pattern(6, 4), Vec::new());
    let mut encoder = PngEncoder::new(&mut bytes);
    // One entry: orientation 6, a quarter turn clockwise.
    let exif = b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0";
    encoder.set_exif_metadata(exif.into()).unwrap();
    picture.write_with_encoder(encoder).unwrap();
    assert_eq!(recover(&bytes).unwrap().1, image::imageops::rotate90(&picture));
}

#[test]
fn an_unreadable_picture_is_an_error_that_names_it() {
    let whole = encoded(pattern(13, 7), ImageFormat::Png);
    for bytes in [&b""[..], b"not a picture", b"GIF89a", &whole[..whole.len() / 2]] {
        let error = recover(bytes).unwrap_err().to_string();
        assert!(
            error.starts_with("cannot read the picture ") && error.contains("in.png: "),
            "{error}"
        );
    }
    let error = run(&Options::parse_from(["", "absent.jpg"])).unwrap_err().to_string();
    assert!(error.starts_with("cannot read the picture absent.jpg: "), "{error}");
}

#[test]
fn the_input_is_never_overwritten() {
    let (file, bytes) =
        (tempfile::NamedTempFile::new().unwrap(), encoded(pattern(3, 3), ImageFormat::Jpeg));
    fs::write(&file, &bytes).unwrap();
    let path = file.path().to_str().unwrap();
    let error = run(&Options::parse_from(["", path, "--out", path])).unwrap_err();
    assert!(error.message().contains("it is the input"), "{error}");
    assert_eq!(fs::read(&file).unwrap(), bytes);
}
