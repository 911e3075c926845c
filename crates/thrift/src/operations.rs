//! What reads and writes have in common: the checks that HBase's Java client makes before it sends one, and batches.

use bytes::Bytes;
use prost::Message;
use seiwal_model::limits::{REQUEST_BYTES, ROW_KEY_BYTES};
use seiwal_wire::mutation::NUMBER;
use seiwal_wire::pb;

use crate::fault::{Fault, Result};
use crate::wire::Pairs;

pub(crate) type Attributes = Pairs<Bytes, Bytes>;

/// A call's operations go to the cluster together up to this size, and beyond it in turns.
const BATCH_BYTES: usize = 8 << 20;
/// Room for what the client adds to an operation.
const ENVELOPE_BYTES: usize = 1 << 20;
/// That one operation may name. Each of its columns is looked up among them.
const MOST_FAMILIES: usize = 1000;

pub(crate) fn row_key(row: Bytes) -> Result<Bytes> {
    if !(1..=ROW_KEY_BYTES).contains(&row.len()) {
        return Err(Fault::illegal(format!("a row key has 1 to {ROW_KEY_BYTES} bytes, not {}", row.len())));
    }
    Ok(row)
}

pub(crate) fn timestamp(timestamp: i64) -> Result<u64> {
    timestamp.try_into().map_err(|_| Fault::illegal(format!("the timestamp {timestamp} is negative")))
}

pub(crate) fn check_families(count: usize) -> Result<()> {
    if count > MOST_FAMILIES {
        return Err(Fault::illegal(format!("an operation names more than {MOST_FAMILIES} column families")));
    }
    Ok(())
}

/// Ignoring it would show cells to readers that they were meant to be kept from.
pub(crate) fn cell_security(what: &str) -> Fault {
    Fault::unsupported(format_args!("cell-level security ({what})"))
}

pub(crate) fn attributes(Pairs(pairs): Attributes) -> Result<Vec<pb::Named>> {
    let convert = |(name, value): (Bytes, Bytes)| match &*String::from_utf8_lossy(&name) {
        name @ ("VISIBILITY" | "acl") => Err(cell_security(&format!("the attribute {name}"))),
        // Delete markers would pass for values.
        "_raw_" if value[..] != [0] => Err(Fault::unsupported("a raw scan over Thrift")),
        NUMBER => Err(Fault::illegal(format!("the attribute {NUMBER} is set by the server"))),
        name => Ok(pb::Named::new(name, value)),
    };
    pairs.into_iter().map(convert).collect()
}

/// Checks what Thrift 1 gives once for all of a call's rows, since each row gets a copy.
pub(crate) fn check_copies(rows: usize, columns: &[pb::Columns], attributes: &[pb::Named]) -> Result<()> {
    let columns = columns.iter().map(|one| one.encoded_len() + (2 + one.qualifiers.len()) * size_of::<Bytes>());
    let attributes = attributes.iter().map(|one| one.encoded_len() + size_of_val(one));
    check_size(columns.chain(attributes).sum::<usize>().saturating_mul(rows), "the columns and attributes of all rows")
}

pub(crate) fn check_size(bytes: usize, what: &str) -> Result<()> {
    const LIMIT: usize = REQUEST_BYTES - ENVELOPE_BYTES;
    if bytes > LIMIT {
        return Err(Fault::illegal(format!("{what} come to {bytes} bytes, and the limit is {LIMIT}")));
    }
    Ok(())
}

/// Divides operations, in order, into batches of at most `most`.
pub(crate) fn batches<T: Message>(operations: Vec<T>, most: usize) -> Result<Vec<Vec<T>>> {
    let (mut batches, mut bytes) = (Vec::<Vec<T>>::new(), 0);
    for operation in operations {
        let size = operation.encoded_len();
        check_size(size, "the parts of one operation")?;
        bytes += size;
        match batches.last_mut() {
            Some(batch) if batch.len() < most && bytes <= BATCH_BYTES => batch.push(operation),
            _ => {
                batches.push(vec![operation]);
                bytes = size;
            }
        }
    }
    Ok(batches)
}
