//! Finding NaN and infinity, which serde_json would write as null.

use serde::ser::{self, Error as _, Serialize, Serializer};
use serde_json::Error;

pub fn all_finite(value: &impl Serialize) -> bool {
    value.serialize(FloatCheck).is_ok()
}

/// A serializer that writes nothing and fails on a float that JSON cannot hold.
#[derive(Clone, Copy)]
struct FloatCheck;

type Checked = Result<(), Error>;

macro_rules! pass {
    ($($method:ident($($type:ty),*) -> $output:ty = $value:expr;)*) => {$(
        fn $method(self, $(_: $type),*) -> Result<$output, Error> {
            Ok($value)
        }
    )*};
    ($($method:ident($($type:ty),*)),*) => {
        pass!($($method($($type),*) -> () = ();)*);
    };
}

macro_rules! look_inside {
    ($($method:ident($($type:ty),*)),*) => {$(
        fn $method<T: Serialize + ?Sized>(self, $(_: $type,)* value: &T) -> Checked {
            value.serialize(self)
        }
    )*};
}

impl Serializer for FloatCheck {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    fn serialize_f32(self, float: f32) -> Checked {
        self.serialize_f64(float.into())
    }

    fn serialize_f64(self, float: f64) -> Checked {
        if float.is_finite() { Ok(()) } else { Err(Error::custom(float)) }
    }

    pass! {
        serialize_bool(bool), serialize_char(char), serialize_str(&str), serialize_bytes(&[u8]),
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64),
        serialize_i128(i128), serialize_u128(u128), serialize_none(), serialize_unit(),
        serialize_unit_struct(&'static str), serialize_unit_variant(&'static str, u32, &'static str)
    }

    pass! {
        serialize_seq(Option<usize>) -> Self = Self;
        serialize_tuple(usize) -> Self = Self;
        serialize_tuple_struct(&'static str, usize) -> Self = Self;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> Self = Self;
        serialize_map(Option<usize>) -> Self = Self;
        serialize_struct(&'static str, usize) -> Self = Self;
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> Self = Self;
    }

    look_inside! {
        serialize_some(),
        serialize_newtype_struct(&'static str),
        serialize_newtype_variant(&'static str, u32, &'static str)
    }
}

macro_rules! compound {
    ($($kind:ident: $($method:ident($($type:ty)?)),*;)*) => {$(
        impl ser::$kind for FloatCheck {
            type Ok = ();
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $type,)? value: &T) -> Checked {
                value.serialize(*self)
            })*

            fn end(self) -> Checked {
                Ok(())
            }
        }
    )*};
}

compound! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key(), serialize_value();
    SerializeStruct: serialize_field(&'static str);
    SerializeStructVariant: serialize_field(&'static str);
}
