//! The element types and operators of reductions.

use std::fmt;

/// The type of a reduction's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum Datatype {
    /// A signed 8-bit integer.
    I8,
    /// A signed 16-bit integer.
    I16,
    /// A signed 32-bit integer.
    I32,
    /// A signed 64-bit integer.
    I64,
    /// An unsigned 8-bit integer.
    U8,
    /// An unsigned 16-bit integer.
    U16,
    /// An unsigned 32-bit integer.
    U32,
    /// An unsigned 64-bit integer.
    U64,
    /// IEEE 754 binary16.
    F16,
    /// bfloat16, the upper half of an `f32`.
    Bf16,
    /// IEEE 754 binary32.
    F32,
    /// IEEE 754 binary64.
    F64,
    /// Two `f32`: the real part, then the imaginary part.
    Complex32,
    /// Two `f64`: the real part, then the imaginary part.
    Complex64,
    /// A value with its location: `struct { float value; int32_t index; }`.
    F32I32,
    /// A value with its location: `struct { double value; int32_t index; }`.
    F64I32,
    /// A value with its location: `struct { int16_t value; int32_t index; }`.
    I16I32,
    /// A value with its location: `struct { int32_t value; int32_t index; }`.
    I32I32,
    /// A value with its location: `struct { int64_t value; int32_t index; }`.
    I64I32,
    /// A value with its location, both `f32`, as Fortran's `MPI_2REAL`.
    F32F32,
    /// A value with its location, both `f64`, as Fortran's `MPI_2DOUBLE_PRECISION`.
    F64F64,
}

impl Datatype {
    /// Every value, in the order of the discriminants.
    pub const ALL: &'static [Self] = &[
        Self::I8,
        Self::I16,
        Self::I32,
        Self::I64,
        Self::U8,
        Self::U16,
        Self::U32,
        Self::U64,
        Self::F16,
        Self::Bf16,
        Self::F32,
        Self::F64,
        Self::Complex32,
        Self::Complex64,
        Self::F32I32,
        Self::F64I32,
        Self::I16I32,
        Self::I32I32,
        Self::I64I32,
        Self::F32F32,
        Self::F64F64,
    ];

    /// The size of one element, padding included.
    #[inline]
    pub const fn bytes(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64
            | Self::U64
            | Self::F64
            | Self::Complex32
            | Self::F32I32
            | Self::I16I32
            | Self::I32I32
            | Self::F32F32 => 8,
            Self::Complex64 | Self::F64I32 | Self::I64I32 | Self::F64F64 => 16,
        }
    }

    /// Whether the bracketing of a reduction can change the bits of its result.
    ///
    /// A value with a location is only ever compared, so it is not a float in this sense.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64 | Self::Complex32 | Self::Complex64)
    }
}

impl fmt::Display for Datatype {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::I8 => "i8",
            Self::I16 => "i16",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::U8 => "u8",
            Self::U16 => "u16",
            Self::U32 => "u32",
            Self::U64 => "u64",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::Complex32 => "complex32",
            Self::Complex64 => "complex64",
            Self::F32I32 => "f32_i32",
            Self::F64I32 => "f64_i32",
            Self::I16I32 => "i16_i32",
            Self::I32I32 => "i32_i32",
            Self::I64I32 => "i64_i32",
            Self::F32F32 => "f32_f32",
            Self::F64F64 => "f64_f64",
        })
    }
}

/// How a reduction combines two elements. Each is commutative, bit for bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum Operator {
    /// Addition. Integers wrap.
    Sum,
    /// Multiplication. Integers wrap.
    Product,
    /// The lesser value. A NaN wins, and -0 is below +0.
    Min,
    /// The greater value. A NaN wins, and +0 is above -0.
    Max,
    /// Bitwise and.
    BitAnd,
    /// Bitwise or.
    BitOr,
    /// Bitwise exclusive or.
    BitXor,
    /// 1 if both integers are non-zero, otherwise 0.
    And,
    /// 1 if either integer is non-zero, otherwise 0.
    Or,
    /// 1 if exactly one integer is non-zero, otherwise 0.
    Xor,
    /// The lesser value with its index. A tie takes the lower index.
    MinLoc,
    /// The greater value with its index. A tie takes the lower index.
    MaxLoc,
}

impl Operator {
    /// Every value, in the order of the discriminants.
    pub const ALL: &'static [Self] = &[
        Self::Sum,
        Self::Product,
        Self::Min,
        Self::Max,
        Self::BitAnd,
        Self::BitOr,
        Self::BitXor,
        Self::And,
        Self::Or,
        Self::Xor,
        Self::MinLoc,
        Self::MaxLoc,
    ];
}

impl fmt::Display for Operator {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Sum => "sum",
            Self::Product => "product",
            Self::Min => "min",
            Self::Max => "max",
            Self::BitAnd => "bitand",
            Self::BitOr => "bitor",
            Self::BitXor => "bitxor",
            Self::And => "and",
            Self::Or => "or",
            Self::Xor => "xor",
            Self::MinLoc => "minloc",
            Self::MaxLoc => "maxloc",
        })
    }
}
