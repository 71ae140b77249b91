//! Running out of memory under `ulimit -d`.

use std::fs;

use spargo::{Device, Error, Result, Vector};

fn data_bytes() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmData:")).unwrap();
    line.split_whitespace().next().unwrap().parse::<u64>().unwrap() << 10
}

/// A Krylov basis of short vectors is such a case. Whoever gets the error needs some memory to report it.
pub fn many_small_arrays_leave_room_for_the_error() -> Result<()> {
    let (mut arrays, mut usual) = (Vec::with_capacity(1 << 16), libc::rlimit { rlim_cur: 0, rlim_max: 0 });
    let limit = data_bytes() + (16 << 20);
    // SAFETY: the pointers are to locals.
    unsafe {
        libc::getrlimit(libc::RLIMIT_DATA, &mut usual);
        libc::setrlimit(libc::RLIMIT_DATA, &libc::rlimit { rlim_cur: limit, ..usual });
    }
    let error = loop {
        match Vector::<f64>::zeros(10_000, &Device::cpu()) {
            Ok(array) => arrays.push(array),
            Err(error) => break error,
        }
    };
    // SAFETY: the pointer is to a local.
    unsafe { libc::setrlimit(libc::RLIMIT_DATA, &usual) };
    assert!(matches!(error, Error::OutOfMemory { .. }) && arrays.len() > 100);
    assert!(data_bytes() + (2 << 20) < limit);
    Ok(())
}
