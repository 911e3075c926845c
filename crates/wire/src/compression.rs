//! Cell blocks as Hadoop's codecs compress them.

use std::io::{self, Read, Write};

use bytes::{Buf, BufMut, Bytes};
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use flate2::write::{GzEncoder, ZlibEncoder};
use seiwal_model::limits::REQUEST_BYTES;

use crate::{Class, Exception};

/// What one chunk holds. Even if it grows, it fits the smallest buffer that a client's codec has.
const CHUNK_BYTES: usize = 48 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compressor {
    Gzip,
    Zlib,
    Snappy,
    Lz4,
}

impl Compressor {
    /// By the name of its Java class. HBase's modules have the same codecs as Hadoop, in other packages.
    pub fn named(class: &str) -> Option<Self> {
        Some(match class.strip_prefix("org.apache.hadoop.")?.rsplit('.').next()? {
            "GzipCodec" | "ReusableStreamGzipCodec" => Self::Gzip,
            "DefaultCodec" | "DeflateCodec" => Self::Zlib,
            "SnappyCodec" => Self::Snappy,
            "Lz4Codec" => Self::Lz4,
            _ => return None,
        })
    }

    pub fn compress(self, block: &[u8]) -> Bytes {
        self.try_compress(block).expect("it writes to memory, in small chunks").into()
    }

    fn try_compress(self, block: &[u8]) -> io::Result<Vec<u8>> {
        let (mut out, level) = (Vec::new(), flate2::Compression::fast());
        match self {
            Self::Gzip => GzEncoder::new(&mut out, level).write_all(block)?,
            Self::Zlib => ZlibEncoder::new(&mut out, level).write_all(block)?,
            Self::Snappy | Self::Lz4 => {
                for chunk in block.chunks(CHUNK_BYTES) {
                    let packed = match self {
                        Self::Snappy => snap::raw::Encoder::new().compress_vec(chunk)?,
                        _ => lz4_flex::block::compress(chunk),
                    };
                    out.put_u32(chunk.len() as u32);
                    out.put_u32(packed.len() as u32);
                    out.extend(packed);
                }
            }
        }
        Ok(out)
    }

    pub fn expand(self, block: &[u8]) -> Result<Bytes, Exception> {
        let (mut out, room) = (Vec::new(), REQUEST_BYTES as u64 + 1);
        let read = match self {
            Self::Gzip => MultiGzDecoder::new(block).take(room).read_to_end(&mut out),
            Self::Zlib => ZlibDecoder::new(block).take(room).read_to_end(&mut out),
            Self::Snappy | Self::Lz4 => self.expand_chunks(block, &mut out),
        };
        match read {
            Ok(..=REQUEST_BYTES) => Ok(out.into()),
            Ok(_) => {
                Err(Class::RequestTooBig.because(format!("its cells expand past the limit of {REQUEST_BYTES} bytes")))
            }
            Err(error) => {
                Err(Exception::invalid(format!("malformed request: its cells are no {self:?} block: {error}")))
            }
        }
    }

    /// Each run has its plain length, and then chunks until that is reached. Returns the length in all, or at once one that is
    /// too great.
    fn expand_chunks(self, mut rest: &[u8], out: &mut Vec<u8>) -> io::Result<usize> {
        /// Neither codec packs more bytes than this into one.
        const MOST_GAIN: usize = 256;
        while !rest.is_empty() {
            let (mut filled, end) = (out.len(), out.len() + rest.try_get_u32()? as usize);
            if end > REQUEST_BYTES {
                return Ok(end);
            }
            out.resize(end.min(filled + rest.len() * MOST_GAIN), 0);
            while filled < end {
                let length = rest.try_get_u32()? as usize;
                let chunk = rest.split_off(..length).ok_or(io::ErrorKind::UnexpectedEof)?;
                filled += match self {
                    Self::Snappy => snap::raw::Decoder::new().decompress(chunk, &mut out[filled..])?,
                    _ => lz4_flex::block::decompress_into(chunk, &mut out[filled..]).map_err(io::Error::other)?,
                };
            }
        }
        Ok(out.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_reads_back_and_a_cut_one_is_an_error() {
        let mut rng = fastrand::Rng::with_seed(1);
        let block: Vec<_> = (0..100_000).map(|_| rng.u8(..4)).collect();
        for compressor in [Compressor::Gzip, Compressor::Zlib, Compressor::Snappy, Compressor::Lz4] {
            let packed = compressor.compress(&block);
            assert!(compressor.expand(&packed).unwrap() == block, "{compressor:?}");
            assert_eq!(compressor.expand(&packed[..packed.len() / 3]).unwrap_err().class, Class::DoNotRetry);
        }
    }

    #[test]
    fn a_claim_past_the_limit_is_refused_unread() {
        assert_eq!(Compressor::Snappy.expand(&u32::MAX.to_be_bytes()).unwrap_err().class, Class::RequestTooBig);
    }
}
