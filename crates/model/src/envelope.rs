//! The envelope around every stored message: four magic bytes, a CRC-32 of the rest, a format version, the message.

use bytes::{BufMut, Bytes};
use prost::Message;

const MAGIC: &[u8; 4] = b"\x89SWL";
const VERSION: u8 = 1;
const CHECKED_FROM: usize = 8;
const HEADER_BYTES: usize = 9;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is not in Seiwal's format")]
    Foreign,
    #[error("its checksum does not match")]
    Damaged,
    #[error("it has format version {0}, and this release reads only version {VERSION}")]
    Version(u8),
    #[error("its message is malformed: {0}")]
    Malformed(#[from] prost::DecodeError),
}

pub fn seal(message: &impl Message) -> Bytes {
    let mut bytes = Vec::with_capacity(HEADER_BYTES + message.encoded_len());
    bytes.put_slice(MAGIC);
    bytes.put_u32(0);
    bytes.put_u8(VERSION);
    message.encode_raw(&mut bytes);
    let checksum = crc32fast::hash(&bytes[CHECKED_FROM..]);
    bytes[MAGIC.len()..CHECKED_FROM].copy_from_slice(&checksum.to_be_bytes());
    bytes.into()
}

pub fn open<M: Message + Default>(bytes: &Bytes) -> Result<M, Error> {
    if bytes.len() < HEADER_BYTES || !bytes.starts_with(MAGIC) {
        return Err(Error::Foreign);
    }
    if bytes[MAGIC.len()..CHECKED_FROM] != crc32fast::hash(&bytes[CHECKED_FROM..]).to_be_bytes() {
        return Err(Error::Damaged);
    }
    match bytes[CHECKED_FROM] {
        VERSION => Ok(M::decode(bytes.slice(HEADER_BYTES..))?),
        other => Err(Error::Version(other)),
    }
}

/// The checksum by which a cursor recognises a log record, sealed or not.
pub fn checksum(record: &[u8]) -> u32 {
    crc32fast::hash(record)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Record;

    #[test]
    fn every_flipped_bit_is_noticed() {
        let record = Record { clock: 7, incarnation: Bytes::from_static(b"0123456789abcdef"), ..Record::default() };
        let sealed = seal(&record);
        assert_eq!(open(&sealed), Ok(record));
        for bit in 0..sealed.len() * 8 {
            let mut bytes = sealed.to_vec();
            bytes[bit / 8] ^= 1 << (bit % 8);
            let expected = if bit < 32 { Error::Foreign } else { Error::Damaged };
            assert_eq!(open::<Record>(&bytes.into()), Err(expected));
        }
    }

    #[test]
    fn a_newer_version_is_refused_by_number() {
        let bytes = [&MAGIC[..], &crc32fast::hash(&[2]).to_be_bytes(), &[2]].concat();
        assert_eq!(open::<Record>(&bytes.into()), Err(Error::Version(2)));
    }
}
