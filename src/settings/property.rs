//! What one row of the table is made of.

use std::{fmt, marker::PhantomData, ops::Deref, sync::Arc, time::Duration};

use super::{Address, table};

/// Which bulkhead a [`Command`](crate::Command) runs its calls in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    /// On the threads of the command's pool. Holds even when a call blocks its thread.
    Thread,
    /// On the caller's task, under a limit on concurrent calls.
    Semaphore,
}

impl fmt::Display for Isolation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Thread => "THREAD",
            Self::Semaphore => "SEMAPHORE",
        })
    }
}

/// The kind of thing that a key names: the second word of a property.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Section {
    /// `hystrix.command`.
    Command,
    /// `hystrix.threadpool`.
    ThreadPool,
    /// `hystrix.collapser`.
    Collapser,
}

impl Section {
    /// Every section.
    pub const ALL: [Self; 3] = [Self::Command, Self::ThreadPool, Self::Collapser];

    /// Its word in a property.
    pub fn name(self) -> &'static str {
        match self {
            Self::Command => "command",
            Self::ThreadPool => "threadpool",
            Self::Collapser => "collapser",
        }
    }

    pub(crate) fn properties(self) -> impl Iterator<Item = &'static Property> {
        let groups: &'static [&[&Property]] = match self {
            Self::Command => table::COMMAND,
            Self::ThreadPool => table::THREAD_POOL,
            Self::Collapser => table::COLLAPSER,
        };
        groups.iter().flat_map(|group| group.iter().copied())
    }
}

/// The values that a property accepts.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Flag,
    Number {
        min: i64,
        max: i64,
    },
    /// A file gives it as a whole number of `unit`s; code gives any [`Duration`].
    Time {
        unit: Duration,
        may_be_zero: bool,
    },
    Isolation,
    Text,
}

/// A property's value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Value {
    Unset,
    Flag(bool),
    Number(i64),
    Time(Duration),
    Isolation(Isolation),
    Text(Arc<str>),
}

/// One row of the table.
#[derive(Debug)]
pub(crate) struct Property {
    /// The name in a file, after `hystrix.<section>.<key>.`.
    pub(crate) name: &'static str,
    /// The builder method that sets it in code.
    pub(crate) method: Option<&'static str>,
    pub(crate) kind: Kind,
    pub(crate) default: Value,
    /// What the property does or, if it has no effect here, why not.
    pub(crate) about: &'static str,
    pub(crate) standing: Standing,
}

/// How a property relates to Hystrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// Hystrix's own, and in force here.
    Hystrix,
    /// Hystrix's own, accepted and without effect here.
    Moot,
    /// One that Hystrix lacks.
    Extra,
}

impl Property {
    /// Whether it configures a command's semaphore.
    pub(crate) fn is_of_semaphore(&self) -> bool {
        self.name.starts_with("execution.isolation.semaphore.")
    }

    /// Says what the property expects, if `value` is not that.
    pub(crate) fn check(&self, value: &Value) -> Result<(), String> {
        match (self.kind, value) {
            (Kind::Number { min, max }, Value::Number(n)) if !(min..=max).contains(n) => {
                Err(format!("must be from {min} to {max}"))
            }
            (Kind::Time { may_be_zero, .. }, Value::Time(time))
                if time.is_zero() && !may_be_zero =>
            {
                Err("must be more than zero".into())
            }
            (Kind::Text, Value::Text(text)) if text.is_empty() => Err("must not be empty".into()),
            (_, Value::Text(list)) if self == &*table::REPLICA_ADDRESSES => {
                Address::parse_all(list.split(',')).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Writes `value` as a file would have it.
    pub(crate) fn spell(&self, value: &Value) -> String {
        match (value, self.kind) {
            (Value::Unset, _) => String::new(),
            (Value::Flag(flag), _) => flag.to_string(),
            (Value::Number(number), _) => number.to_string(),
            (Value::Time(time), Kind::Time { unit, .. }) => time.div_duration_f64(unit).to_string(),
            (Value::Time(time), _) => format!("{time:?}"),
            (Value::Isolation(isolation), _) => isolation.to_string(),
            (Value::Text(text), _) => text.to_string(),
        }
    }
}

impl PartialEq for Property {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl fmt::Display for Property {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.method {
            Some(method) => write!(f, "`{method}` ({})", self.name),
            None => write!(f, "`{}`", self.name),
        }
    }
}

/// A [`Property`] that code reads and writes as a `T`.
#[derive(Debug)]
pub(crate) struct Setting<T> {
    pub(crate) property: Property,
    pub(super) value: PhantomData<fn() -> T>,
}

impl<T: SettingType> Setting<T> {
    pub(crate) fn built_in(&self) -> T {
        T::from_value(&self.property.default)
    }
}

impl<T> Deref for Setting<T> {
    type Target = Property;

    fn deref(&self) -> &Property {
        &self.property
    }
}

/// A Rust type that a [`Value`] converts to and from.
pub(crate) trait SettingType {
    fn into_value(self) -> Value;
    /// `value` has passed [`Property::check`] for a row of this type.
    fn from_value(value: &Value) -> Self;
}

macro_rules! setting_type {
    ($type:ty, $variant:ident, |$from:ident| $into:expr, |$held:ident| $back:expr) => {
        impl SettingType for $type {
            fn into_value(self) -> Value {
                let $from = self;
                Value::$variant($into)
            }

            fn from_value(value: &Value) -> Self {
                match value {
                    Value::$variant($held) => $back,
                    other => unreachable!("the table gives {other:?} the wrong type"),
                }
            }
        }
    };
}

setting_type!(bool, Flag, |flag| flag, |flag| *flag);
setting_type!(i64, Number, |n| n, |n| *n);
setting_type!(u32, Number, |n| n.into(), |n| *n as u32);
setting_type!(usize, Number, |n| n.try_into().unwrap_or(i64::MAX), |n| *n
    as usize);
setting_type!(Duration, Time, |time| time, |time| *time);
setting_type!(Isolation, Isolation, |isolation| isolation, |isolation| {
    *isolation
});

impl SettingType for Option<usize> {
    fn into_value(self) -> Value {
        self.map_or(Value::Unset, usize::into_value)
    }

    fn from_value(value: &Value) -> Self {
        (*value != Value::Unset).then(|| usize::from_value(value))
    }
}

impl SettingType for Option<Arc<str>> {
    fn into_value(self) -> Value {
        self.map_or(Value::Unset, Value::Text)
    }

    fn from_value(value: &Value) -> Self {
        match value {
            Value::Text(text) => Some(text.clone()),
            _ => None,
        }
    }
}
