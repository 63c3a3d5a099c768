//! Names a file that is of another format than the one asked for, and the way to read it.

use crate::Result;
use crate::error::error;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Safetensors,
    Npy,
    Npz,
}

/// Refuses `bytes` if they start as a file of some other known kind does.
pub(super) fn expect(bytes: &[u8], wanted: Format) -> Result<()> {
    /// The pickled number that opens the files of PyTorch before 1.6.
    const OLD_TORCH: &[u8] = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46";

    let is_zip = bytes.starts_with(b"PK\x03\x04");
    let is_pickled = || first_name(bytes).is_some_and(|name| name.ends_with(b"/data.pkl"));
    let remedy = match wanted {
        _ if bytes.starts_with(OLD_TORCH) || is_zip && is_pickled() => {
            "a PyTorch pickle (.pt, .pth or .bin). In Python, get its state dict d from \
             torch.load(PATH, weights_only=True), and call safetensors.torch.save_file(\
             {k: v.contiguous().clone() for k, v in d.items()}, \"model.safetensors\")"
        }
        Format::Safetensors | Format::Npy if is_zip => "an archive such as .npz: use io::load_npz",
        Format::Safetensors | Format::Npz if bytes.starts_with(b"\x93NUMPY") => {
            "a .npy file: use io::load_npy"
        }
        _ => return Ok(()),
    };
    Err(error!(Format, "this is {remedy}"))
}

/// The name in the header of the zip member that `bytes` start with.
pub(super) fn first_name(bytes: &[u8]) -> Option<&[u8]> {
    let len = u16::from_le_bytes(*bytes.get(26..)?.first_chunk()?);
    bytes.get(30..30 + usize::from(len))
}
