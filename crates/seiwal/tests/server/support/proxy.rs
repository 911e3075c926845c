//! A port that passes connections on to a node, unless it is cut.

use std::net::SocketAddrV4;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::block_on;

/// It closes when it is dropped.
pub(crate) struct Proxy {
    pub(crate) address: String,
    is_cut: watch::Sender<bool>,
}

impl Proxy {
    pub(crate) fn to(target: SocketAddrV4) -> Self {
        let (is_cut, mut watched) = watch::channel(false);
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let serve = async move {
            loop {
                let mut near = tokio::select! {
                    accepted = listener.accept() => accepted.unwrap().0,
                    changed = watched.changed() => if changed.is_ok() { continue } else { return },
                };
                let mut watched = watched.clone();
                tokio::spawn(async move {
                    let pass = async {
                        let mut far = TcpStream::connect(target).await?;
                        near.set_nodelay(true).and_then(|()| far.set_nodelay(true))?;
                        tokio::io::copy_bidirectional(&mut near, &mut far).await
                    };
                    tokio::select! {
                        biased;
                        _ = watched.wait_for(|&is_cut| is_cut) => {}
                        _ = pass => {}
                    }
                });
            }
        };
        block_on(async { drop(tokio::spawn(serve)) });
        Self { address, is_cut }
    }

    pub(crate) fn set_cut(&self, is_cut: bool) {
        self.is_cut.send_replace(is_cut);
    }
}
