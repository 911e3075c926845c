//! Turns clients' puts, deletes, increments and appends into mutations for the log.

use bytes::Bytes;
use prost::Message;
use seiwal_model::edit::Kind;
use seiwal_model::limits::{FAMILY_NAME_BYTES, ROW_KEY_BYTES};
use seiwal_model::row::Cell;
use seiwal_model::{Condition, Edit, Mutation, Nonce, Schema, Source, Step, printable};

use crate::{Class, Exception, attribute, cells, comparator, filter, number, pb};

/// The timestamp by which a client leaves the choice to the server.
pub const LATEST: i64 = i64::MAX;
/// By the scope of a delete.
pub const SCOPES: [Kind; 4] = [Kind::DeleteVersion, Kind::DeleteColumn, Kind::DeleteFamily, Kind::DeleteFamilyVersion];

pub const NUMBER: &str = "seiwal.number";
/// On a mutation, the name of its source. On a get, it asks where that source should resume.
pub const SOURCE: &str = "seiwal.source";
const OFFSET: &str = "seiwal.offset";
const PART: &str = "seiwal.part";
const RESUME: &str = "seiwal.resume";

/// The attribute by which a client gives a mutation its writer and sequence number, so that a repeat is dropped.
pub fn numbered(writer: u64, sequence: u64) -> pb::Named {
    pb::Named::new(NUMBER, [writer, sequence].map(u64::to_be_bytes).concat())
}

/// The attributes that name a mutation's source.
pub fn sourced(source: Source) -> impl Iterator<Item = pb::Named> {
    let numbers = [(OFFSET, source.offset), (PART, source.part.into()), (RESUME, source.resume)];
    let numbers = numbers.map(|(name, number)| pb::Named::new(name, number.to_be_bytes().to_vec()));
    numbers.into_iter().chain([pb::Named::new(SOURCE, source.name)])
}

fn source(attributes: &[pb::Named]) -> Result<Option<Source>, Exception> {
    let (name, offset) = match (attribute(attributes, SOURCE), number(attributes, OFFSET)?) {
        (Some(name), Some(offset)) => (Bytes::copy_from_slice(name), offset),
        (None, None) => return Ok(None),
        _ => return Err(Exception::invalid(format!("the attributes {SOURCE} and {OFFSET} go together"))),
    };
    let part = number(attributes, PART)?.unwrap_or(0).try_into();
    let part = part.map_err(|_| Exception::invalid(format!("the attribute {PART} must be less than 2^32")))?;
    Ok(Some(Source { name, offset, part, resume: number(attributes, RESUME)?.unwrap_or(0) }))
}

/// One atomic mutation of a row, from its parts and their shares of the cell block.
pub fn build(
    schema: &Schema,
    parts: &[(&pb::Mutation, &Bytes)],
    condition: Option<&pb::Condition>,
    nonce_group: u64,
) -> Result<Mutation, Exception> {
    let mut mutation = Mutation { steps: Vec::with_capacity(parts.len()), ..Mutation::default() };
    let mut row = condition.map(|condition| condition.row.clone());
    for (part, block) in parts {
        let mut check_row = |key: &[u8], owner: &Bytes| match &row {
            Some(row) if row != key => Err(two_rows(row, key)),
            Some(_) => Ok(()),
            None => {
                row = Some(owner.slice_ref(key));
                Ok(())
            }
        };
        if let Some(key) = &part.row {
            check_row(key, key)?;
        }
        let mut edits = Vec::with_capacity(part.cells_in_block() as usize);
        for found in cells::read(block) {
            let cell = untagged(found?)?;
            check_row(cell.row, block)?;
            let (qualifier, value) = (block.slice_ref(cell.qualifier), block.slice_ref(cell.value));
            edits.push(edit(
                kind_of(part, cell.kind)?,
                family_id(schema, cell.family)?,
                qualifier,
                cell.timestamp,
                value,
            ));
        }
        add_inline_edits(schema, part, &mut edits)?;
        if let Some(nonce) = part.nonce.filter(|&nonce| nonce != 0) {
            mutation.nonce.get_or_insert(Nonce { group: nonce_group, nonce });
        }
        if let Some(number) = attribute(&part.attributes, NUMBER) {
            let wrong = |_| Exception::invalid(format!("the attribute {NUMBER} must have 16 bytes"));
            let number = u128::from_be_bytes(number.try_into().map_err(wrong)?);
            (mutation.writer, mutation.sequence) = ((number >> 64) as u64, number as u64);
        }
        mutation.source = mutation.source.or(source(&part.attributes)?);
        mutation.steps.push(step(part, edits)?);
    }
    mutation.row = row.unwrap_or_default();
    mutation.condition = condition.map(|condition| parse_condition(schema, condition)).transpose()?;
    mutation.check().map_err(Exception::invalid)?;
    Ok(mutation)
}

/// Moves a mutation's cells from the front of a call's block into the message.
pub fn inline(part: &mut pb::Mutation, block: &mut Bytes) -> Result<(), Exception> {
    let block = cells::take(block, part.cells_in_block.take().unwrap_or(0))?;
    for found in cells::read(&block) {
        let cell = untagged(found?)?;
        kind_of(part, cell.kind)?;
        let row = part.row.get_or_insert_with(|| block.slice_ref(cell.row));
        if row != cell.row {
            return Err(two_rows(row, cell.row));
        }
        let value = pb::mutation::Value {
            qualifier: Some(block.slice_ref(cell.qualifier)),
            value: Some(block.slice_ref(cell.value)),
            timestamp: Some(cell.timestamp as u64),
            delete_scope: SCOPES.iter().position(|&scope| scope == cell.kind).map(|scope| scope as i32),
        };
        part.add(cell.family, value);
    }
    Ok(())
}

impl pb::Mutation {
    /// A copy to send. A put's cells go in the call's block, which costs both sides far less than messages do. Any that
    /// would not fit a block's lengths stay, for the server to refuse.
    pub fn for_call(&self, block: &mut Vec<u8>) -> Self {
        let fits = |family: &pb::mutation::Family| family.name.len() <= FAMILY_NAME_BYTES && !family.values.is_empty();
        let is_sound = self.row().len() <= ROW_KEY_BYTES && !self.families.is_empty() && self.families.iter().all(fits);
        if self.kind() != pb::mutation::Kind::Put || !is_sound {
            return self.clone();
        }
        let mut count = 0;
        for family in &self.families {
            for value in &family.values {
                let timestamp = value.timestamp.or(self.timestamp).map_or(LATEST, |timestamp| timestamp as i64);
                let (row, family, qualifier, value) = (self.row(), &family.name[..], value.qualifier(), value.value());
                Cell { row, family, qualifier, timestamp, kind: Kind::Put, value }.write(block);
                count += 1;
            }
        }
        let (row, attributes) = (self.row.clone(), self.attributes.clone());
        Self { row, attributes, families: Vec::new(), cells_in_block: Some(count), ..*self }
    }

    pub fn accumulates(&self) -> bool {
        matches!(self.kind(), pb::mutation::Kind::Increment | pb::mutation::Kind::Append)
    }

    pub fn add(&mut self, family: &[u8], value: pb::mutation::Value) {
        match self.families.iter_mut().find(|known| known.name == family) {
            Some(known) => known.values.push(value),
            None => {
                self.families.push(pb::mutation::Family { name: Bytes::copy_from_slice(family), values: vec![value] })
            }
        }
    }
}

fn untagged(found: cells::BlockCell<'_>) -> Result<Cell<'_>, Exception> {
    match found.ttl_ms()? {
        None => Ok(found.cell),
        Some(_) => Err(Exception::unsupported("a TTL in a cell's tag, in place of one on its mutation,")),
    }
}

fn two_rows(one: &[u8], other: &[u8]) -> Exception {
    Exception::invalid(format!("one mutation names rows '{}' and '{}'", printable(one), printable(other)))
}

pub(crate) fn edit(kind: Kind, family: u32, qualifier: Bytes, timestamp: i64, value: Bytes) -> Edit {
    Edit { kind: kind.into(), family, qualifier, timestamp: (timestamp != LATEST).then_some(timestamp), value }
}

fn add_inline_edits(schema: &Schema, part: &pb::Mutation, edits: &mut Vec<Edit>) -> Result<(), Exception> {
    let is_delete = part.kind() == pb::mutation::Kind::Delete;
    let default_time = part.timestamp.map_or(LATEST, |timestamp| timestamp as i64);
    for family in &part.families {
        let id = family_id(schema, &family.name)?;
        for value in &family.values {
            let scope = SCOPES.get(value.delete_scope() as usize).copied().filter(|_| is_delete);
            let kind = kind_of(part, scope.unwrap_or(Kind::Put))?;
            let time = value.timestamp.map_or(default_time, |timestamp| timestamp as i64);
            let bytes = |bytes: &Option<Bytes>| bytes.clone().unwrap_or_default();
            edits.push(edit(kind, id, bytes(&value.qualifier), time, bytes(&value.value)));
        }
    }
    if is_delete && edits.is_empty() {
        edits.push(edit(Kind::DeleteFamily, Edit::EVERY_FAMILY, Bytes::new(), default_time, Bytes::new()));
    }
    Ok(())
}

fn kind_of(part: &pb::Mutation, cell_type: Kind) -> Result<Kind, Exception> {
    use pb::mutation::Kind as Call;
    Ok(match (part.kind.and_then(|kind| Call::try_from(kind).ok()), cell_type) {
        (Some(Call::Put), Kind::Put) => Kind::Put,
        (Some(Call::Increment), Kind::Put) => Kind::Increment,
        (Some(Call::Append), Kind::Put) => Kind::Append,
        (Some(Call::Delete), marker) if marker != Kind::Put => marker,
        (call, _) => {
            return Err(Exception::unsupported(format_args!("a cell of type {cell_type:?} in a {call:?} mutation")));
        }
    })
}

fn step(part: &pb::Mutation, edits: Vec<Edit>) -> Result<Step, Exception> {
    // Ignoring these would show the cells to readers that they were meant to be kept from.
    if let Some(name) = ["VISIBILITY", "acl"].into_iter().find(|name| attribute(&part.attributes, name).is_some()) {
        return Err(Exception::unsupported(format_args!("cell-level security (the attribute {name})")));
    }
    let ttl = attribute(&part.attributes, "_ttl").map(|ttl| ttl.try_into().map(i64::from_be_bytes));
    let ttl = ttl.transpose().map_err(|_| Exception::invalid("the attribute _ttl must have 8 bytes"))?;
    Ok(Step {
        edits,
        ttl_ms: lifetime(ttl),
        time: part.times.map(Into::into),
        quiet: attribute(&part.attributes, "_rr_") == Some(&[0]),
    })
}

/// A cell's own TTL, from the way in which HBase gives it.
pub(crate) fn lifetime(ttl_ms: Option<i64>) -> Option<u64> {
    ttl_ms.filter(|&ttl| ttl != i64::MAX).map(|ttl| ttl.max(0) as u64)
}

fn parse_condition(schema: &Schema, condition: &pb::Condition) -> Result<Condition, Exception> {
    let time = condition.times.map(Into::into);
    if let Some(named) = &condition.filter {
        filter::parse(named, 0)?;
        return Ok(Condition { filter: Some(named.encode_to_vec().into()), time, ..Condition::default() });
    }
    let comparator =
        condition.comparator.as_ref().ok_or_else(|| Exception::invalid("the condition has no comparator"))?;
    Ok(Condition {
        family: family_id(schema, condition.family())?,
        qualifier: condition.qualifier.clone().unwrap_or_default(),
        relation: condition.relation(),
        operand: comparator::operand(comparator)?,
        time,
        filter: None,
    })
}

pub(crate) fn family_id(schema: &Schema, name: &[u8]) -> Result<u32, Exception> {
    schema.family(name).map(|family| family.id).ok_or_else(|| {
        let (family, table) = (printable(name), schema.table_name());
        Class::NoSuchFamily.because(format!("column family '{family}' does not exist in table '{table}'"))
    })
}
