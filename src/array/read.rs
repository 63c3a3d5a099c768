//! Copies elements to the host.

use super::{Array, evaluate};
use crate::backend::memory;
use crate::dtype::{Element, Type};
use crate::error::{Result, Site, ensure};
use crate::graph::{Node, Primitive, notes};
use crate::scalar::function::Function;

impl Array {
    /// The elements in row-major order. This runs the work behind them, and waits for it.
    ///
    /// `T` is the array's own type, or a floating-point type that holds it without loss.
    #[track_caller]
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let site = Site::here("to_vec");
        self.note_read(site);
        self.read().map_err(|error| error.at(site))
    }

    /// The one element of an array of size 1, as [`to_vec`](Self::to_vec) reads it.
    #[track_caller]
    pub fn item<T: Element>(&self) -> Result<T> {
        let site = Site::here("item");
        let only = || {
            let shape = self.shape()?;
            ensure!(
                self.size()? == 1,
                Shape,
                "needs exactly one element, but the shape is {shape:?}: use to_vec"
            );
            Ok(self.read()?[0])
        };
        self.note_read(site);
        only().map_err(|error| error.at(site))
    }

    fn note_read(&self, site: Site) {
        if self.node().is_ok_and(Node::is_differentiated) {
            notes::read(site);
        }
    }

    pub(super) fn read<T: Element>(&self) -> Result<Vec<T>> {
        let (node, wanted) = (self.node()?, Type::strong(T::DTYPE));
        let (meta, own) = (node.meta(), node.meta().dtype());
        let is_widening = own.is_float() && meta.ty.promote(wanted) == wanted;
        ensure!(
            own == T::DTYPE || is_widening,
            Type,
            "cannot read {own} elements as {}: cast first",
            T::DTYPE
        );
        evaluate::buffer(node)?;
        if own == T::DTYPE {
            return memory::download(node);
        }
        let (program, ..) = Function::Cast(wanted).program(&[meta.ty])?;
        Self::record(Primitive::Broadcast(program), [self], meta.with_type(wanted)).read()
    }
}
