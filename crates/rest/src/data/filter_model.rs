//! A scanner's filter, from its JSON to what HBase's Java client would send.

use bytes::Bytes;
use prost::Message;
use seiwal_wire::filter::{PACKAGE, comparing};
use seiwal_wire::pb::filters::{self, Number, Wrapper};
use seiwal_wire::pb::{Empty, Named};

use crate::bodies::{Bits, Chance, Dependent, Fuzzy, fuzzy};
use crate::codec::{Fields, number};
use crate::fault::{Fault, Result};

/// In the order of their numbers.
const RELATIONS: &[&str] = &["LESS", "LESS_OR_EQUAL", "EQUAL", "NOT_EQUAL", "GREATER_OR_EQUAL", "GREATER", "NO_OP"];

const FIELDS: &str = "type op comparator value filters limit offset family qualifier ifMissing latestVersion minColumn \
    minColumnInclusive maxColumn maxColumnInclusive dropDependentColumn chance prefixes ranges timestamps fuzzyKeys";

pub(super) fn parse(json: &str) -> Result<Named> {
    filter(Fields::of("the filter", &Fields::parse("the filter", json)?)?)
}

fn filter(fields: Fields<'_>) -> Result<Named> {
    let class = fields.need("type", Fields::text).map_err(|fault| fault.within("a filter"))?;
    let state = state(&class, fields).map_err(|fault| fault.within(&class))?;
    Ok(object(&class, state))
}

fn state(class: &str, fields: Fields<'_>) -> Result<Vec<u8>> {
    fields.allow_only(&FIELDS.split(' ').collect::<Vec<_>>())?;
    let members = || fields.objects("filters").map(|member| filter(member?)).collect::<Result<Vec<_>>>();
    let count = |key| fields.need(key, Fields::number::<u32>).map(|count| count.min(i32::MAX as u32) as i32);
    Ok(match class {
        "FirstKeyOnlyFilter" => Empty {}.encode_to_vec(),
        "KeyOnlyFilter" => Number { value: Some(0) }.encode_to_vec(),
        "ColumnCountGetFilter" => Number { value: Some(count("limit")?.into()) }.encode_to_vec(),
        "PageFilter" => {
            let rows = fields.need("value", Fields::number::<u64>)?;
            Number { value: Some(rows.try_into().unwrap_or(i64::MAX)) }.encode_to_vec()
        }
        "ColumnPaginationFilter" => {
            filters::ColumnPage { limit: count("limit")?, offset: Some(count("offset")?), from: None }.encode_to_vec()
        }
        "PrefixFilter" | "ColumnPrefixFilter" | "InclusiveStopFilter" => wrap(fields.need("value", Fields::bytes)?),
        "MultipleColumnPrefixFilter" => {
            let mut parts = fields.all_bytes("prefixes")?;
            parts.sort_unstable();
            parts.dedup();
            Wrapper { parts }.encode_to_vec()
        }
        "ColumnRangeFilter" => range(fields, ["minColumn", "maxColumn"], false)?,
        "MultiRowRangeFilter" => {
            let ranges = fields.objects("ranges").map(|one| Ok(range(one?, ["startRow", "stopRow"], true)?.into()));
            Wrapper { parts: ranges.collect::<Result<_>>()? }.encode_to_vec()
        }
        "RowFilter" | "FamilyFilter" | "QualifierFilter" | "ValueFilter" => wrap(comparison(fields)?.encode_to_vec()),
        "SingleColumnValueFilter" => single_column(fields)?,
        "SingleColumnValueExcludeFilter" => wrap(single_column(fields)?),
        "DependentColumnFilter" => Dependent {
            comparison: comparison(fields)?.encode_to_vec().into(),
            family: fields.need("family", Fields::bytes)?,
            qualifier: fields.bytes("qualifier")?,
            drop_column: fields.flag("dropDependentColumn")?.unwrap_or(false),
        }
        .encode_to_vec(),
        "TimestampsFilter" => {
            let values = fields.texts("timestamps").map(|text| number("a timestamp", text?.as_bytes()));
            let mut values = values.collect::<Result<Vec<i64>>>()?;
            values.sort_unstable();
            values.dedup();
            filters::Timestamps { values }.encode_to_vec()
        }
        "RandomRowFilter" => Chance { value: fields.need("chance", Fields::number)? }.encode_to_vec(),
        "FuzzyRowFilter" => {
            let keys = fields.objects("fuzzyKeys").map(|key| fuzzy_key(key?)).collect::<Result<_>>()?;
            Fuzzy { keys, is_second_form: true }.encode_to_vec()
        }
        "FilterList" => {
            let operator = 1 + operator(fields, &["MUST_PASS_ALL", "MUST_PASS_ONE"])?;
            filters::List { operator, members: members()? }.encode_to_vec()
        }
        "SkipFilter" | "WhileMatchFilter" => {
            wrap(members()?.first().ok_or_else(|| Fault::bad("filters is missing"))?.encode_to_vec())
        }
        _ => return Err(Fault::bad("the JSON filter model has no such type")),
    })
}

fn object(class: &str, state: Vec<u8>) -> Named {
    Named::new(&format!("{PACKAGE}{class}"), state)
}

fn wrap(part: impl Into<Bytes>) -> Vec<u8> {
    Wrapper { parts: vec![part.into()] }.encode_to_vec()
}

/// Where `op` is among `names`.
fn operator(fields: Fields<'_>, names: &[&str]) -> Result<i32> {
    let op = fields.need("op", Fields::text)?;
    let position = names.iter().position(|name| *name == op);
    Ok(position.ok_or_else(|| Fault::not_a(&format!("one of {}", names.join(", ")), "op", &*op))? as i32)
}

/// Ranges of rows have the same fields as those of columns.
fn range(fields: Fields<'_>, [low, high]: [&str; 2], includes_low: bool) -> Result<Vec<u8>> {
    let range = filters::ColumnRange {
        low: fields.bytes(low)?,
        include_low: fields.flag(&format!("{low}Inclusive"))?.or(Some(includes_low)),
        high: fields.bytes(high)?,
        include_high: fields.flag(&format!("{high}Inclusive"))?.or(Some(false)),
    };
    Ok(range.encode_to_vec())
}

fn single_column(fields: Fields<'_>) -> Result<Vec<u8>> {
    let filters::Comparison { relation, comparator } = comparison(fields)?;
    let single = filters::SingleColumn {
        family: Some(fields.need("family", Fields::bytes)?),
        qualifier: fields.bytes("qualifier")?,
        relation,
        comparator: comparator.unwrap_or_default(),
        drop_if_missing: fields.flag("ifMissing")?.or(Some(false)),
        newest_only: fields.flag("latestVersion")?.or(Some(true)),
    };
    Ok(single.encode_to_vec())
}

fn comparison(fields: Fields<'_>) -> Result<filters::Comparison> {
    let comparator = comparator(fields.need("comparator", Fields::object)?).map_err(|fault| fault.within("comparator"));
    Ok(filters::Comparison { relation: operator(fields, RELATIONS)?, comparator: Some(comparator?) })
}

fn comparator(fields: Fields<'_>) -> Result<Named> {
    const DOT_ALL: i32 = 32;
    fields.allow_only(&["type", "value", "op"])?;
    let class = fields.need("type", Fields::text)?;
    let (bytes, text) = (|| fields.need("value", Fields::bytes), || fields.need("value", Fields::text));
    let state = match &*class {
        "BinaryComparator" | "BinaryPrefixComparator" => return Ok(comparing(&class, &bytes()?)),
        "BitComparator" => {
            let operator = 1 + operator(fields, &["AND", "OR", "XOR"])?;
            Bits { operand: wrap(bytes()?).into(), operator }.encode_to_vec()
        }
        "NullComparator" => Empty {}.encode_to_vec(),
        "RegexStringComparator" => {
            filters::Regex { source: text()?.into(), flags: DOT_ALL, charset: "UTF-8".to_owned() }.encode_to_vec()
        }
        "SubstringComparator" => wrap(text()?.to_lowercase()),
        other => return Err(Fault::not_a("a comparator of the JSON filter model", "type", other)),
    };
    Ok(object(&class, state))
}

/// Users mark a fixed byte with 0 and a free one with 1. Java sends 255 and 2 for them, and 0 as a free byte's value.
fn fuzzy_key(fields: Fields<'_>) -> Result<fuzzy::Key> {
    const FREE: u8 = 2;
    let (key, mask) = (fields.need("key", Fields::bytes)?, fields.need("mask", Fields::bytes)?);
    if key.len() != mask.len() {
        return Err(Fault::bad(format!("a key has {} bytes and its mask {}", key.len(), mask.len())));
    }
    let convert = |&mark: &u8| [u8::MAX, FREE].get(usize::from(mark)).copied().unwrap_or(mark);
    let mask: Bytes = mask.iter().map(convert).collect();
    let key = key.iter().zip(&mask[..]).map(|(&byte, &mark)| if mark == FREE { 0 } else { byte }).collect();
    Ok(fuzzy::Key { key, mask })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::base64;

    /// Each line has a filter's JSON, and in base64 the `toByteArray()` of what HBase's gateway builds from it.
    #[test]
    fn states_are_those_of_the_java_client() {
        let lines: Vec<_> = include_str!("filter_states.txt").lines().filter_map(|line| line.split_once(' ')).collect();
        assert_eq!(lines.len(), 9);
        for (json, state) in lines {
            assert_eq!(base64::encode(parse(json).unwrap().value()), state, "{json}");
        }
    }
}
