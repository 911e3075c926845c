//! Reads one datum, in time and memory that its size bounds.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;

use super::schema::{Schema, Type};
use crate::value::Value;

const MOST_DEPTH: usize = 64;
const MOST_DECIMAL_BYTES: usize = 256;

type Result<T> = std::result::Result<T, String>;

pub(super) fn read<'e>(schema: &'e Schema, datum: &'e [u8]) -> Result<Value<'e>> {
    // Nulls take no bytes, so a short event could claim billions.
    let mut reader = Reader { types: &schema.types, rest: datum, allowance: 10_000 + 4 * datum.len() };
    let value = reader.value(schema.root, 0)?;
    if reader.rest.is_empty() { Ok(value) } else { Err(format!("{} bytes are left over", reader.rest.len())) }
}

struct Reader<'e> {
    types: &'e [Type],
    rest: &'e [u8],
    /// How many more values it will build.
    allowance: usize,
}

impl<'e> Reader<'e> {
    fn value(&mut self, place: usize, depth: usize) -> Result<Value<'e>> {
        self.allowance = self.allowance.checked_sub(1).ok_or("it claims too many values")?;
        if depth > MOST_DEPTH {
            return Err(format!("it is nested more than {MOST_DEPTH} deep"));
        }
        Ok(match &self.types[place] {
            Type::Null => Value::Null,
            Type::Boolean => match self.fixed()? {
                [byte @ (0 | 1)] => Value::Boolean(byte == 1),
                _ => return Err("a boolean is neither 0 nor 1".to_owned()),
            },
            Type::Whole => Value::Number(self.whole()?.to_string().into()),
            Type::Float => Value::Number(format!("{:?}", f32::from_le_bytes(self.fixed()?)).into()),
            Type::Double => Value::Number(format!("{:?}", f64::from_le_bytes(self.fixed()?)).into()),
            Type::Text => Value::Text(self.text()?.into()),
            &Type::Bytes { size, scale } => match (self.bytes(size)?, scale) {
                (bytes, None) => Value::Bytes(bytes.into()),
                (bytes, Some(scale)) if bytes.len() <= MOST_DECIMAL_BYTES => Value::Text(
                    BigDecimal::new(BigInt::from_signed_bytes_be(bytes), scale as i64).to_plain_string().into(),
                ),
                _ => return Err(format!("a decimal has more than {MOST_DECIMAL_BYTES} bytes")),
            },
            Type::Enum(symbols) => Value::Text(self.choice(symbols)?.into()),
            Type::Union(branches) => {
                let branch = *self.choice(branches)?;
                self.value(branch, depth + 1)?
            }
            &Type::Array(item) => Value::List(self.blocks(|reader| reader.value(item, depth + 1))?),
            &Type::Map(item) => {
                Value::Record(self.blocks(|reader| Ok((reader.text()?.into(), reader.value(item, depth + 1)?)))?)
            }
            Type::Record(fields) => {
                let field = |(name, place): &'e (String, usize)| Ok((name.into(), self.value(*place, depth + 1)?));
                Value::Record(fields.iter().map(field).collect::<Result<_>>()?)
            }
        })
    }

    /// Each block starts with a count, which if it is negative is followed by the block's size.
    fn blocks<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        loop {
            let count = match self.whole()? {
                0 => return Ok(items),
                count @ ..0 => self.whole().map(|_| count.unsigned_abs())?,
                count => count as u64,
            };
            for _ in 0..count {
                items.push(item(self)?);
            }
        }
    }

    /// A varint, in zigzag.
    fn whole(&mut self) -> Result<i64> {
        let mut bits = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let [byte] = self.fixed()?;
            bits |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok((bits >> 1) as i64 ^ -((bits & 1) as i64));
            }
        }
        Err("a number is too long".to_owned())
    }

    fn choice<T>(&mut self, choices: &'e [T]) -> Result<&'e T> {
        let index = self.whole()?;
        choices.get(index as usize).ok_or_else(|| format!("it takes choice {index} of {}", choices.len()))
    }

    /// Without a `size`, they start with theirs.
    fn bytes(&mut self, size: Option<usize>) -> Result<&'e [u8]> {
        let size = if let Some(size) = size { size } else { self.whole()? as usize };
        Ok(self.rest.split_off(..size).ok_or("it ends too soon")?)
    }

    fn fixed<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.bytes(Some(N))?.try_into().expect("they are that many"))
    }

    fn text(&mut self) -> Result<&'e str> {
        str::from_utf8(self.bytes(None)?).map_err(|_| "a string is not UTF-8".to_owned())
    }
}
