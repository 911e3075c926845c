//! Seeding a replica from another node's, for a cluster that has no checkpoint to start it from.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use seiwal_model::{Listing, OpenCopyCall, ReadCopyCall, listing};
use seiwal_store::Store;
use seiwal_wire::Exception;
use seiwal_wire::frame::Payload;
use tokio::time::{Instant, sleep};

use crate::data_dir::{Scratch, failed, names};
use crate::peers::Peer;
use crate::runtime::offload;
use crate::{DataDir, Fault};

const PIECE_BYTES: u64 = 4 << 20;
/// How long a call may take, and how long a copy is kept between calls.
const PATIENCE: Duration = Duration::from_secs(60);

struct Offer {
    files: Scratch,
    listing: Listing,
}

/// The copies that other nodes are fetching, with the time at which each expires.
#[derive(Default)]
pub(crate) struct Copies(Mutex<BTreeMap<u64, (Arc<Offer>, Instant)>>);

impl Copies {
    pub(crate) async fn open(&self, dir: &DataDir, store: Arc<Store>) -> Result<Listing, Fault> {
        let (files, id) = (dir.scratch(), fastrand::u64(..));
        let copy = move || {
            store.copy_to(files.path())?;
            let describe = |name: String| {
                let path = files.path().join(&name);
                Ok(listing::File { size: fs::metadata(&path).map_err(failed("read", &path))?.len(), name })
            };
            let listed = names(files.path())?.into_iter().map(describe).collect::<Result<_, Fault>>()?;
            Ok::<_, Fault>(Arc::new(Offer { files, listing: Listing { id, files: listed } }))
        };
        let offer = offload(copy).await?;
        self.0.lock().insert(id, (offer.clone(), Instant::now() + PATIENCE));
        Ok(offer.listing.clone())
    }

    /// Asking for the file after the last ends the copy.
    pub(crate) async fn read(&self, call: ReadCopyCall) -> Result<Vec<u8>, Fault> {
        let offer = self.0.lock().remove(&call.id).ok_or_else(|| Fault::Passing("the copy has expired".to_owned()))?.0;
        let Some(file) = offer.listing.files.get(call.file as usize) else { return Ok(Vec::new()) };
        let path = offer.files.path().join(&file.name);
        self.0.lock().insert(call.id, (offer, Instant::now() + PATIENCE));
        offload(move || {
            let mut piece = Vec::new();
            let mut read = || {
                let mut file = File::open(&path)?;
                file.seek(SeekFrom::Start(call.offset))?;
                file.take(PIECE_BYTES).read_to_end(&mut piece)
            };
            read().map_err(failed("read", &path)).map(|_| piece)
        })
        .await
    }

    pub(crate) async fn expire(&self) {
        loop {
            sleep(PATIENCE).await;
            self.0.lock().retain(|_, (_, expiry)| *expiry > Instant::now());
        }
    }
}

/// Fills the directory `into` with a copy of the peer's replica, synced.
pub(crate) async fn fetch(peer: &Peer, shard: u64, into: &Path) -> Result<(), Fault> {
    let fault =
        |exception: Exception| Fault::Passing(format!("cannot copy it from {}: {}", peer.address(), exception.text));
    let call = |method, payload| peer.call(method, payload, true, Instant::now() + PATIENCE);
    let listing = call("OpenCopy", Payload::of(&OpenCopyCall { shard })).await.and_then(|reply| reply.decode());
    let Listing { id, files } = listing.map_err(fault)?;
    for (index, listing::File { name, size }) in (0..).zip(&files) {
        if Path::new(name).file_name() != Some(name.as_ref()) {
            return Err(fault(Exception::invalid(format!("{name:?} is not a file's name"))));
        }
        let (path, mut offset) = (into.join(name), 0);
        loop {
            let read = Payload::of(&ReadCopyCall { id, file: index, offset });
            let piece = call("ReadCopy", read).await.map_err(fault)?.cells;
            if piece.len() as u64 != PIECE_BYTES.min(size - offset) {
                return Err(fault(Exception::invalid(format!("{name} has changed its size"))));
            }
            offset += piece.len() as u64;
            let (path, is_last) = (path.clone(), offset == *size);
            let append = move || {
                let write = || {
                    let mut file = File::options().create(true).append(true).open(&path)?;
                    file.write_all(&piece).and_then(|()| if is_last { file.sync_all() } else { Ok(()) })
                };
                write().map_err(failed("write", &path))
            };
            offload(append).await?;
            if is_last {
                break;
            }
        }
    }
    let _ = call("ReadCopy", Payload::of(&ReadCopyCall { id, file: files.len() as u32, offset: 0 })).await;
    Ok(())
}
