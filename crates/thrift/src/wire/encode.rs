//! Writes values.

use bytes::Bytes;
use thrift::Result;
use thrift::protocol::{TFieldIdentifier, TListIdentifier, TMapIdentifier, TOutputProtocol, TStructIdentifier, TType};

use super::Pairs;

pub(crate) trait Encode {
    const KIND: TType;

    fn encode(&self, output: &mut impl TOutputProtocol) -> Result<()>;

    /// Whether a field with this value is left out.
    fn is_absent(&self) -> bool {
        false
    }
}

pub(crate) fn write_struct<O: TOutputProtocol>(
    output: &mut O,
    fields: impl FnOnce(&mut O) -> Result<()>,
) -> Result<()> {
    output.write_struct_begin(&TStructIdentifier { name: String::new() })?;
    fields(output)?;
    output.write_field_stop()?;
    output.write_struct_end()
}

pub(crate) fn write_field<T: Encode>(output: &mut impl TOutputProtocol, id: i16, value: &T) -> Result<()> {
    if value.is_absent() {
        return Ok(());
    }
    output.write_field_begin(&TFieldIdentifier { name: None, field_type: T::KIND, id: Some(id) })?;
    value.encode(output)
}

macro_rules! plain {
    ($($type:ty: $kind:ident, |$value:ident, $output:ident| $write:expr;)*) => {$(
        impl Encode for $type {
            const KIND: TType = TType::$kind;

            fn encode(&self, $output: &mut impl TOutputProtocol) -> Result<()> {
                let $value = self;
                $write
            }
        }
    )*};
}

plain! {
    bool: Bool, |value, output| output.write_bool(*value);
    i8: I08, |value, output| output.write_i8(*value);
    i16: I16, |value, output| output.write_i16(*value);
    i32: I32, |value, output| output.write_i32(*value);
    i64: I64, |value, output| output.write_i64(*value);
    Bytes: String, |value, output| output.write_bytes(value);
    String: String, |value, output| output.write_string(value);
}

/// What a `void` method returns.
impl Encode for () {
    const KIND: TType = TType::Void;

    fn encode(&self, _: &mut impl TOutputProtocol) -> Result<()> {
        Ok(())
    }

    fn is_absent(&self) -> bool {
        true
    }
}

impl<T: Encode> Encode for Option<T> {
    const KIND: TType = T::KIND;

    fn encode(&self, output: &mut impl TOutputProtocol) -> Result<()> {
        self.iter().try_for_each(|value| value.encode(output))
    }

    fn is_absent(&self) -> bool {
        self.is_none()
    }
}

impl<T: Encode> Encode for Vec<T> {
    const KIND: TType = TType::List;

    fn encode(&self, output: &mut impl TOutputProtocol) -> Result<()> {
        output.write_list_begin(&TListIdentifier::new(T::KIND, self.len() as i32))?;
        self.iter().try_for_each(|entry| entry.encode(output))
    }
}

impl<K: Encode, V: Encode> Encode for Pairs<K, V> {
    const KIND: TType = TType::Map;

    fn encode(&self, output: &mut impl TOutputProtocol) -> Result<()> {
        output.write_map_begin(&TMapIdentifier::new(K::KIND, V::KIND, self.0.len() as i32))?;
        self.0.iter().try_for_each(|(key, value)| key.encode(output).and_then(|()| value.encode(output)))
    }
}
