//! From a stream of rows to a reply.

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use seiwal_client::Row;

use crate::codec::cells_out::CellWriter;
use crate::fault::{Fault, Result};
use crate::http::Reply;

/// A reply of less than this is sent whole, so that a failure can still have its own status.
const CHUNK_BYTES: usize = 1 << 20;

pub(super) type RowStream = BoxStream<'static, Result<Row>>;

/// `None` if there are no rows.
pub(super) async fn send(mut writer: CellWriter, mut rows: RowStream) -> Result<Option<Reply>> {
    let media = writer.media;
    if fill(&mut writer, &mut rows).await? {
        return Ok(writer.has_rows().then(|| Reply::whole(media, writer.finish())));
    }
    let first = stream::iter([Ok(writer.take())]);
    let rest = stream::try_unfold(Some((writer, rows)), |state| async {
        let Some((mut writer, mut rows)) = state else { return Ok::<_, Fault>(None) };
        let is_done = fill(&mut writer, &mut rows).await?;
        Ok(Some(if is_done { (writer.finish(), None) } else { (writer.take(), Some((writer, rows))) }))
    });
    Ok(Some(Reply::stream(media, first.chain(rest).boxed())))
}

/// Writes a chunk's worth, and returns whether that was all.
async fn fill(writer: &mut CellWriter, rows: &mut (impl Stream<Item = Result<Row>> + Unpin)) -> Result<bool> {
    while writer.buffered() < CHUNK_BYTES {
        let Some(row) = rows.try_next().await? else { return Ok(true) };
        writer.add(&row)?;
    }
    Ok(false)
}

pub(super) fn send_one(mut writer: CellWriter, row: &Row) -> Result<Reply> {
    writer.add(row)?;
    Ok(Reply::whole(writer.media, writer.finish()))
}
