//! Tests that watch or exhaust the whole process's memory, and so run one at a time.

mod endurance;
mod fuzz;
mod heap;
#[path = "../suite/random.rs"]
mod random;
#[cfg(target_os = "linux")]
mod ulimit;

use libtest_mimic::{Arguments, Trial};
use spargo::{Device, Result};

type Test = fn(&Device) -> Result<()>;

fn main() {
    heap::lift_cap_on_panic();
    let has_gpu = Device::cuda(0).is_ok();
    let on = |device: &'static str, name: &str, test: Test| {
        Trial::test(format!("{name}::{device}"), move || Ok(test(&device.parse()?)?))
            .with_ignored_flag(device == "cuda" && !has_gpu)
    };
    let mut trials = vec![
        Trial::test("damaged_files_are_read_or_refused", || Ok(fuzz::damaged_files_are_read_or_refused()?)),
        Trial::test("readers_take_linear_memory", || Ok(fuzz::readers_take_linear_memory()?)),
        Trial::test("odd_gallery_names_are_made_or_refused", || {
            Ok(fuzz::odd_gallery_names_are_made_or_refused()?)
        }),
    ];
    #[cfg(target_os = "linux")]
    trials.push(Trial::test("many_small_arrays_leave_room_for_the_error", || {
        Ok(ulimit::many_small_arrays_leave_room_for_the_error()?)
    }));
    for device in ["cpu", "cuda"] {
        trials.push(on(
            device,
            "cycles_keep_their_bits_and_memory",
            endurance::cycles_keep_their_bits_and_memory,
        ));
        trials.push(on(device, "eight_threads_agree", endurance::eight_threads_agree));
    }
    trials.push(on(
        "cuda",
        "work_goes_on_after_memory_ran_out",
        endurance::work_goes_on_after_memory_ran_out,
    ));
    trials.push(on(
        "cuda",
        "a_kernel_loads_after_memory_ran_out",
        endurance::a_kernel_loads_after_memory_ran_out,
    ));
    libtest_mimic::run(&Arguments { test_threads: Some(1), ..Arguments::from_args() }, trials).exit();
}
