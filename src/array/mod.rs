//! The array handle: making, reading and printing it, and deciding when its work runs.

pub(crate) mod captures;
pub(crate) mod collectives;
pub(crate) mod evaluate;
mod keep;
mod print;
mod read;
pub(crate) mod unasked;

use smallvec::{SmallVec, smallvec};

use crate::backend::{Device, memory};
use crate::device_id::DeviceId;
use crate::dtype::{DType, Element, Type};
use crate::error::{Error, Result, Site, ensure};
use crate::graph::{Meta, Node, Nodes, Primitive, notes};
use crate::scalar::constant::{Constant, from_numbers};
use crate::shape;

/// An immutable array on some device. Cloning it is cheap, and any thread may use it.
///
/// Its shape, element type and device are run-time values. Elements are in row-major order,
/// operands broadcast as in NumPy, and negative axes count from the end.
///
/// Operations are lazy: work runs when a value is read or a transform returns. They neither panic
/// nor return `Result`. One that fails yields an array that carries the [`Error`], as does all that
/// is built on it, and the first read or transform returns that error.
///
/// ```
/// use dualcast::*;
///
/// let x = Array::new([1.0, 2.0, 3.0, 4.0], [2, 2]);
/// let y = (&x * &x + 1.0).sum_axes(-1);
/// assert_eq!(y.to_vec::<f64>()?, [7.0, 27.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
#[must_use = "an operation returns a new array, and leaves its operands as they are"]
pub struct Array(Result<Node>);

impl Array {
    /// A CPU array with a copy of `elements`, which are in row-major order.
    #[track_caller]
    pub fn new<T: Element>(elements: impl AsRef<[T]>, shape: impl AsRef<[usize]>) -> Self {
        let (elements, shape) = (elements.as_ref(), shape.as_ref());
        Self::operation("Array::new", [], |[]| {
            shape::check(shape, T::DTYPE)?;
            let (given, needed) = (elements.len(), shape::count(shape));
            ensure!(
                given == needed,
                Shape,
                "shape {shape:?} has {needed} elements, but {given} were given"
            );
            Ok(Self::uploaded(bytemuck::cast_slice(elements), shape, Type::strong(T::DTYPE)))
        })
    }

    /// A 0-d CPU array. Like a Rust number it joins operands on any device, and it is *weak*: it
    /// takes their precision, so that it never turns `F32` into `F64`.
    #[track_caller]
    pub fn scalar(number: impl Into<Self>) -> Self {
        let number = number.into();
        Self::operation("Array::scalar", [&number], |[Meta { shape, .. }]| {
            ensure!(shape.is_empty(), Shape, "takes one number, but got shape {shape:?}");
            Ok(number.clone())
        })
    }

    /// The length of each axis.
    pub fn shape(&self) -> Result<&[usize]> {
        Ok(&self.meta()?.shape)
    }

    /// The number of elements.
    pub fn size(&self) -> Result<usize> {
        Ok(self.meta()?.count())
    }

    /// The type of the elements.
    pub fn dtype(&self) -> Result<DType> {
        Ok(self.meta()?.dtype())
    }

    /// Where the elements are.
    pub fn device(&self) -> Result<Device> {
        Ok(Device(self.meta()?.device))
    }

    pub(crate) fn from_constant(number: Constant) -> Self {
        Self::uploaded(number.bytes(), &[], number.ty())
    }

    fn uploaded(bytes: &[u8], shape: &[usize], ty: Type) -> Self {
        let meta = Meta { shape: shape.into(), ty, device: DeviceId::Cpu };
        Self(memory::upload(DeviceId::Cpu, bytes).map(|buffer| Node::evaluated(meta, buffer)))
    }

    pub(crate) fn of(node: Node) -> Self {
        Self(Ok(node))
    }

    pub(crate) fn node(&self) -> Result<&Node> {
        self.0.as_ref().map_err(Error::clone)
    }

    pub(crate) fn meta(&self) -> Result<&Meta> {
        Ok(self.node()?.meta())
    }

    /// The frame of a public operation. An operand's error passes through as it is. Any error of
    /// `body`, even from an operation within it, gets this name and the caller's line.
    #[track_caller]
    pub(crate) fn operation<const N: usize>(
        name: &'static str,
        operands: [&Self; N],
        body: impl FnOnce([&Meta; N]) -> Result<Self>,
    ) -> Self {
        Self::operation_on(name, operands, |metas| body(std::array::from_fn(|index| metas[index])))
    }

    /// [`Self::operation`] for any number of operands.
    #[track_caller]
    pub(crate) fn operation_on<'a>(
        name: &'static str,
        operands: impl IntoIterator<Item = &'a Self>,
        body: impl FnOnce(&[&'a Meta]) -> Result<Self>,
    ) -> Self {
        let site = Site::here(name);
        let _scope = notes::enter(site);
        match Self::metas_of(&mut operands.into_iter()) {
            Ok(metas) => Self::blamed_on(site, body(&metas)),
            Err(error) => Self(Err(error)),
        }
    }

    fn metas_of<'a>(arrays: &mut dyn Iterator<Item = &'a Self>) -> Result<SmallVec<[&'a Meta; 4]>> {
        arrays.map(Self::meta).collect()
    }

    fn blamed_on(site: Site, outcome: Result<Self>) -> Self {
        Self(Self::from(outcome).0.map_err(|error| error.moved_to(site)))
    }

    /// [`Self::operation`] for several results, which all carry any error. It has an operand.
    #[track_caller]
    pub(crate) fn operations<const N: usize, const M: usize>(
        name: &'static str,
        operands: [&Self; N],
        body: impl FnOnce([&Meta; N]) -> Result<[Self; M]>,
    ) -> [Self; M] {
        let mut results = None;
        let outcome = Self::operation(name, operands, |metas| {
            let all = body(metas)?;
            all.iter().try_for_each(|result| result.node().map(drop))?;
            results = Some(all);
            Ok(operands[0].clone())
        });
        results.unwrap_or_else(|| std::array::from_fn(|_| outcome.clone()))
    }

    /// An array made from this one's shape, type and device, or else this one's error.
    pub(crate) fn then(&self, make: impl FnOnce(&Meta) -> Self) -> Self {
        self.meta().map(make).into()
    }

    /// Whether both are handles to one array.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        matches!((&self.0, &other.0), (Ok(a), Ok(b)) if a.key() == b.key())
    }

    /// A stand-in with this array's shape, type and device, which keeps none of its memory alive.
    pub(crate) fn unneeded(&self) -> Self {
        self.then(|meta| Self::of(Node::placeholder(meta.clone(), None)))
    }

    /// Applies a primitive whose operands have been checked.
    pub(crate) fn record<'a>(
        primitive: Primitive,
        operands: impl IntoIterator<Item = &'a Self>,
        result: Meta,
    ) -> Self {
        Self(
            Self::record_nodes(primitive, operands, smallvec![result])
                .map(|mut nodes| nodes.remove(0)),
        )
    }

    pub(crate) fn record_many<'a>(
        primitive: Primitive,
        operands: impl IntoIterator<Item = &'a Self>,
        results: impl IntoIterator<Item = Meta>,
    ) -> Result<Vec<Self>> {
        let nodes = Self::record_nodes(primitive, operands, results.into_iter().collect())?;
        Ok(nodes.into_iter().map(Self::of).collect())
    }

    fn record_nodes<'a>(
        primitive: Primitive,
        operands: impl IntoIterator<Item = &'a Self>,
        results: SmallVec<[Meta; 1]>,
    ) -> Result<Nodes> {
        let operands: Nodes =
            operands.into_iter().map(|operand| operand.0.clone()).collect::<Result<_>>()?;
        results.iter().try_for_each(|meta| shape::check(&meta.shape, meta.dtype()))?;
        if primitive.communicates() {
            return collectives::record(primitive, operands, results);
        }
        if results.is_empty() {
            return Ok(Nodes::new());
        }
        let burden = unasked::burden(&operands);
        let nodes = Node::apply(primitive, operands, results);
        unasked::keep_within_budget(&nodes, burden);
        Ok(nodes)
    }
}

from_numbers!(Array);

impl From<&Array> for Array {
    fn from(array: &Array) -> Self {
        array.clone()
    }
}

/// An error becomes an array that carries it.
impl From<Result<Array>> for Array {
    fn from(result: Result<Array>) -> Self {
        Self(result.and_then(|array| array.0))
    }
}
