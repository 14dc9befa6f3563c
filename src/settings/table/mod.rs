//! Every setting: its names, type, range, built-in value and meaning.

use std::time::Duration;

use super::{Kind, Property, Value};

/// Defines a group of rows: a static for each, the list `$group`, and, if it is named, a macro
/// that writes the rows' setters into a builder with a field `assignments`.
macro_rules! properties {
    ($group:ident $(, $setters:ident)?; $($rows:tt)*) => {
        properties!(@rows $group; $($rows)*);
        properties!(@setters $($setters)?; $($rows)*);
    };
    (@rows $group:ident; $(
        $(#[doc = $about:literal])+
        $standing:ident $id:ident $(fn $method:ident)? $(as $by_hand:ident)?: $type:ty =
            $name:literal, $kind:expr, $default:expr;
    )*) => {
        $(
            $(#[doc = $about])+
            pub(crate) static $id: $crate::settings::Setting<$type> = $crate::settings::Setting {
                property: $crate::settings::Property {
                    name: $name,
                    method: properties!(@method $($method)? $($by_hand)?),
                    kind: $kind,
                    default: $default,
                    about: concat!($($about),+).trim_ascii(),
                    standing: $crate::settings::property::Standing::$standing,
                },
                value: std::marker::PhantomData,
            };
        )*
        pub(crate) static $group: &[&$crate::settings::Property] = &[$(&$id.property),*];
    };
    (@method) => { None };
    (@method $method:ident) => { Some(stringify!($method)) };
    (@setters; $($rows:tt)*) => {};
    (@setters $setters:ident; $(
        $(#[doc = $about:literal])+
        $standing:ident $id:ident fn $method:ident: $type:ty = $name:literal, $kind:expr, $default:expr;
    )*) => {
        macro_rules! $setters {
            () => {$(
                $(#[doc = $about])+
                ///
                #[doc = concat!("In a configuration file: `", $name, "`.")]
                pub fn $method(mut self, value: $type) -> Self {
                    self.assignments.set(&$crate::settings::table::$id, value);
                    self
                }
            )*};
        }
        pub(crate) use $setters;
    };
}

mod breaker;
mod collapser;
mod command;
mod experiment;
mod last_good;
mod rate_limit;
mod replicas;
mod retry;
mod stream;
mod thread_pool;

pub(crate) use breaker::*;
pub(crate) use collapser::*;
pub(crate) use command::*;
pub(crate) use experiment::*;
pub(crate) use last_good::*;
pub(crate) use rate_limit::*;
pub(crate) use replicas::*;
pub(crate) use retry::*;
pub(crate) use stream::*;
pub(crate) use thread_pool::*;

pub(super) static COMMAND: &[&[&Property]] = &[
    EXECUTION,
    POOL_CHOICE,
    RATE_LIMIT,
    BREAKER,
    BREAKER_SWITCHES,
    RETRY,
    REPLICA_LIST,
    REPLICAS,
    LAST_GOOD,
    EXPERIMENT,
    COMMAND_MOOT,
];
pub(super) static THREAD_POOL: &[&[&Property]] = &[POOL];
pub(super) static COLLAPSER: &[&[&Property]] = &[BATCHING, COLLAPSER_MOOT];

/// Hystrix reads every number as a Java `int`.
const INT_MAX: i64 = i32::MAX as i64;

const MILLISECOND: Duration = Duration::from_millis(1);
const MILLIS: Kind = Kind::Time {
    unit: MILLISECOND,
    may_be_zero: false,
};
const MILLIS_OR_ZERO: Kind = Kind::Time {
    unit: MILLISECOND,
    may_be_zero: true,
};
const PERCENT: Kind = Kind::Number { min: 1, max: 100 };

const fn at_least(min: i64) -> Kind {
    Kind::Number { min, max: INT_MAX }
}

const fn millis(count: u64) -> Value {
    Value::Time(Duration::from_millis(count))
}
