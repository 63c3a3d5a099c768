//! The example from its arguments to its file, on random weights and plain pictures.

use std::fs;
use std::path::Path;

use super::*;

fn options(folder: &Path) -> Result<Options> {
    let [weights, out, pictures] =
        ["in.safetensors", "out.safetensors", "pictures"].map(|name| folder.join(name));
    io::save(&weights, &Trunk::new(&Key::new(1), DType::F32, &Device::cpu()))?;
    let device = std::env::var("DUALCAST_TEST_DEVICE").unwrap_or_else(|_| "cpu".into()).parse()?;
    Ok(Options {
        weights,
        folder: pictures,
        out,
        epochs: 6,
        batch: 8,
        rate: 1e-3,
        size: 33,
        device: Some(device),
    })
}

#[test]
fn it_learns_two_colours_past_a_broken_picture_and_saves() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let options = options(folder.path())?;
    for (class, colour) in [("blue", [20, 40, 200]), ("red", [200, 40, 20])] {
        let own = options.folder.join(class);
        fs::create_dir_all(&own)?;
        fs::write(own.join("broken.png"), "not a picture")?;
        for at in 0..5 {
            let pixel =
                |x, y| image::Rgb(colour.map(|level: u32| (level + (x * at + y) % 40) as u8));
            image::RgbImage::from_fn(50, 40, pixel).save(own.join(format!("{at}.png"))).unwrap();
        }
    }
    assert_eq!(run(&options)?, 1.0);
    let (before, after) = (io::load_all(&options.weights)?, io::load_all(&options.out)?);
    assert_eq!(
        (after["fc.weight"].shape()?, after["classes.red"].item::<i64>()?),
        (&[2, 512][..], 1)
    );
    for name in ["conv1.weight", "layer4.0.downsample.1.running_mean"] {
        assert!(before[name].ne(&after[name]).any().item::<bool>()?, "{name} did not move");
    }
    Ok(())
}

#[test]
fn a_folder_without_classes_or_a_wrong_output_is_refused() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let options = options(folder.path())?;
    fs::create_dir_all(options.folder.join("empty"))?;
    assert!(run(&options).unwrap_err().to_string().contains("needs two subfolders"));
    let same = Options { out: options.weights.clone(), ..options };
    assert!(run(&same).unwrap_err().to_string().contains("would replace"));
    Ok(())
}
