//! Who may come in, and what each may do. Every port is an [`Entrance`], and all ask the same [`Access`].

mod entrance;
mod policy;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use seiwal_model::printable;
use seiwal_tls::read_text;

pub use self::entrance::{Entrance, Obstacle, Origin};
use self::policy::Policy;
pub use self::policy::{Right, Scope, User, new_token};

/// The user of whoever shows no credentials.
pub const ANONYMOUS: &str = "anonymous";

/// The users of an access file. The default has no file, and lets anyone do anything.
#[derive(Default)]
pub struct Access(Option<File>);

struct File {
    path: PathBuf,
    own_name: String,
    policy: ArcSwap<Policy>,
}

impl File {
    fn parse(path: &Path, text: &str, own_name: &str) -> Result<Arc<Policy>, String> {
        Policy::parse(text, own_name).map(Arc::new).map_err(|problem| format!("{}: {problem}", path.display()))
    }
}

impl Access {
    /// `own_name` is that in this process's certificate. Whoever has it may do anything.
    pub fn load(path: &Path, own_name: &str) -> Result<Self, String> {
        let policy = File::parse(path, &read_text(path)?, own_name)?.into();
        Ok(Self(Some(File { path: path.to_owned(), own_name: own_name.to_owned(), policy })))
    }

    /// `None` if nobody is checked.
    pub fn own_name(&self) -> Option<&str> {
        Some(&self.0.as_ref()?.own_name)
    }

    /// The user's grants as they are now. `None` if nobody is checked.
    pub fn user(&self, name: &str) -> Result<Option<Arc<User>>, String> {
        let stranger = || match name {
            ANONYMOUS => "credentials are needed: a client certificate, or over HTTP a token".to_owned(),
            _ => format!("the user '{}' is not in the access file", printable(name.as_bytes())),
        };
        self.0.as_ref().map(|file| file.policy.load().user(name).ok_or_else(stranger)).transpose()
    }

    /// The name of the user who has the token.
    pub fn bearer(&self, token: &[u8]) -> Option<Arc<str>> {
        self.0.as_ref()?.policy.load().bearer(token)
    }

    /// Takes up each change to the file within a second, for ever. One that is faulty changes nothing.
    pub async fn follow(&self) {
        let Some(File { path, own_name, policy }) = &self.0 else { return std::future::pending().await };
        let mut known = None;
        loop {
            let own = path.clone();
            let Ok(text) = tokio::task::spawn_blocking(move || read_text(&own)).await else { return };
            if known.as_ref() != Some(&text) {
                match text.clone().and_then(|text| File::parse(path, &text, own_name)) {
                    Ok(new) => {
                        policy.store(new);
                        tracing::info!("the users are as in {}", path.display());
                    }
                    Err(problem) => tracing::error!("the users stay as they were: {problem}"),
                }
                known = Some(text);
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}
