//! Compressed bodies.

use std::io::{Read, Write};

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use flate2::{Compression, Crc};
use futures_util::{StreamExt, TryStreamExt, stream};
use seiwal_model::limits::REQUEST_BYTES;

use super::call::check_size;
use super::reply::Chunks;
use crate::fault::{Fault, Result};
use crate::offload;

/// Below this, setting up a compressor costs more than all the rest of a request.
const LEAST_PACKED_BYTES: usize = 1024;
const INFALLIBLE: &str = "a vector takes all that is written";

pub(super) async fn unzip(zipped: Bytes) -> Result<Bytes> {
    const GREATEST_RATIO: usize = 1032;
    let most_bytes = zipped.len().saturating_mul(GREATEST_RATIO);
    let work = move || {
        let mut plain = Vec::new();
        let read = MultiGzDecoder::new(&zipped[..]).take(REQUEST_BYTES as u64 + 1).read_to_end(&mut plain);
        check_size(read.map_err(|error| Fault::bad(format!("the body is not valid gzip: {error}")))? as u64)?;
        Ok(plain.into())
    };
    offload(most_bytes, work).await?
}

pub(super) async fn zip(plain: Bytes) -> Result<Bytes> {
    if plain.len() < LEAST_PACKED_BYTES {
        return Ok(stored(&plain));
    }
    Ok(feed(encoder(), plain).await?.finish().expect(INFALLIBLE).into())
}

/// If `plain` fails, the trailer is never sent.
pub(super) fn zip_stream(plain: Chunks) -> Chunks {
    let step = |state: Option<(Chunks, GzEncoder<Vec<u8>>)>| async {
        let Some((mut plain, encoder)) = state else { return Ok(None) };
        let Some(chunk) = plain.try_next().await? else {
            return Ok(Some((encoder.finish().expect(INFALLIBLE).into(), None)));
        };
        let mut encoder = feed(encoder, chunk).await?;
        Ok(Some((std::mem::take(encoder.get_mut()).into(), Some((plain, encoder)))))
    };
    stream::try_unfold(Some((plain, encoder())), step).boxed()
}

fn encoder() -> GzEncoder<Vec<u8>> {
    GzEncoder::new(Vec::new(), Compression::fast())
}

async fn feed(mut encoder: GzEncoder<Vec<u8>>, plain: Bytes) -> Result<GzEncoder<Vec<u8>>> {
    /// Packing a byte takes about as long as parsing so many.
    const COST: usize = 8;
    offload(plain.len() * COST, move || encoder.write_all(&plain).map(|()| encoder).expect(INFALLIBLE)).await
}

/// A gzip member of one block that is not compressed.
fn stored(plain: &[u8]) -> Bytes {
    const HEADER_AND_LAST_BLOCK: [u8; 11] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff, 1];
    let (length, mut crc) = (plain.len() as u16, Crc::new());
    crc.update(plain);
    let ([size, check], [sum, total]) =
        ([length, !length].map(u16::to_le_bytes), [crc.sum(), crc.amount()].map(u32::to_le_bytes));
    [&HEADER_AND_LAST_BLOCK[..], &size, &check, plain, &sum, &total].concat().into()
}
