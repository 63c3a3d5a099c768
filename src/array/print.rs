//! Arrays in words.

use std::fmt;

use super::Array;

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.meta() {
            Ok(meta) => write!(f, "Array({:?}, {}, {})", meta.shape, meta.dtype(), meta.device),
            Err(error) => write!(f, "Array(failed in {error})"),
        }
    }
}
