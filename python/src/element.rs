//! The types of elements, from the formats of the buffer protocol, and the operators by name.

use crate::error::{Result, refuse};
use allhands_engine::call::Reduction;
use allhands_engine::message;
use allhands_kernels::reduce::{Datatype, Operator};
use std::fmt;

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Element {
    Builtin(Datatype),
    Bool,
    /// What can be moved but not reduced: its size, and its format less the names of fields.
    Other(usize, Box<str>),
}

impl Element {
    /// From a format of the `struct` module, as PEP 3118 extends it, and the size of an element.
    #[inline]
    pub(crate) fn parse(format: &[u8], bytes: usize) -> Result<Self> {
        use Datatype::*;
        let own_order = if cfg!(target_endian = "little") { b'<' } else { b'>' };
        let code = match format {
            [order, code @ ..] if [b'@', b'=', own_order].contains(order) => code,
            code => code,
        };
        // Only the buffer knows how long a C integer is.
        let width = (bytes <= 8 && bytes.is_power_of_two()).then(|| bytes.ilog2() as usize);
        Ok(Self::Builtin(match (code, bytes, width) {
            (b"d", 8, _) => F64,
            (b"f", 4, _) => F32,
            (b"e", 2, _) => F16,
            (b"Zf" | b"F", 8, _) => Complex32,
            (b"Zd" | b"D", 16, _) => Complex64,
            ([b'b' | b'h' | b'i' | b'l' | b'q' | b'n'], _, Some(width)) => [I8, I16, I32, I64][width],
            ([b'c' | b'B' | b'H' | b'I' | b'L' | b'Q' | b'N'], _, Some(width)) => [U8, U16, U32, U64][width],
            (b"?", 1, _) => return Ok(Self::Bool),
            _ => return Self::parse_compound(&String::from_utf8_lossy(format), bytes),
        }))
    }

    #[cold]
    fn parse_compound(format: &str, bytes: usize) -> Result<Self> {
        use Datatype::*;
        let bare: String = format.split(':').step_by(2).collect();
        let other_order: &[char] = if cfg!(target_endian = "little") { &['>', '!'] } else { &['<'] };
        let without_complex = bare.replace("Zf", "").replace("Zd", "").replace("Zg", "");
        if without_complex.contains(['O', 'P', 'X', 'z', 'Z', '&']) {
            refuse!("the array holds objects or pointers, which mean nothing on another rank; use an _object call");
        } else if bare.contains(other_order) {
            refuse!("the array's format {format} is not in this machine's byte order; convert it with astype");
        } else if bytes == 0 {
            refuse!("the array's elements, of format {format}, have no bytes");
        }
        Ok(Self::Builtin(match (bare.as_str(), bytes) {
            ("T{fi}", 8) => F32I32,
            ("T{di}", 16) => F64I32,
            ("T{hxxi}", 8) => I16I32,
            ("T{ii}", 8) => I32I32,
            ("T{li}" | "T{qi}", 16) => I64I32,
            _ => return Ok(Self::Other(bytes, bare.into())),
        }))
    }

    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Builtin(datatype) => datatype.bytes(),
            Self::Bool => 1,
            Self::Other(bytes, _) => *bytes,
        }
    }

    /// What an address must be a multiple of for arithmetic.
    #[inline]
    pub(crate) fn alignment(&self) -> usize {
        use Datatype::*;
        match self {
            Self::Builtin(Complex32 | F32I32 | I16I32 | I32I32) => 4,
            Self::Builtin(datatype) => datatype.bytes().min(8),
            _ => 1,
        }
    }

    /// What the two ends of a message compare.
    pub(crate) fn of_message(&self) -> Result<message::Element> {
        match self {
            Self::Builtin(datatype) => Ok(message::Element::builtin(*datatype)),
            _ => Ok(message::Element::opaque(self.bytes())?),
        }
    }

    #[inline]
    pub(crate) fn reduction(&self, name: &str) -> Result<Reduction<'static>> {
        let operator = operator(name)?;
        match self {
            Self::Builtin(datatype) => Ok(Reduction::Builtin(*datatype, operator)),
            Self::Bool if operator == Operator::Sum => {
                refuse!("a sum of bools is no bool; use op=\"or\", or count with integers")
            }
            Self::Bool => Ok(Reduction::Builtin(Datatype::U8, operator)),
            Self::Other(..) => refuse!("no operator reduces {self}; convert the array to a type of numbers"),
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Builtin(datatype) => datatype.fmt(formatter),
            Self::Bool => formatter.write_str("bool"),
            Self::Other(bytes, format) => write!(formatter, "elements of format {format} and {bytes} bytes"),
        }
    }
}

#[inline]
fn operator(name: &str) -> Result<Operator> {
    use Operator::*;
    Ok(match name {
        "sum" => Sum,
        "product" | "prod" => Product,
        "min" => Min,
        "max" => Max,
        "bitand" => BitAnd,
        "bitor" => BitOr,
        "bitxor" => BitXor,
        "and" => And,
        "or" => Or,
        "xor" => Xor,
        "minloc" => MinLoc,
        "maxloc" => MaxLoc,
        _ => return loosely(name),
    })
}

#[cold]
fn loosely(name: &str) -> Result<Operator> {
    let tidy = name.trim().to_lowercase();
    if tidy != name {
        return operator(&tidy);
    }
    let names: Vec<String> = Operator::ALL.iter().map(Operator::to_string).collect();
    refuse!("{name:?} is no operator; choose from {}", names.join(", "))
}
