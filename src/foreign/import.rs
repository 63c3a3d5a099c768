//! Makes arrays of other code's memory.
//!
//! The stretch from the lowest element to the highest becomes a vector, widened downwards to the
//! alignment that back ends need. The array is a view of that vector, which kernels read in place.

use std::ffi::c_void;

use smallvec::smallvec;

use super::Stream;
use crate::array::{Array, evaluate};
use crate::backend::{Device, foreign, memory};
use crate::dtype::{DType, Type};
use crate::error::{Result, ensure, error};
use crate::graph::{Buffer, Meta, Node, Primitive, Strided};
use crate::scalar::function::Function;
use crate::scalar::integer::Bitwise;
use crate::shape::{self, Strides};

/// Where and how other code holds an array's elements.
///
/// ```
/// use dualcast::{foreign::Memory, *};
///
/// let columns = vec![1.0, 4.0, 2.0, 5.0, 3.0, 6.0];
/// let memory = Memory::new(columns.as_ptr().cast(), [2, 3], DType::F64, &Device::cpu());
/// // SAFETY: the vector holds those elements, and nothing can change it once it is the owner.
/// let x = unsafe { memory.strides([1, 2]).import(columns) };
/// assert_eq!(x.to_vec::<f64>()?, [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Memory {
    address: usize,
    meta: Meta,
    strides: Option<Strides>,
    stream: Stream,
}

/// The stretch of memory that holds all the elements.
struct Span {
    address: usize,
    bytes: usize,
    /// Counted from `address`.
    layout: Strided,
}

impl Memory {
    /// Elements in row-major order, of which the first is at `address` in the memory of `device`.
    /// CUDA memory belongs to the card's primary context, as that of the CUDA runtime does.
    pub fn new(
        address: *const c_void,
        shape: impl AsRef<[usize]>,
        dtype: DType,
        device: &Device,
    ) -> Self {
        let meta = Meta { shape: shape.as_ref().into(), ty: Type::strong(dtype), device: device.0 };
        Self { address: address as usize, meta, strides: None, stream: Stream::default() }
    }

    /// Sets the step along each axis, in elements. Steps may be negative or zero, and may overlap.
    pub fn strides(self, strides: impl AsRef<[isize]>) -> Self {
        Self { strides: Some(strides.as_ref().into()), ..self }
    }

    /// Sets the stream whose work so far produces the elements, if that is not the default stream.
    pub fn stream(self, stream: Stream) -> Self {
        Self { stream, ..self }
    }

    /// An array that reads the elements where they are.
    ///
    /// Evaluation is lazy, so the memory may be read for as long as the array, or any array that is
    /// yet to be computed from it, exists. `owner` is dropped after that, or at once if the import
    /// fails. On a GPU the thread that lets go last first waits for dualcast's work there.
    ///
    /// Two kinds of memory are copied all the same: `Bool`s, where any byte but 0 is true, and
    /// elements whose address is no multiple of their size. Memory that is not row-major from a
    /// multiple of 16 bytes is a view, like a [`slice`](Array::slice): elementwise work reads it in
    /// place, but it is packed into a copy if it is itself evaluated, lent or given to an FFT or a
    /// compiled function.
    ///
    /// # Safety
    /// Until `owner` is dropped, the elements are initialised and do not change, and the memory
    /// between them stays allocated.
    #[track_caller]
    pub unsafe fn import(self, owner: impl Send + 'static) -> Array {
        // SAFETY: the caller's promise.
        Array::operation("import", [], |[]| unsafe { self.array(Box::new(owner), false) })
    }

    /// An array with its own copy of the elements. The memory is free to change once this returns.
    ///
    /// # Safety
    /// During the call, as for [`import`](Self::import).
    #[track_caller]
    pub unsafe fn copy(self) -> Array {
        Array::operation("import", [], |[]| {
            // SAFETY: the caller's promise, and all reading is finished below.
            let array = unsafe { self.array(Box::new(()), true)? };
            evaluate::buffer(array.node()?)?;
            memory::synchronize(self.meta.device)?;
            Ok(array)
        })
    }

    /// With `must_not_share`, the result has memory of its own once it is evaluated.
    ///
    /// # Safety
    /// As for `import`.
    unsafe fn array(&self, owner: Box<dyn Send>, must_not_share: bool) -> Result<Array> {
        let (meta, size) = (&self.meta, self.meta.dtype().size());
        let Some(Span { address, bytes, mut layout }) = self.span()? else {
            return Ok(Array::filled(meta, 0.0));
        };
        // SAFETY: the caller's promise, and whoever made the stream vouched for it.
        let mut buffer =
            unsafe { foreign::import(meta.device, (address, bytes), self.stream.0, owner)? };
        let mut skipped = address - buffer.address;

        let (is_bool, is_dense) = (meta.dtype() == DType::Bool, layout == dense(&meta.shape));
        if is_bool || !address.is_multiple_of(size) || must_not_share && is_dense {
            // SAFETY: the span lies that far into the buffer.
            buffer =
                unsafe { crate::backend::memory::copy_part(meta.device, &buffer, skipped, bytes)? };
            skipped = 0;
        }
        if is_bool {
            buffer = zeros_and_ones(buffer, bytes, meta)?;
        }
        if is_dense && skipped == 0 {
            return Ok(Array::of(Node::evaluated(meta.clone(), buffer)));
        }
        layout.offset += skipped / size;
        let vector = Node::evaluated(meta.with_shape(&[(skipped + bytes) / size][..]), buffer);
        Ok(Array::record(Primitive::Strided(layout), [&Array::of(vector)], meta.clone()))
    }

    /// `None` if there are no elements.
    fn span(&self) -> Result<Option<Span>> {
        let (shape, dtype) = (&self.meta.shape, self.meta.dtype());
        shape::check(shape, dtype)?;
        let given = self.strides.clone().unwrap_or_else(|| shape::row_major(shape));
        ensure!(given.len() == shape.len(), Shape, "strides {given:?} do not fit shape {shape:?}");
        if self.meta.count() == 0 {
            return Ok(None);
        }
        ensure!(self.address != 0, Argument, "the address of shape {shape:?} is null");
        let strides = significant(given, shape);
        let locate = || {
            // How many elements lie below the first, and how many above.
            let mut reach = [0usize; 2];
            for (&stride, &n) in strides.iter().zip(shape) {
                let side = &mut reach[usize::from(stride > 0)];
                *side = side.checked_add(stride.unsigned_abs().checked_mul(n - 1)?)?;
            }
            let len = reach[0].checked_add(reach[1])?.checked_add(1)?;
            shape::check(&[len.checked_add(foreign::ALIGNMENT)?], dtype).ok()?;
            let (address, bytes) =
                (self.address.checked_sub(reach[0] * dtype.size())?, len * dtype.size());
            address.checked_add(bytes)?;
            let layout = Strided { offset: reach[0], strides: strides.clone() };
            Some(Span { address, bytes, layout })
        };
        locate().map(Some).ok_or_else(|| {
            error!(Limit, "shape {shape:?} with strides {strides:?} reaches beyond any address")
        })
    }
}

/// An axis of length 1 may come with any stride, and gets 0.
fn significant(strides: Strides, shape: &[usize]) -> Strides {
    strides.into_iter().zip(shape).map(|(stride, &n)| if n == 1 { 0 } else { stride }).collect()
}

fn dense(shape: &[usize]) -> Strided {
    Strided { offset: 0, strides: significant(shape::row_major(shape), shape) }
}

/// Turns each byte that is not 0 into 1, which is all that kernels and Rust's `bool` can take.
///
/// No kernel may see them as `Bool`s before that, so eight at a time fold their bits into the lowest.
fn zeros_and_ones(buffer: Buffer, bytes: usize, like: &Meta) -> Result<Buffer> {
    let ty = Type::strong(DType::I64);
    let meta = Meta { shape: smallvec![bytes.div_ceil(size_of::<i64>())], ty, device: like.device };
    let bitwise = |function, words: &Array, other: &Array| -> Result<Array> {
        let (program, ..) = Function::Bitwise(function).program(&[ty, ty])?;
        Ok(Array::record(Primitive::Broadcast(program), [words, other], meta.clone()))
    };
    let mut words = Array::of(Node::evaluated(meta.clone(), buffer));
    for shift in [4i64, 2, 1] {
        let shifted = bitwise(Bitwise::ShiftRight, &words, &shift.into())?;
        words = bitwise(Bitwise::Or, &words, &shifted)?;
    }
    words = bitwise(Bitwise::And, &words, &0x0101_0101_0101_0101i64.into())?;
    evaluate::buffer(words.node()?).cloned()
}
