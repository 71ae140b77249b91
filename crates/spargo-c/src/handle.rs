//! The objects that a C program holds. A handle is a serial number in a table, so it is never followed and never reused.

use std::{
    collections::BTreeMap,
    ptr,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use spargo::Result;

use crate::{
    arguments::give,
    status::{guard, invalid, require, spargo_status},
};

/// An object behind an opaque pointer.
pub(crate) trait Handle: Send + Sized {
    /// The type's name in the header.
    const NAME: &'static str;
}

struct Entry {
    type_name: &'static str,
    /// The complement of the address of an `Arc<Mutex<_>>`. The address itself would hide a forgotten handle from a leak checker.
    hidden_address: usize,
}

static LIVE: Mutex<BTreeMap<usize, Entry>> = Mutex::new(BTreeMap::new());

/// The numbers start far from any small integer or address that might be passed by mistake.
static NEXT: AtomicUsize = AtomicUsize::new(5 << (usize::BITS - 4));

fn live() -> MutexGuard<'static, BTreeMap<usize, Entry>> {
    LIVE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The object of a handle. It lasts at least while the table is locked.
fn find<H: Handle>(live: &BTreeMap<usize, Entry>, handle: *const H, name: &str) -> Result<*const Mutex<H>> {
    require!(!handle.is_null(), "{name} is NULL");
    let unknown = || invalid!("{name} is not a handle of spargo, or has been destroyed");
    let Entry { type_name, hidden_address } = live.get(&handle.addr()).ok_or_else(unknown)?;
    require!(*type_name == H::NAME, "{name} is a {type_name}, but must be a {}", H::NAME);
    Ok(ptr::with_exposed_provenance(!hidden_address))
}

/// The body of a function that makes a handle, and puts it in the argument of this name.
pub(crate) unsafe fn create<H: Handle>(
    place: *mut *mut H,
    name: &str,
    make: impl FnOnce() -> Result<H>,
) -> spargo_status {
    guard(|| {
        give(place, name, ptr::null_mut())?;
        let (object, number) = (Arc::into_raw(Arc::new(Mutex::new(make()?))), NEXT.fetch_add(1, Relaxed));
        live().insert(number, Entry { type_name: H::NAME, hidden_address: !object.expose_provenance() });
        place.write(ptr::without_provenance_mut(number));
        Ok(())
    })
}

/// Waits for this thread's turn at an object, and works on it.
pub(crate) fn with<H: Handle, R>(
    handle: *const H,
    name: &str,
    work: impl FnOnce(&mut H) -> Result<R>,
) -> Result<R> {
    let shared = {
        let live = live();
        let object = find(&live, handle, name)?;
        // SAFETY: the pointer is from `create`, and `destroy` cannot take its count while the table is locked.
        unsafe {
            Arc::increment_strong_count(object);
            Arc::from_raw(object)
        }
    };
    let mut object = shared.lock().expect("an earlier call on this handle had an internal error");
    work(&mut object)
}

/// The body of a function that destroys a handle. A call that is still using the object keeps it until it returns.
pub(crate) fn destroy<H: Handle>(handle: *mut H, name: &str) -> spargo_status {
    guard(|| {
        if handle.is_null() {
            return Ok(());
        }
        let mut live = live();
        let object = find(&live, handle, name)?;
        live.remove(&handle.addr());
        drop(live);
        // SAFETY: this is the count that `create` gave away, and only one call can remove the handle from the table.
        drop(unsafe { Arc::from_raw(object) });
        Ok(())
    })
}
