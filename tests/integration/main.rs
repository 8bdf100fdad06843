//! The project's one integration binary, since each link is slow. Each module adds its trials here.

mod device_data;
mod device_encoding;
mod differential;
mod faults;
mod kernels;
mod library;
mod partitions;
mod scans;
mod sorts;
mod sql;
mod strategies;
mod tables;
mod tpch;
mod ways_in;

use libtest_mimic::Arguments;
use planfuse_tests::{TestDevice, sample};

fn main() -> std::process::ExitCode {
    let (arguments, devices) = (Arguments::from_args(), TestDevice::all());
    let mut trials = Vec::new();
    trials.extend(kernels::trials(&devices));
    trials.extend(sorts::trials(&devices));
    trials.extend(sql::trials(&devices));
    trials.extend(strategies::trials(&devices));
    trials.extend(tables::trials(&devices));
    trials.extend(device_data::trials(&devices));
    trials.extend(device_encoding::trials(&devices));
    trials.extend(differential::trials(&devices));
    trials.extend(faults::trials(&devices));
    trials.extend(library::trials(&devices));
    trials.extend(partitions::trials(&devices));
    trials.extend(scans::trials(&devices));
    trials.extend(tpch::trials(&devices));
    trials.extend(ways_in::trials(&devices));
    let trials = match std::env::var("PLANFUSE_TEST_SAMPLE").as_deref() {
        Ok("1") => sample(trials, |_| true),
        Ok("emulated-sql") => sample(trials, |name| name.starts_with("sql::") && name.ends_with("::emulated")),
        _ => trials,
    };
    libtest_mimic::run(&arguments, trials).exit_code()
}
