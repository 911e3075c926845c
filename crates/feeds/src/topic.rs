//! A JSON message for each change, keyed by its row.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use seiwal_log::{Message, Publisher};
use seiwal_mapping::{Projection, as_text};
use seiwal_model::changes_call::Form;
use seiwal_model::{Changes, Feed, FeedPosition, RefusedRow, Schema};

use crate::{Sink, Table, Terms, json};

pub struct Topic {
    url: String,
    projection: Option<Projection>,
    publisher: Option<Box<dyn Publisher>>,
}

impl Topic {
    pub fn new(feed: &Feed, schema: &Schema) -> Result<Self> {
        let projection = Projection::of(feed, schema).map_err(|problem| anyhow!(problem))?;
        Ok(Self { url: feed.url.clone(), projection, publisher: None })
    }
}

#[async_trait]
impl Sink for Topic {
    fn terms(&self) -> Terms {
        let columns = self.projection.as_ref().map(Projection::columns).unwrap_or_default();
        Terms { form: Form::Events, columns, batch_bytes: 4 << 20, spacing: Duration::from_millis(20) }
    }

    async fn open(&mut self, _: &dyn Table) -> Result<Option<FeedPosition>> {
        self.publisher = None;
        self.publisher = Some(seiwal_log::publisher(&self.url).await?);
        Ok(None)
    }

    async fn write(&mut self, batch: Changes, table: &dyn Table) -> Result<()> {
        let (mut messages, mut rows, mut refused) = (Vec::new(), Vec::new(), Vec::new());
        for event in batch.events {
            match json::change(&event, self.projection.as_ref()) {
                Ok(value) => {
                    messages.push(Message { key: as_text(&event.row).into_owned(), value: value.into() });
                    rows.push(event.row);
                }
                Err(reason) => refused.push(RefusedRow { row: event.row, reason }),
            }
        }
        for place in self.publisher.as_ref().context("it is not open")?.publish(&messages).await? {
            let reason = format!("its change of {} bytes is too large for a message", messages[place].value.len());
            refused.push(RefusedRow { row: rows[place].clone(), reason });
        }
        table.set_aside(refused).await
    }
}
