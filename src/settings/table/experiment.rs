use std::time::Duration;

use super::{MILLIS_OR_ZERO, millis};
use crate::settings::{Kind, Value};

const SHARE: Kind = Kind::Number { min: 0, max: 100 };
const SECONDS: Kind = Kind::Time {
    unit: Duration::from_secs(1),
    may_be_zero: false,
};

properties! { EXPERIMENT, experiment_setters;
    /// The percentage of calls that an experiment fails. The configuration's `experiment.*`
    /// settings count only for a command whose code has called `allow_experiments`.
    Extra INJECTED_ERRORS fn inject_errors: u32 = "experiment.errorPercentage", SHARE, Value::Number(0);
    /// The percentage of calls that hang until they time out or the experiment ends.
    Extra INJECTED_HANGS fn inject_hangs: u32 = "experiment.hangPercentage", SHARE, Value::Number(0);
    /// How long an experiment delays calls.
    Extra INJECTED_LATENCY fn inject_latency: Duration =
        "experiment.latencyInMilliseconds", MILLIS_OR_ZERO, millis(0);
    /// The percentage of calls that get that delay.
    Extra INJECTED_DELAYS fn inject_latency_percentage: u32 =
        "experiment.latencyPercentage", SHARE, Value::Number(100);
    /// How long an experiment lasts, from the last change to its settings.
    Extra EXPERIMENT_DURATION fn experiment_duration: Duration =
        "experiment.durationInSeconds", SECONDS, millis(300_000);
}
