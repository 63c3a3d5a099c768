//! What a matrix product reads and writes.

use super::{Access, Verdict, require};
use crate::device_id::DeviceId;
use crate::plan::{Matmul, Matrices};

pub(super) fn accesses(product: &Matmul, device: DeviceId) -> Verdict<Vec<Access>> {
    let &Matmul { dtype, batch, members, m, n, k, left, right, output, accumulate, .. } = product;
    require!(![batch, m, n, k].contains(&0), "a product is empty");
    require!(batch.is_multiple_of(members), "a product's groups differ in size");
    require!(![left.slot, right.slot].contains(&output.slot), "a product overwrites a factor");
    let has_rows = |of: Matrices, columns| of.column_stride == 1 && of.row_stride >= columns;
    let suits_blas = |of: Matrices, rows: usize, columns: usize| {
        has_rows(of, columns) || of.row_stride == 1 && of.column_stride >= rows
    };
    require!(suits_blas(left, m, k) && suits_blas(right, k, n), "a factor's lines overlap");

    let [across, within] = output.batch_strides;
    let mut axes = [(across, batch / members), (within, members), (output.row_stride, m)];
    axes.sort_unstable();
    let tile = |size, (stride, len)| (len == 1 || stride == size).then_some(size * len);
    let is_dense = output.offset == 0 && axes.into_iter().try_fold(n, tile).is_some();
    require!(is_dense && has_rows(output, n), "a product's results overlap, or leave gaps");

    let factor = |of: Matrices, rows: usize, columns: usize| {
        let corner = (rows - 1) * of.row_stride + (columns - 1) * of.column_stride;
        Access::read(of.slot, device, (of.start(batch - 1, members) + corner + 1) * dtype.size())
    };
    let result = Access::write(output.slot, device, batch * m * n * dtype.size());
    Ok(vec![factor(left, m, k), factor(right, k, n), Access { reads: accumulate, ..result }])
}
