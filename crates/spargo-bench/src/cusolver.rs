//! The GPU peer of dense Cholesky: `Xpotrf` and `Xpotrs`, or `DpotrfBatched` and `DpotrsBatched`.

use std::{ffi::c_void, ptr::null_mut};

use anyhow::{Context, Result, ensure};
use cudarc::{
    cusolver::sys::{cublasFillMode_t::*, cudaDataType::*, *},
    driver::CudaContext,
};
use spargo::{Batch, Layout, Vector};

use crate::dense::{Float, Peer, in_place_ms, right_hand_sides};

/// Calls cuSOLVER.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {{
        // SAFETY: the handle is alive, and every array is on the GPU with the size that the call is told.
        let status = unsafe { $function($($argument),*) };
        ensure!(status == cusolverStatus_t::CUSOLVER_STATUS_SUCCESS, "{} failed: {status:?}", stringify!($function));
    }};
}

fn start<T: Float>(batch: &Batch<T>) -> *mut c_void {
    batch.values().as_ptr().cast_mut().cast()
}

/// The address of each matrix, on the GPU.
fn addresses<T: Float>(batch: &Batch<T>) -> Result<Vector<'static, u64>> {
    let address = |matrix| batch.values().as_ptr().wrapping_add(matrix * batch.spacing()) as u64;
    Ok(Vector::from((0..batch.count()).map(address).collect::<Vec<_>>()).to(batch.device())?)
}

/// cuSOLVER is given the lower triangle by columns, whatever the layout of `a`, which is symmetric.
pub fn measure<T: Float>(a: &Batch<T>, widths: &[usize]) -> Result<Peer<T>> {
    let (device, count, n, lower) = (a.device(), a.count(), a.shape().0, CUBLAS_FILL_MODE_LOWER);
    ensure!(count == 1 || size_of::<T>() == 8, "batches are timed in f64");
    // SAFETY: loading cuSOLVER runs only its own initialisers.
    ensure!(unsafe { is_culib_present() }, "cuSOLVER (libcusolver) was not found");
    let context = CudaContext::new(device.cuda_ordinal().context("not a GPU")?)?;
    context.bind_to_thread()?;
    let (mut handle, mut parameters) = (null_mut(), null_mut());
    call!(cusolverDnCreate(&mut handle));
    call!(cusolverDnCreateParams(&mut parameters));
    call!(cusolverDnSetStream(handle, device.raw_stream().context("not a GPU")?.cast()));

    let mut factors = Batch::<T>::zeros(count, a.shape(), Layout::ColumnMajor, device)?;
    let (l, ls, statuses) = (start(&factors), addresses(&factors)?, Vector::<i32>::zeros(count, device)?);
    let (kind, status) =
        (if size_of::<T>() == 8 { CUDA_R_64F } else { CUDA_R_32F }, statuses.as_ptr().cast_mut());
    let ((rows, short), (mut on_device, mut on_host)) = ((n as i64, n as i32), (0, 0));
    call!(cusolverDnXpotrf_bufferSize(
        handle,
        parameters,
        lower,
        rows,
        kind,
        l,
        rows,
        kind,
        &mut on_device,
        &mut on_host
    ));
    let (scratch, mut host_scratch) =
        (Vector::<u64>::zeros(on_device / 8 + 1, device)?, vec![0u8; on_host + 1]);
    let (scratch, host_scratch) = (scratch.as_ptr().cast_mut().cast(), host_scratch.as_mut_ptr().cast());
    let ms = in_place_ms(a, &mut factors, |_| {
        match count {
            1 => call!(cusolverDnXpotrf(
                handle,
                parameters,
                lower,
                rows,
                kind,
                l,
                rows,
                kind,
                scratch,
                on_device,
                host_scratch,
                on_host,
                status
            )),
            _ => call!(cusolverDnDpotrfBatched(
                handle,
                lower,
                short,
                ls.as_ptr() as _,
                short,
                status,
                count as i32
            )),
        }
        Ok(())
    })?;
    ensure!(statuses.to_vec()?.iter().all(|&status| status == 0), "cuSOLVER found no factor");

    let mut solves = [None; 2];
    for (time, &width) in solves.iter_mut().zip(widths) {
        let b = right_hand_sides::<T>(count, n, width, device)?;
        let mut x = b.to(device)?;
        let xs = addresses(&x)?;
        *time = Some(in_place_ms(&b, &mut x, |x| {
            match count {
                1 => call!(cusolverDnXpotrs(
                    handle,
                    parameters,
                    lower,
                    rows,
                    width as i64,
                    kind,
                    l,
                    rows,
                    kind,
                    start(x),
                    rows,
                    status
                )),
                _ => call!(cusolverDnDpotrsBatched(
                    handle,
                    lower,
                    short,
                    1,
                    ls.as_ptr() as _,
                    short,
                    xs.as_ptr() as _,
                    short,
                    status,
                    count as i32
                )),
            }
            Ok(())
        })?);
    }
    call!(cusolverDnDestroyParams(parameters));
    call!(cusolverDnDestroy(handle));
    Ok(Peer { name: "cuSOLVER", ms, factors, solves })
}
