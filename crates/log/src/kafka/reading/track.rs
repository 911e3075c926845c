//! Where one reader's fetching stands, and which consumer should do it.
//!
//! A fetch names every topic of its consumer and cannot be cut short, so no single pace suits all readers:
//!
//! | Mode | Lanes | Left when |
//! |---|---|---|
//! | busy, in which a reader starts | busy | no record has come for a while, or the reader is in a hurry |
//! | settling | both | the quiet lane is seen to fetch the topic, or either lane brings a record to a reader in no hurry |
//! | quiet | quiet | that lane is bringing too many records to readers in no hurry |
//! | stopped, by a failure or a full inbox | none | the reader asks |
//!
//! Whenever a lane takes a topic up, it reads the last record again as an *anchor*. The same offset under the same
//! leader epoch proves that the log below was not replaced meanwhile, and from there on the client checks that itself.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::types::RDKafkaErrorCode as Code;

use super::inbox::Inbox;
use crate::kafka::ffi::{Failure, Fetched, Message};

/// After this long without a record, a busy reader settles.
pub(super) const SILENCE: Duration = Duration::from_millis(250);

/// One of a fetcher's two consumers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lane {
    /// Fetches at a short, fixed interval, or at once if much is waiting.
    Busy,
    /// Waits at the broker, and fetches once for each record.
    Quiet,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Busy,
    Settling,
    Quiet,
    Stopped,
}

/// What one lane is doing for a reader.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Leg {
    Off,
    AwaitingAnchor,
    Reading,
}

/// What a lane must be told.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Order {
    Follow(u64),
    Unfollow,
}

pub(super) struct Track {
    inbox: Arc<Inbox>,
    next: u64,
    /// The leader epoch of the record before `next`, if that was read here and is not known to be trimmed.
    anchor: Option<i32>,
    mode: Mode,
    legs: [Leg; 2],
    last_heard: Instant,
    is_hurried: bool,
}

impl Track {
    pub(super) fn new(inbox: Arc<Inbox>, next: u64, now: Instant) -> Self {
        Self { inbox, next, anchor: None, mode: Mode::Busy, legs: [Leg::Off; 2], last_heard: now, is_hurried: false }
    }

    pub(super) fn is_busy(&self) -> bool {
        self.mode == Mode::Busy
    }

    /// Whether every lane is doing what it should.
    pub(super) fn is_steady(&self) -> bool {
        [Lane::Busy, Lane::Quiet].into_iter().all(|lane| self.wants(lane) == (self.legs[lane as usize] != Leg::Off))
    }

    /// The change that `lane` needs, which the caller must make before it polls that lane again.
    pub(super) fn order(&mut self, lane: Lane) -> Option<Order> {
        let (leg, order) = match (self.wants(lane), self.legs[lane as usize], self.anchor) {
            (true, Leg::Off, Some(_)) => (Leg::AwaitingAnchor, Order::Follow(self.next - 1)),
            (true, Leg::Off, None) => (Leg::Reading, Order::Follow(self.next)),
            (false, Leg::AwaitingAnchor | Leg::Reading, _) => (Leg::Off, Order::Unfollow),
            _ => return None,
        };
        self.legs[lane as usize] = leg;
        Some(order)
    }

    fn wants(&self, lane: Lane) -> bool {
        matches!((self.mode, lane), (Mode::Settling, _) | (Mode::Busy, Lane::Busy) | (Mode::Quiet, Lane::Quiet))
    }

    pub(super) fn resume(&mut self, now: Instant) {
        (self.mode, self.last_heard) = (Mode::Busy, now);
    }

    pub(super) fn hurry(&mut self, is_hurried: bool) {
        self.is_hurried = is_hurried;
        self.tick(self.last_heard);
    }

    pub(super) fn tick(&mut self, now: Instant) {
        if self.is_busy() && (self.is_hurried || now - self.last_heard >= SILENCE) {
            self.mode = Mode::Settling;
        }
    }

    pub(super) fn fail(&mut self, failure: Failure) {
        self.mode = Mode::Stopped;
        self.inbox.fail(failure);
    }

    /// Takes what `lane` has fetched. `may_stay_quiet` is asked about each new record of the quiet lane.
    pub(super) fn receive(
        &mut self,
        lane: Lane,
        fetched: Fetched,
        now: Instant,
        may_stay_quiet: impl FnOnce() -> bool,
    ) {
        let next = self.next;
        match (self.legs[lane as usize], fetched) {
            (Leg::Off, _) => {}
            (_, Fetched::Failed(failure)) => self.fail(failure),

            // The other lane has gone on meanwhile.
            (Leg::AwaitingAnchor, Fetched::Record(record)) if record.offset + 1 < next as i64 => {}
            (Leg::AwaitingAnchor, Fetched::Record(Message { offset, epoch, .. })) => {
                if offset + 1 != next as i64 || self.anchor != Some(epoch) {
                    let why = "the broker no longer has the record that was read before it";
                    return self.fail(Failure::new(Code::LogTruncation, why));
                }
                self.legs[lane as usize] = Leg::Reading;
                self.confirm(lane);
            }
            // A new leader may hold the anchor without knowing yet that it is committed.
            (Leg::AwaitingAnchor, Fetched::End { .. }) => {}
            // Trimming may have taken the anchor and nothing more. If not, the next attempt fails too.
            (Leg::AwaitingAnchor, Fetched::OutOfRange { offset, .. }) if offset + 1 == next => {
                self.anchor = None;
                self.legs = self.legs.map(|leg| if leg == Leg::AwaitingAnchor { Leg::Off } else { leg });
            }

            (Leg::Reading, Fetched::Record(Message { offset, .. })) if offset != next as i64 => {
                let why = format!("it has offset {offset} where {next} should be, after compaction or a transaction");
                self.fail(Failure::new(Code::BadMessage, why));
            }
            (Leg::Reading, Fetched::Record(Message { epoch, value, time_ms, is_append_time, .. })) => {
                if !self.inbox.offer(value.unwrap_or_default(), time_ms.filter(|_| is_append_time)) {
                    self.mode = Mode::Stopped;
                    return;
                }
                (self.next, self.anchor, self.last_heard) = (next + 1, Some(epoch), now);
                self.mode = match (lane, self.mode) {
                    (Lane::Busy, Mode::Settling) if self.is_hurried => {
                        // The quiet lane will bring this record too, as its new anchor.
                        self.legs[Lane::Quiet as usize] = Leg::AwaitingAnchor;
                        Mode::Settling
                    }
                    (Lane::Busy, _) => Mode::Busy,
                    // While settling, the other lane must stop whatever the allowance says, or it would bring this record too.
                    (Lane::Quiet, mode) if self.is_hurried || may_stay_quiet() || mode == Mode::Settling => Mode::Quiet,
                    (Lane::Quiet, _) => Mode::Busy,
                };
            }
            (Leg::Reading, Fetched::End { .. }) => self.confirm(lane),
            (Leg::Reading, Fetched::OutOfRange { offset, failure }) if offset == next => self.fail(failure),

            // It concerns the topic's previous reader, but has stopped the lane for this one.
            (_, Fetched::OutOfRange { .. }) => self.legs[lane as usize] = Leg::Off,
        }
    }

    /// `lane` has been seen to fetch the topic.
    fn confirm(&mut self, lane: Lane) {
        if (self.mode, lane) == (Mode::Settling, Lane::Quiet) {
            self.mode = Mode::Quiet;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EPOCH: i32 = 7;

    fn orders(track: &mut Track) -> [Option<Order>; 2] {
        [Lane::Busy, Lane::Quiet].map(|lane| track.order(lane))
    }

    fn receive(track: &mut Track, lane: Lane, offset: i64, epoch: i32, may_stay_quiet: bool) {
        track.receive(lane, Fetched::Record(Message { offset, epoch, ..Message::default() }), Instant::now(), || {
            may_stay_quiet
        });
    }

    /// A track that has read offset 10 and asked the quiet lane for it again.
    fn settling() -> Track {
        let mut track = Track::new(Arc::new(Inbox::new(Arc::default())), 10, Instant::now());
        assert_eq!(orders(&mut track), [Some(Order::Follow(10)), None]);
        receive(&mut track, Lane::Busy, 10, EPOCH, true);
        assert!(track.inbox.take(|| {}).unwrap().is_ok());
        track.tick(Instant::now() + SILENCE);
        assert_eq!(orders(&mut track), [None, Some(Order::Follow(10))]);
        track
    }

    #[test]
    fn the_busy_lane_is_left_only_once_the_quiet_one_has_the_anchor() {
        let mut track = settling();
        track.receive(Lane::Quiet, Fetched::End { offset: 11 }, Instant::now(), || true);
        assert!(track.is_steady());
        receive(&mut track, Lane::Quiet, 10, EPOCH, true);
        assert_eq!(orders(&mut track), [Some(Order::Unfollow), None]);
        assert!(track.inbox.take(|| {}).is_none());

        receive(&mut track, Lane::Quiet, 11, EPOCH, true);
        assert!(track.is_steady());
        receive(&mut track, Lane::Quiet, 12, EPOCH, false);
        assert_eq!(orders(&mut track), [Some(Order::Follow(12)), Some(Order::Unfollow)]);
    }

    #[test]
    fn a_reader_in_a_hurry_reaches_the_quiet_lane_while_records_keep_coming() {
        let mut track = settling();
        track.hurry(true);
        for (lane, offset) in [(Lane::Busy, 11), (Lane::Quiet, 10), (Lane::Busy, 12), (Lane::Quiet, 11)] {
            receive(&mut track, lane, offset, EPOCH, false);
            assert!(track.is_steady());
        }
        receive(&mut track, Lane::Quiet, 12, EPOCH, false);
        assert_eq!(orders(&mut track), [Some(Order::Unfollow), None]);
        receive(&mut track, Lane::Quiet, 13, EPOCH, false);
        assert!(track.is_steady());
        assert_eq!(std::iter::from_fn(|| track.inbox.take(|| {})).count(), 3);
    }

    #[test]
    fn a_first_record_comes_from_one_lane_only() {
        let mut track = Track::new(Arc::new(Inbox::new(Arc::default())), 0, Instant::now());
        track.tick(Instant::now() + SILENCE);
        assert_eq!(orders(&mut track), [Some(Order::Follow(0)), Some(Order::Follow(0))]);
        receive(&mut track, Lane::Quiet, 0, EPOCH, false);
        assert_eq!(orders(&mut track), [Some(Order::Unfollow), None]);
    }

    #[test]
    fn another_anchor_stops_the_reader() {
        let mut track = settling();
        receive(&mut track, Lane::Quiet, 10, EPOCH + 1, true);
        assert_eq!(orders(&mut track), [Some(Order::Unfollow), Some(Order::Unfollow)]);
        assert_eq!(track.inbox.take(|| {}).unwrap().unwrap_err().code, Code::LogTruncation);
    }

    #[test]
    fn only_the_next_record_being_out_of_range_stops_the_reader() {
        let mut track = settling();
        let mut refuse = |offset| {
            let failure = Code::AutoOffsetReset.into();
            track.receive(Lane::Quiet, Fetched::OutOfRange { offset, failure }, Instant::now(), || true);
            (orders(&mut track), track.inbox.take(|| {}).is_some_and(|taken| taken.is_err()))
        };
        assert_eq!(refuse(3), ([None, Some(Order::Follow(10))], false));
        assert_eq!(refuse(10), ([None, Some(Order::Follow(11))], false));
        assert_eq!(refuse(11), ([Some(Order::Unfollow), Some(Order::Unfollow)], true));
    }
}
