//! The elementwise methods and operators that arrays share with the scalars inside `broadcast`.

/// Calls `$then!` with a `method(arguments) = function;` row for each elementwise method that is
/// not in the rule table, because it is composed from functions that are.
#[doc(hidden)]
#[macro_export]
macro_rules! __composed_functions {
    ($then:ident $($prefix:tt)*) => {
        $then! {
            $($prefix)*
            /// Where this is less than `other`.
            lt(other) = Function::Compare(Compare::Lt);
            /// Where this is at most `other`.
            le(other) = Function::Compare(Compare::Le);
            /// Where this is greater than `other`.
            gt(other) = Function::CompareSwapped(Compare::Lt);
            /// Where this is at least `other`.
            ge(other) = Function::CompareSwapped(Compare::Le);
            /// Where this equals `other`.
            eq(other) = Function::Compare(Compare::Eq);
            /// Where this differs from `other`.
            ne(other) = Function::Compare(Compare::Ne);
            /// Where this is NaN.
            is_nan() = Function::IsNan;
            /// Where this is neither infinite nor NaN.
            is_finite() = Function::IsFinite;
            /// Where this is infinite, or has an infinite part.
            is_infinite() = Function::IsInfinite;
            /// Where the sign bit is set, as it is in −0.
            is_sign_negative() = Function::IsSignNegative;
            /// Rounds to the nearest integer, with halves to the even one. A complex number has
            /// each part rounded.
            round_ties_even() = Function::RoundTiesEven;
            /// The exact quotient, rounded down: Python's `//`. An integer divided by 0 gives 0.
            floor_divide(other) = Function::Discrete(Discrete::FloorDivide);
            /// What `floor_divide` leaves, which has the sign of `other`: Python's `%`. An integer
            /// divided by 0 leaves 0.
            remainder(other) = Function::Discrete(Discrete::Remainder);
            /// The remainder of `self / other` that is not negative. An integer divided by 0 leaves 0.
            rem_euclid(other) = Function::Discrete(Discrete::RemEuclid);
            /// The next float after this in the direction of `other`. Its slope is 1, and 0 in `other`.
            next_after(other) = Function::Discrete(Discrete::NextAfter);
            /// `then` where this mask is true, and `otherwise` elsewhere. The branch not taken
            /// adds nothing to a derivative, even if it is infinite or NaN.
            select(then, otherwise) = Function::Select;
            /// `self.maximum(low).minimum(high)`.
            clamp(low, high) = Function::Clamp;
            /// `self * factor + term`, rounded once for real floats.
            mul_add(factor, term) = Function::MulAdd;
            /// The real part.
            re() = Function::Re;
            /// The imaginary part: zero for a real number.
            im() = Function::Im;
            /// The complex conjugate.
            conj() = Function::Conj;
            /// The angle of a complex number, in `[−π, π]`. Its slope at 0 is 0.
            arg() = Function::Arg;
            /// `cos x + i sin x`.
            cis() = Function::Cis;
            /// The complex number with this real part and the imaginary part `im`.
            with_im(im) = Function::Complex;
        }
    };
}

/// Defines every elementwise method, with the receiver `$this`, in a type that has
/// `fn elementwise(name, Function, [Self; N]) -> Self`.
macro_rules! elementwise_methods {
    (unary $this:ty; $($(#[$doc:meta])* $variant:ident $method:ident,)*) => {
        elementwise_methods!(rows $this; $($(#[$doc])* $method() = Function::Unary(Unary::$variant);)*);
    };
    (binary $this:ty; $($(#[$doc:meta])* $variant:ident $method:ident,)*) => {
        elementwise_methods!(rows $this; $($(#[$doc])* $method(other) = Function::Binary(Binary::$variant);)*);
    };
    (rows $this:ty; $($(#[$doc:meta])* $method:ident($($operand:ident),*) = $function:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $method(self: $this $(, $operand: impl Into<Self>)*) -> Self {
            Self::elementwise(stringify!($method), $function, [self.into() $(, $operand.into())*])
        }
    )*};
    ($this:ty) => {
        $crate::__unary_functions!(elementwise_methods unary $this;);
        $crate::__binary_functions!(elementwise_methods binary $this;);
        $crate::__composed_functions!(elementwise_methods rows $this;);

        /// Raises this to an integer power. Unlike other numbers, the exponent is compiled into
        /// the kernel.
        #[track_caller]
        pub fn powi(self: $this, exponent: i32) -> Self {
            Self::elementwise("powi", Function::Powi(exponent), [self.into()])
        }

        /// The derivative of [`digamma`](Self::digamma) of that order, which is compiled into the
        /// kernel. [`Scalar::polygamma`](crate::scalar::Scalar::polygamma) states its poles and error.
        #[track_caller]
        pub fn polygamma(self: $this, order: u8) -> Self {
            Self::elementwise("polygamma", Function::Unary(Unary::polygamma(order)), [self.into()])
        }

        /// Converts to `dtype`, as Rust's `as` does. Anything but zero becomes `true`. Complex
        /// numbers convert only to complex types.
        #[track_caller]
        pub fn cast(self: $this, dtype: DType) -> Self {
            Self::elementwise("cast", Function::Cast(Type::strong(dtype)), [self.into()])
        }
    };
}

/// Implements the operators of `$this`, whose results have type `$output`: anything that converts
/// to `$output` goes to their right, and `f64` or `Complex64` to their left.
macro_rules! elementwise_operators {
    ($this:ty => $output:ty) => {
        elementwise_operators!(arithmetic $this => $output: Add add, Sub sub, Mul mul, Div div, Rem rem);
        elementwise_operators!(binary $this => $output: BitAnd bitand = Function::Bitwise(Bitwise::And));
        elementwise_operators!(binary $this => $output: BitOr bitor = Function::Bitwise(Bitwise::Or));
        elementwise_operators!(binary $this => $output: BitXor bitxor = Function::Bitwise(Bitwise::Xor));
        elementwise_operators!(binary $this => $output: Shl shl = Function::Discrete(Discrete::ShiftLeft));
        elementwise_operators!(binary $this => $output: Shr shr = Function::Discrete(Discrete::ShiftRight));
        elementwise_operators!(unary $this => $output: Neg neg = Function::Unary(Unary::Neg));
        elementwise_operators!(unary $this => $output: Not not = Function::Not);
    };
    (arithmetic $this:ty => $output:ty: $($operator:ident $method:ident),*) => {$(
        elementwise_operators!(binary $this => $output: $operator $method = Function::Binary(Binary::$operator));
        elementwise_operators!(left f64, $this => $output: $operator $method);
        elementwise_operators!(left num_complex::Complex64, $this => $output: $operator $method);
    )*};
    (binary $this:ty => $output:ty: $operator:ident $method:ident = $function:expr) => {
        impl<'a, T: Into<$output>> std::ops::$operator<T> for $this {
            type Output = $output;

            #[track_caller]
            fn $method(self, other: T) -> $output {
                <$output>::elementwise(stringify!($method), $function, [self.into(), other.into()])
            }
        }
    };
    (left $number:ty, $this:ty => $output:ty: $operator:ident $method:ident) => {
        impl<'a> std::ops::$operator<$this> for $number {
            type Output = $output;

            #[track_caller]
            fn $method(self, other: $this) -> $output {
                <$output>::from(self).$method(other)
            }
        }
    };
    (unary $this:ty => $output:ty: $operator:ident $method:ident = $function:expr) => {
        impl<'a> std::ops::$operator for $this {
            type Output = $output;

            #[track_caller]
            fn $method(self) -> $output {
                <$output>::elementwise(stringify!($method), $function, [self.into()])
            }
        }
    };
    (assign $this:ty) => {
        elementwise_operators!(assign $this: AddAssign add_assign +, SubAssign sub_assign -,
            MulAssign mul_assign *, DivAssign div_assign /, RemAssign rem_assign %);
    };
    (assign $this:ty: $($operator:ident $method:ident $symbol:tt),*) => {$(
        impl<'a, T: Into<$this>> std::ops::$operator<T> for $this {
            #[track_caller]
            fn $method(&mut self, other: T) {
                *self = Clone::clone(self) $symbol other;
            }
        }
    )*};
}

pub(crate) use {elementwise_methods, elementwise_operators};
