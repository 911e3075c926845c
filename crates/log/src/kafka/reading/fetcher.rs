//! A thread that runs two consumers for many readers.
//!
//! It alone starts, stops and polls them, so nothing fetched for one reader can reach the next one of that topic.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::types::RDKafkaErrorCode as Code;

use super::inbox::Inbox;
use super::track::{Lane, Order, SILENCE, Track};
use crate::kafka::access::Brokers;
use crate::kafka::ffi::{Consumer, Failure};
use crate::kafka::settings;

/// How many messages of one lane are handled before the other lane and the commands get a turn.
const MESSAGES_PER_TURN: usize = 256;
/// The quiet lane may bring a record this often on average. A reader whose record exceeds that becomes busy.
const QUIET_INTERVAL: Duration = Duration::from_millis(20);
/// How many records it may bring at once.
const QUIET_BURST: u32 = 100;

pub(super) enum Command {
    Open { name: Arc<str>, from: u64, inbox: Arc<Inbox> },
    Resume(Arc<str>),
    Hurry(Arc<str>, bool),
    Close(Arc<str>),
    Poll,
    Exit,
}

/// The thread ends when this is dropped.
pub(super) struct Fetcher {
    commands: Sender<Command>,
}

impl Fetcher {
    /// Blocks.
    pub(super) fn start(brokers: &Brokers, site: &str) -> Result<Self, Failure> {
        let (commands, queue) = mpsc::channel();
        let start = |config| {
            let commands = commands.clone();
            Consumer::start(&config, Box::new(move || drop(commands.send(Command::Poll))))
        };
        let lanes = [start(settings::busy_consumer(brokers, site))?, start(settings::quiet_consumer(brokers, site))?];
        let worker = Worker { lanes, tracks: HashMap::new(), allowance: Allowance(Instant::now()) };
        let thread = thread::Builder::new().name("log-fetch".into()).spawn(move || worker.run(&queue));
        thread.map_err(|cause| Failure::new(Code::Fail, cause))?;
        Ok(Self { commands })
    }

    pub(super) fn send(&self, command: Command) {
        self.commands.send(command).expect("the thread runs until it is told to exit");
    }
}

impl Drop for Fetcher {
    fn drop(&mut self) {
        let _ = self.commands.send(Command::Exit);
    }
}

struct Worker {
    /// By [`Lane`].
    lanes: [Consumer; 2],
    tracks: HashMap<Arc<str>, Track>,
    allowance: Allowance,
}

impl Worker {
    fn run(mut self, commands: &Receiver<Command>) {
        let (mut wait, mut next_tick) = (Duration::MAX, Instant::now());
        loop {
            let first = commands.recv_timeout(wait).ok();
            let now = Instant::now();
            for command in first.into_iter().chain(commands.try_iter()) {
                match command {
                    Command::Open { name, from, inbox } => {
                        self.tracks.insert(name.clone(), Track::new(inbox, from, now));
                        self.update(&name, |_| {});
                    }
                    Command::Resume(name) => self.update(&name, |track| track.resume(now)),
                    Command::Hurry(name, is_hurried) => self.update(&name, |track| track.hurry(is_hurried)),
                    Command::Close(name) => {
                        self.tracks.remove(&name);
                        self.lanes.iter_mut().for_each(|lane| lane.unfollow(&name));
                    }
                    Command::Poll => {}
                    Command::Exit => return,
                }
            }
            let drained = [Lane::Quiet, Lane::Busy].map(|lane| (0..MESSAGES_PER_TURN).any(|_| !self.poll(lane, now)));
            if now >= next_tick {
                next_tick = now + SILENCE / 4;
                for (name, track) in &mut self.tracks {
                    track.tick(now);
                    steer(&mut self.lanes, name, track);
                }
            }
            wait = match drained {
                [true, true] if self.tracks.values().any(Track::is_busy) => SILENCE / 4,
                [true, true] => Duration::MAX,
                _ => Duration::ZERO,
            };
        }
    }

    /// Handles one message, if there is one.
    fn poll(&mut self, lane: Lane, now: Instant) -> bool {
        let polled = self.lanes[lane as usize].poll(|name, fetched| {
            let track = self.tracks.get_mut(name)?;
            track.receive(lane, fetched, now, || self.allowance.spend(now));
            (!track.is_steady()).then(|| name.to_owned())
        });
        if let Some(Some(unsteady)) = &polled {
            self.update(unsteady, |_| {});
        }
        polled.is_some()
    }

    fn update(&mut self, name: &str, change: impl FnOnce(&mut Track)) {
        if let Some(track) = self.tracks.get_mut(name) {
            change(track);
            steer(&mut self.lanes, name, track);
        }
    }
}

/// Has the consumers do what the track needs.
fn steer(lanes: &mut [Consumer; 2], name: &str, track: &mut Track) {
    while !track.is_steady() {
        for lane in [Lane::Busy, Lane::Quiet] {
            let consumer = &mut lanes[lane as usize];
            match track.order(lane) {
                Some(Order::Follow(offset)) => consumer.follow(name, offset).unwrap_or_else(|cause| track.fail(cause)),
                Some(Order::Unfollow) => consumer.unfollow(name),
                None => {}
            }
        }
    }
}

/// Limits the quiet lane's records. Holds the time by which those so far will have been paid for.
struct Allowance(Instant);

impl Allowance {
    fn spend(&mut self, now: Instant) -> bool {
        let paid = self.0.max(now) + QUIET_INTERVAL;
        let granted = paid <= now + QUIET_INTERVAL * QUIET_BURST;
        if granted {
            self.0 = paid;
        }
        granted
    }
}
