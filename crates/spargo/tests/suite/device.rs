use cudarc::driver::CudaContext;
use spargo::{Bsr, Device, Error, Result, Vector, gallery};

use crate::support::*;

crate::tests! {
    Host: an_absent_device_is_an_error;
    EachDevice: copies_keep_every_bit, borrowed_memory_is_used_in_place, too_much_memory_is_refused, threads_share_a_device;
    Gpu: mixing_devices_names_both, work_goes_on_a_callers_stream;
}

fn an_absent_device_is_an_error() -> Result<()> {
    assert!(matches!(Device::cuda(999), Err(Error::DeviceUnavailable(_))));
    assert_fails("tpu".parse::<Device>(), "use cpu, cuda or cuda:N");
    assert_fails(spargo::with_threads(0, || ()), "from 1 to");
    assert_eq!(spargo::with_threads(3, || Device::cpu().threads())?, 3);
    Ok(())
}

fn copies_keep_every_bit(device: &Device) -> Result<()> {
    // The longer ones go through pinned memory: in part of a piece, in whole pieces, and in both.
    for len in [0, 1, 1000, 300_000, 1 << 21, 3_500_001] {
        let values = Random(1).vector(len);
        assert!(upload(&values, device).to(device)?.to_vec()? == values);
        assert!(Vector::<f64>::zeros(len, device)?.to_vec()? == vec![0.0; len]);
    }
    Ok(())
}

fn borrowed_memory_is_used_in_place(device: &Device) -> Result<()> {
    let a = sparse(&[[2.0, 0.0], [1.0, 3.0]]).to(device)?;
    let mut pool = upload(&[9.0, 1.0, 1.0, 9.0, 9.0, 9.0], device);
    let start = pool.as_mut_ptr()?;
    // SAFETY: the two ranges lie apart within `pool`, which outlives them.
    let (x, mut y) = unsafe {
        (Vector::from_raw_parts(start.add(1), 2, device), Vector::from_raw_parts_mut(start.add(3), 2, device))
    };
    Bsr::new(a.pattern().clone(), a.values().view())?.apply_into(&x, &mut y)?;
    assert_eq!(pool.to_vec()?, [9.0, 1.0, 1.0, 2.0, 4.0, 9.0]);
    assert_fails(a.apply_into(&x, &mut y.view()), "reading only");
    assert_fails(pool.slice(4..7), "not within 6");
    Ok(())
}

fn too_much_memory_is_refused(device: &Device) -> Result<()> {
    for len in [1 << 40, usize::MAX] {
        let refused = Vector::<f64>::zeros(len, device);
        assert!(
            matches!(refused, Err(Error::OutOfMemory { needed, available, .. }) if needed >= 8 << 40 && available < needed)
        );
    }
    assert_eq!(Vector::<f64>::zeros(2, device)?.to_vec()?, [0.0; 2]);
    Ok(())
}

fn threads_share_a_device(device: &Device) -> Result<()> {
    let a = gallery::matrix::<f64>("reservoir-2-20x20x12")?.to(device)?;
    let b = upload(&Random(2).vector(a.shape().0), device);
    let solve = || spargo::solve(&a, &b).and_then(Vector::into_vec).unwrap();
    let alone = solve();
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| assert!(solve() == alone)))));
    Ok(())
}

fn mixing_devices_names_both(gpu: &Device) -> Result<()> {
    let (a, x) = (sparse(&[[2.0]]), Vector::from(vec![1.0]));
    assert_fails(a.to(gpu)?.apply(&x), "is on cpu but is needed on cuda:0");
    assert_fails(spargo::solve(&a, &x.to(gpu)?), "is on cuda:0 but is needed on cpu");
    assert_fails(x.to(gpu)?.as_slice(), "is on cuda:0");
    Ok(())
}

fn work_goes_on_a_callers_stream(gpu: &Device) -> Result<()> {
    let stream = CudaContext::new(0).and_then(|context| context.new_stream()).unwrap();
    let (a, own) = (gallery::matrix::<f64>("cube-20")?.to(gpu)?, gpu.raw_stream());
    let ones = upload(&[1.0; 8000], gpu);
    let expected = a.apply(&spargo::solve(&a, &a.apply(&ones)?)?)?.to_vec()?;
    for raw in [stream.cu_stream().cast(), std::ptr::null_mut()] {
        let b = a.apply(&ones)?;
        let work = || {
            assert_eq!(gpu.raw_stream(), Some(raw));
            a.apply(&spargo::solve(&a, &b)?)
        };
        // SAFETY: the streams are the primary context's.
        assert!(unsafe { gpu.on_stream(raw, work) }?.to_vec()? == expected);
        assert_eq!(gpu.raw_stream(), own);
    }
    Ok(())
}
