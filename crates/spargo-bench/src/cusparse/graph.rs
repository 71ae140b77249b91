//! `SpMM` with the best of its three algorithms for CSR, and `SDDMM`, in f32 and after their preprocessing.

use std::{ffi::c_void, mem::MaybeUninit, sync::Arc};

use anyhow::{Result, ensure};
use cudarc::{
    cusparse::sys::{
        cudaDataType::CUDA_R_32F as F32,
        cusparseIndexBase_t::CUSPARSE_INDEX_BASE_ZERO as FROM_ZERO,
        cusparseIndexType_t::CUSPARSE_INDEX_32I as I32,
        cusparseOperation_t::{
            CUSPARSE_OPERATION_NON_TRANSPOSE as PLAIN, CUSPARSE_OPERATION_TRANSPOSE as TURNED,
        },
        cusparseOrder_t::CUSPARSE_ORDER_ROW as BY_ROWS,
        cusparseSDDMMAlg_t::CUSPARSE_SDDMM_ALG_DEFAULT as DEFAULT,
        cusparseSpMMAlg_t::*,
        *,
    },
    driver::CudaContext,
};
use spargo::{Device, Tensor, Vector};

use super::{open, raw, scratch};
use crate::{graph::Rows, record::kernel_ms};

const ONE: *const c_void = std::ptr::from_ref(&1f32).cast();
const ZERO: *const c_void = std::ptr::from_ref(&0f32).cast();

pub struct Peer {
    _context: Arc<CudaContext>,
    handle: cusparseHandle_t,
    offsets: Vector<'static, u32>,
    columns: Vector<'static, u32>,
}

fn dense(x: &Tensor<f32>) -> Result<cusparseDnMatDescr_t> {
    let (rows, columns) = (x.shape()[0] as i64, x.shape()[1] as i64);
    Ok(create!(cusparseCreateDnMat(rows, columns, columns, raw(x.values()), F32, BY_ROWS)))
}

impl Peer {
    pub fn new(rows: &Rows, device: &Device) -> Result<Self> {
        let ((_context, handle), upload) = (open(device)?, |array: &[u32]| Vector::from(array).to(device));
        Ok(Self { _context, handle, offsets: upload(&rows.offsets)?, columns: upload(&rows.sources)? })
    }

    fn sparse(&self, values: &Tensor<f32>) -> Result<cusparseSpMatDescr_t> {
        let (n, nnz) = (self.offsets.len() as i64 - 1, self.columns.len() as i64);
        let (offsets, columns, values) = (raw(&self.offsets), raw(&self.columns), raw(values.values()));
        Ok(create!(cusparseCreateCsr(n, n, nnz, offsets, columns, values, I32, I32, FROM_ZERO, F32)))
    }

    /// The time and the result.
    pub fn spmm(&self, x: &Tensor<f32>, w: &Tensor<f32>) -> Result<(f64, Vector<'static, f32>)> {
        let out = Tensor::zeros(x.shape(), x.device())?;
        let (device, h, b, c, mut best) = (x.device(), self.handle, dense(x)?, dense(&out)?, f64::INFINITY);
        for way in [CUSPARSE_SPMM_CSR_ALG1, CUSPARSE_SPMM_CSR_ALG2, CUSPARSE_SPMM_CSR_ALG3] {
            let (a, mut bytes) = (self.sparse(w)?, 0);
            call!(cusparseSpMM_bufferSize(h, PLAIN, PLAIN, ONE, a, b, ZERO, c, F32, way, &mut bytes));
            let buffer = scratch(bytes, device)?;
            call!(cusparseSpMM_preprocess(h, PLAIN, PLAIN, ONE, a, b, ZERO, c, F32, way, raw(&buffer)));
            best = best.min(kernel_ms(device, || {
                call!(cusparseSpMM(h, PLAIN, PLAIN, ONE, a, b, ZERO, c, F32, way, raw(&buffer)));
                Ok(())
            })?);
        }
        Ok((best, out.into_values()))
    }

    /// The product of `x` with its transpose, at the edges.
    pub fn sddmm(&self, x: &Tensor<f32>, out: &mut Tensor<f32>) -> Result<f64> {
        let (h, a, b, c, mut bytes) = (self.handle, dense(x)?, dense(x)?, self.sparse(out)?, 0);
        call!(cusparseSDDMM_bufferSize(h, PLAIN, TURNED, ONE, a, b, ZERO, c, F32, DEFAULT, &mut bytes));
        let buffer = scratch(bytes, x.device())?;
        call!(cusparseSDDMM_preprocess(h, PLAIN, TURNED, ONE, a, b, ZERO, c, F32, DEFAULT, raw(&buffer)));
        kernel_ms(x.device(), || {
            call!(cusparseSDDMM(h, PLAIN, TURNED, ONE, a, b, ZERO, c, F32, DEFAULT, raw(&buffer)));
            Ok(())
        })
    }
}
