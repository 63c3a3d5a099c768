//! Copies to and from the arrays of the `ndarray` crate.

use ndarray::{ArrayBase, ArrayD, Data, Dimension};

use crate::error::{during, error};
use crate::{Array, Element, Error, Result};

/// A CPU array with a copy of the elements, whatever their strides.
///
/// ```
/// use dualcast::*;
///
/// let matrix = ndarray::array![[1.0, 2.0], [3.0, 4.0]];
/// let slope = grad(|x| x.abs2().sum(), &Array::from(matrix.t()))?;
/// assert_eq!(ndarray::Array2::<f64>::try_from(&slope)?, 2.0 * &matrix.t());
/// # Ok::<(), Error>(())
/// ```
impl<S: Data<Elem: Element>, D: Dimension> From<&ArrayBase<S, D>> for Array {
    #[track_caller]
    fn from(array: &ArrayBase<S, D>) -> Self {
        let ordered = array.as_standard_layout();
        Self::new(ordered.as_slice().expect("the standard layout is a slice"), array.shape())
    }
}

impl<S: Data<Elem: Element>, D: Dimension> From<ArrayBase<S, D>> for Array {
    #[track_caller]
    fn from(array: ArrayBase<S, D>) -> Self {
        Self::from(&array)
    }
}

/// Reads the elements as [`Array::to_vec`] does. A fixed number of axes must be the array's own.
impl<T: Element, D: Dimension> TryFrom<&Array> for ndarray::Array<T, D> {
    type Error = Error;

    #[track_caller]
    fn try_from(array: &Array) -> Result<Self> {
        let (shape, elements) = (array.shape()?, array.to_vec()?);
        let copy = ArrayD::from_shape_vec(shape, elements).expect("the elements fill the shape");
        during("try_from", || {
            copy.into_dimensionality().map_err(|_| {
                let rank = D::NDIM.unwrap_or_default();
                error!(Shape, "shape {shape:?} does not have {rank} axes")
            })
        })
    }
}
