//! `bsrilu02`, two `bsrsv2` and `bsrmv`. For 1 × 1 blocks, the faster `SpSV` and `SpMV` apply and multiply.

use std::{ffi::c_void, mem::MaybeUninit};

use anyhow::{Result, ensure};
use cudarc::cusparse::sys::{
    cudaDataType::CUDA_R_64F, cusparseDiagType_t::*, cusparseDirection_t::CUSPARSE_DIRECTION_ROW as BY_ROWS,
    cusparseFillMode_t::*, cusparseIndexBase_t::CUSPARSE_INDEX_BASE_ZERO,
    cusparseIndexType_t::CUSPARSE_INDEX_32I, cusparseOperation_t::CUSPARSE_OPERATION_NON_TRANSPOSE as PLAIN,
    cusparseSolvePolicy_t::CUSPARSE_SOLVE_POLICY_USE_LEVEL as LEVELS,
    cusparseSpMVAlg_t::CUSPARSE_SPMV_ALG_DEFAULT, cusparseSpMatAttribute_t::*,
    cusparseSpSVAlg_t::CUSPARSE_SPSV_ALG_DEFAULT, *,
};
use spargo::{Device, Vector};

use super::{open, raw, scratch};
use crate::{
    cases::Case,
    ilu::{Peer, probe},
    record::{kernel_ms, median, wall_ms},
};

const TRIANGLES: [(cusparseFillMode_t, cusparseDiagType_t); 2] = [
    (CUSPARSE_FILL_MODE_LOWER, CUSPARSE_DIAG_TYPE_UNIT),
    (CUSPARSE_FILL_MODE_UPPER, CUSPARSE_DIAG_TYPE_NON_UNIT),
];

/// A case on the GPU.
struct Operands<'a> {
    device: &'a Device,
    handle: cusparseHandle_t,
    /// The rows of blocks, the blocks, and their side.
    sizes: [i32; 3],
    offsets: Vector<'static, i32>,
    columns: Vector<'static, i32>,
    values: Vector<'static, f64>,
    factors: Vector<'static, f64>,
    /// The input, the result of the lower solve, and the output.
    vectors: [Vector<'static, f64>; 3],
}

pub fn measure(case: &Case, device: &Device) -> Result<Peer> {
    let (_context, handle) = open(device)?;
    let ([offsets, columns], x) = (case.indices(), Vector::from(probe(case)));
    let mut operands = Operands {
        device,
        handle,
        sizes: [offsets.len() - 1, columns.len(), case.a.block_size()].map(|size| size as i32),
        offsets: Vector::from(offsets).to(device)?,
        columns: Vector::from(columns).to(device)?,
        values: case.a.values().to(device)?,
        factors: case.a.values().to(device)?,
        vectors: [x.to(device)?, x.to(device)?, x.to(device)?],
    };
    let mut peer = operands.by_blocks()?;
    if case.a.block_size() == 1 {
        operands.by_scalars(&mut peer)?;
    }
    Ok(peer)
}

impl Operands<'_> {
    fn by_blocks(&mut self) -> Result<Peer> {
        let Self { device, handle, sizes: [n, blocks, b], .. } = *self;
        let (offsets, columns, lu) = (raw(&self.offsets), raw(&self.columns), raw::<_, f64>(&self.factors));
        let (general, info, mut bytes) =
            (create!(cusparseCreateMatDescr()), create!(cusparseCreateBsrilu02Info()), 0);
        call!(cusparseDbsrilu02_bufferSize(
            handle, BY_ROWS, n, blocks, general, lu, offsets, columns, b, info, &mut bytes
        ));
        let (buffer, mut solves) = (scratch(bytes as usize, device)?, Vec::new());
        for ((fill, diagonal), ends) in TRIANGLES.into_iter().zip(self.vectors.windows(2)) {
            let (shape, info) = (create!(cusparseCreateMatDescr()), create!(cusparseCreateBsrsv2Info()));
            call!(cusparseSetMatFillMode(shape, fill));
            call!(cusparseSetMatDiagType(shape, diagonal));
            call!(cusparseDbsrsv2_bufferSize(
                handle, BY_ROWS, PLAIN, n, blocks, shape, lu, offsets, columns, b, info, &mut bytes
            ));
            solves.push((
                shape,
                info,
                scratch(bytes as usize, device)?,
                raw::<_, f64>(&ends[0]),
                raw(&ends[1]),
            ));
        }

        let analyze = || {
            call!(cusparseDbsrilu02_analysis(
                handle,
                BY_ROWS,
                n,
                blocks,
                general,
                lu,
                offsets,
                columns,
                b,
                info,
                LEVELS,
                raw(&buffer)
            ));
            for &(shape, info, ref buffer, ..) in &solves {
                call!(cusparseDbsrsv2_analysis(
                    handle,
                    BY_ROWS,
                    PLAIN,
                    n,
                    blocks,
                    shape,
                    lu,
                    offsets,
                    columns,
                    b,
                    info,
                    LEVELS,
                    raw(buffer)
                ));
            }
            Ok(())
        };
        let analyze = wall_ms(device, analyze)?.min(wall_ms(device, analyze)?);
        // cuSPARSE factors in place. Restoring the values is not held against it.
        let factor = median(|| {
            self.factors.copy_from(&self.values)?;
            wall_ms(device, || {
                call!(cusparseDbsrilu02(
                    handle,
                    BY_ROWS,
                    n,
                    blocks,
                    general,
                    lu,
                    offsets,
                    columns,
                    b,
                    info,
                    LEVELS,
                    raw(&buffer)
                ));
                Ok(())
            })
        })?;
        let apply = kernel_ms(device, || {
            for &(shape, info, ref buffer, from, to) in &solves {
                call!(cusparseDbsrsv2_solve(
                    handle,
                    BY_ROWS,
                    PLAIN,
                    n,
                    blocks,
                    &1.0,
                    shape,
                    lu,
                    offsets,
                    columns,
                    b,
                    info,
                    from,
                    to,
                    LEVELS,
                    raw(buffer)
                ));
            }
            Ok(())
        })?;
        let applied = self.vectors[2].to_vec()?;
        let mut peer = Peer {
            name: "cuSPARSE".into(),
            analyze: Some(analyze),
            factor: Some(factor),
            apply: Some(apply),
            applied,
            ..Peer::default()
        };
        if b > 1 {
            let (a, x, y) = (raw(&self.values), raw(&self.vectors[0]), raw(&self.vectors[2]));
            peer.product = Some(kernel_ms(device, || {
                call!(cusparseDbsrmv(
                    handle, BY_ROWS, PLAIN, n, n, blocks, &1.0, general, a, offsets, columns, b, x, &0.0, y
                ));
                Ok(())
            })?);
            peer.multiplied = self.vectors[2].to_vec()?;
        }
        Ok(peer)
    }

    fn by_scalars(&self, peer: &mut Peer) -> Result<()> {
        let (device, handle, [n, nnz, _]) = (self.device, self.handle, self.sizes.map(i64::from));
        let csr = |values| {
            let (offsets, columns, index) = (raw(&self.offsets), raw(&self.columns), CUSPARSE_INDEX_32I);
            Ok(create!(cusparseCreateCsr(
                n,
                n,
                nnz,
                offsets,
                columns,
                raw(values),
                index,
                index,
                CUSPARSE_INDEX_BASE_ZERO,
                CUDA_R_64F
            )))
        };
        let dense = |vector| Ok(create!(cusparseCreateDnVec(n, raw(vector), CUDA_R_64F)));
        let vectors = self.vectors.iter().map(dense).collect::<Result<Vec<_>>>()?;
        let [one, zero] = [&1f64, &0f64].map(|number| std::ptr::from_ref(number).cast::<c_void>());

        let (mut solves, mut bytes) = (Vec::new(), 0);
        for ((mut fill, mut diagonal), ends) in TRIANGLES.into_iter().zip(vectors.windows(2)) {
            let (matrix, plan, from, to) =
                (csr(&self.factors)?, create!(cusparseSpSV_createDescr()), ends[0], ends[1]);
            call!(cusparseSpMatSetAttribute(matrix, CUSPARSE_SPMAT_FILL_MODE, (&raw mut fill).cast(), 4));
            call!(cusparseSpMatSetAttribute(matrix, CUSPARSE_SPMAT_DIAG_TYPE, (&raw mut diagonal).cast(), 4));
            call!(cusparseSpSV_bufferSize(
                handle,
                PLAIN,
                one,
                matrix,
                from,
                to,
                CUDA_R_64F,
                CUSPARSE_SPSV_ALG_DEFAULT,
                plan,
                &mut bytes
            ));
            let buffer = scratch(bytes, device)?;
            call!(cusparseSpSV_analysis(
                handle,
                PLAIN,
                one,
                matrix,
                from,
                to,
                CUDA_R_64F,
                CUSPARSE_SPSV_ALG_DEFAULT,
                plan,
                raw(&buffer)
            ));
            solves.push((matrix, plan, from, to, buffer));
        }
        let apply = kernel_ms(device, || {
            for &(matrix, plan, from, to, _) in &solves {
                call!(cusparseSpSV_solve(
                    handle,
                    PLAIN,
                    one,
                    matrix,
                    from,
                    to,
                    CUDA_R_64F,
                    CUSPARSE_SPSV_ALG_DEFAULT,
                    plan
                ));
            }
            Ok(())
        })?;
        if peer.apply > Some(apply) {
            (peer.apply, peer.applied) = (Some(apply), self.vectors[2].to_vec()?);
        }

        let (a, x, y) = (csr(&self.values)?, vectors[0], vectors[2]);
        call!(cusparseSpMV_bufferSize(
            handle,
            PLAIN,
            one,
            a,
            x,
            zero,
            y,
            CUDA_R_64F,
            CUSPARSE_SPMV_ALG_DEFAULT,
            &mut bytes
        ));
        let buffer = scratch(bytes, device)?;
        call!(cusparseSpMV_preprocess(
            handle,
            PLAIN,
            one,
            a,
            x,
            zero,
            y,
            CUDA_R_64F,
            CUSPARSE_SPMV_ALG_DEFAULT,
            raw(&buffer)
        ));
        peer.product = Some(kernel_ms(device, || {
            call!(cusparseSpMV(
                handle,
                PLAIN,
                one,
                a,
                x,
                zero,
                y,
                CUDA_R_64F,
                CUSPARSE_SPMV_ALG_DEFAULT,
                raw(&buffer)
            ));
            Ok(())
        })?);
        peer.multiplied = self.vectors[2].to_vec()?;
        Ok(())
    }
}
