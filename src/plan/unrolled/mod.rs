//! Rewrites a routine on tiny matrices as slices, one broadcast and overlays. Those fuse with the
//! work around them, and a loop that has only such routines can be one serial kernel.

mod formulas;

use std::sync::Arc;

use smallvec::smallvec;

use self::formulas::Matrix;
pub(super) use self::formulas::Number;
use super::graph_builder::GraphBuilder;
use crate::dtype::DType;
use crate::graph::{Graph, Meta, Overlay, Primitive, Region, Routine};
use crate::scalar::builder::Builder;
use crate::shape::Shape;

/// The routine as a graph of other primitives, from its operands to `results`.
pub(super) fn unrolled(routine: Routine, operands: Vec<Meta>, results: &[Meta]) -> Graph {
    let (builder, rank) = (Builder::default(), operands[0].shape.len());
    // All of a solve's right-hand sides are positions of the broadcast.
    let is_solve = matches!(routine, Routine::Solve(_));
    let columns = |at: usize, meta: &Meta| if is_solve && at == 0 { 1 } else { meta.member().1[0] };
    let cell = |meta: &Meta, columns: usize| -> Shape {
        [&meta.shape[..rank - 2], &[meta.shape[rank - 2] / columns, 1]].concat().into()
    };

    let (mut elements, mut dtypes) = (Vec::new(), Vec::<DType>::new());
    let mut matrix = |(at, meta): (usize, &Meta)| -> Matrix<'_> {
        let mut element = |column: usize, row: usize| {
            let mut region = Region::whole(&cell(meta, columns(at, meta)));
            (region.start[rank - 2], region.start[rank - 1]) = (column, row);
            elements.push((at, region));
            dtypes.push(meta.dtype());
            Number::input(&builder, dtypes.len() - 1, meta.dtype())
        };
        let column = |column| (0..meta.shape[rank - 1]).map(|row| element(column, row)).collect();
        (0..columns(at, meta)).map(column).collect()
    };
    let matrices = formulas::apply(routine, operands.iter().enumerate().map(&mut matrix).collect());
    let outputs = matrices.iter().flatten().flatten().map(|number| number.output()).collect();
    let (program, kept) = builder.finish(&dtypes, outputs);

    let mut graph = GraphBuilder::new(operands.clone());
    let slice = |&input: &usize| {
        let (operand, region) = elements[input].clone();
        let result = operands[operand].with_shape(region.shape.clone());
        graph.add(Primitive::Slice(region), &[operand], vec![result])
    };
    let inputs: Vec<usize> = kept.iter().map(slice).collect();
    let domain = cell(&results[0], columns(0, &results[0]));
    let cells = results.iter().zip(&matrices).flat_map(|(meta, matrix)| {
        std::iter::repeat_n(meta.with_shape(domain.clone()), matrix.len() * matrix[0].len())
    });
    let mut values = graph.add(Primitive::Broadcast(Arc::new(program)), &inputs, cells.collect())..;
    let mut wholes = Vec::new();
    for (meta, matrix) in results.iter().zip(&matrices) {
        let mut column = meta.with_shape(domain.clone());
        column.shape[rank - 1] = matrix[0].len();
        let join_cells = |own: &Vec<_>| {
            let cells: Vec<usize> = values.by_ref().take(own.len()).collect();
            join(&mut graph, &cells, rank - 1, &column)
        };
        let columns: Vec<usize> = matrix.iter().map(join_cells).collect();
        wholes.push(join(&mut graph, &columns, rank - 2, meta));
    }
    graph.finish(wholes)
}

/// Appends `pieces` side by side along `axis`.
fn join(graph: &mut GraphBuilder, pieces: &[usize], axis: usize, whole: &Meta) -> usize {
    if let [only] = pieces {
        return *only;
    }
    let builder = Builder::default();
    let zero = Number::constant(&builder, 0.0, whole.dtype()).output();
    let fill = Primitive::Broadcast(Arc::new(builder.finish(&[], vec![zero]).0));
    let mut operands: Shape = smallvec![graph.add(fill, &[], vec![whole.clone()])];
    operands.extend_from_slice(pieces);
    let regions = (0..pieces.len()).map(|at| Region::along(&whole.shape, axis, at..at + 1));
    graph.add(Primitive::Overlay(Overlay(regions.collect())), &operands, vec![whole.clone()])
}
