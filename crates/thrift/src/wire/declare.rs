//! Declares structs and methods by their fields' numbers, in place of a Thrift compiler.
//!
//! A field is `NUMBER name: Type`. One that is left out is `None`, an empty list or map, or the default given after
//! `=`; otherwise it is required. Fields that are not declared are skipped.

macro_rules! decodable {
    ($(#[$meta:meta])* $name:ident { $($id:literal $field:ident: $type:ty $(= $default:expr)?),* }) => {
        $(#[$meta])*
        pub(crate) struct $name {
            $(pub(crate) $field: $type,)*
        }

        impl $crate::wire::Decode for $name {
            const KIND: thrift::protocol::TType = thrift::protocol::TType::Struct;

            fn decode(
                input: &mut $crate::wire::Input<'_, impl thrift::protocol::TInputProtocol>,
            ) -> thrift::Result<Self> {
                $(let mut $field = None $(.or_else(|| Some($default)))?;)*
                input.fields(|_input, _id, _kind| {
                    $(if _id == $id {
                        $field = Some(_input.value(_kind, stringify!($field))?);
                        return Ok(true);
                    })*
                    Ok(false)
                })?;
                Ok(Self { $($field: input.or_absent($field, stringify!($field))?,)* })
            }
        }
    };
}

macro_rules! structs {
    ($($(#[$meta:meta])* $name:ident { $($id:literal $field:ident: $type:ty $(= $default:expr)?),* $(,)? })*) => {$(
        $crate::wire::decodable!($(#[$meta])* $name { $($id $field: $type $(= $default)?),* });

        impl $crate::wire::Encode for $name {
            const KIND: thrift::protocol::TType = thrift::protocol::TType::Struct;

            fn encode(&self, output: &mut impl thrift::protocol::TOutputProtocol) -> thrift::Result<()> {
                $crate::wire::write_struct(output, |output| {
                    $($crate::wire::write_field(output, $id, &self.$field)?;)*
                    Ok(())
                })
            }
        }
    )*};
}

/// Replies to `$call` with the value of its method's body, in which the arguments are variables.
macro_rules! methods {
    (
        $call:ident;
        $($($method:literal)|+ ($($id:literal $field:ident: $type:ty $(= $default:expr)?),*) => $body:expr,)*
        _ => $other:expr,
    ) => {
        match $call.method() {
            $($($method)|+ => {
                $crate::wire::decodable!(Arguments { $($id $field: $type $(= $default)?),* });
                let Arguments { $($field),* } = $call.arguments()?;
                let value = &$body;
                $call.reply(0, value);
                Ok(())
            })*
            _ => $other,
        }
    };
}

pub(crate) use {decodable, methods, structs};
