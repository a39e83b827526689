//! The engine's errors as the exceptions of `allhands.errors`.

use allhands_engine::Error;
use pyo3::prelude::*;

/// What a call of this crate may fail with.
pub(crate) struct Failure(PyErr);

pub(crate) type Result<T> = std::result::Result<T, Failure>;

impl From<Error> for Failure {
    #[cold]
    fn from(error: Error) -> Self {
        Python::attach(|py| {
            let details = (format!("{:?}", error.kind()).to_lowercase(), error.to_string(), error.peer());
            let exception = py.import("allhands.errors").and_then(|errors| errors.call_method1("_make", details));
            Self(exception.map_or_else(|other| other, PyErr::from_value))
        })
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Failure> for PyErr {
    fn from(Failure(error): Failure) -> Self {
        error
    }
}

/// Returns an `ArgumentError`.
macro_rules! refuse {
    ($($words:tt)*) => { return Err(allhands_engine::Error::argument(format_args!($($words)*)).into()) };
}
pub(crate) use refuse;
