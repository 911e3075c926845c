//! `seiwal import` and `seiwal export`.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, bail};
use tokio::select;
use tokio::signal::ctrl_c;

use crate::connect::Connect;

#[derive(clap::Args)]
pub(crate) struct Import {
    #[command(flatten)]
    job: seiwal_transfer::ImportJob,
    #[command(flatten)]
    connect: Connect,
}

#[derive(clap::Args)]
pub(crate) struct Export {
    #[command(flatten)]
    job: seiwal_transfer::ExportJob,
    #[command(flatten)]
    connect: Connect,
}

pub(crate) async fn import(Import { job, connect }: Import) -> Result<()> {
    let (client, stop) = (connect.client().await?, Arc::new(AtomicBool::new(false)));
    let mut import = pin!(job.run(&client, stop.clone()));
    loop {
        select! {
            summary = &mut import => return summary.map(|summary| eprintln!("{summary}")),
            // The first lets it finish what it has read, so that it can say how far it got.
            _ = ctrl_c() => if stop.swap(true, Ordering::Relaxed) {
                bail!("interrupted twice; it is not known how much was imported");
            },
        }
    }
}

pub(crate) async fn export(Export { job, connect }: Export) -> Result<()> {
    let client = connect.client().await?;
    select! {
        summary = job.run(&client) => match summary {
            // The reader has had enough, as `head` does.
            Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => Ok(()),
            summary => summary.map(|summary| eprintln!("{summary}")),
        },
        // Dropping the export removes its unfinished file.
        _ = ctrl_c() => bail!("interrupted"),
    }
}
