//! How attempts fail, and when the next one is made.

use std::time::Duration;

use seiwal_wire::{Class, Exception};
use tokio::time::{Instant, sleep};

use crate::{Error, Result, rpc};

/// Why one attempt failed.
#[derive(Clone, Debug)]
pub(crate) enum Failure {
    NotSent(String),
    /// It may have been carried out.
    Unanswered(String),
    Answered(Exception),
}

impl Failure {
    pub(crate) fn of(address: &str, error: rpc::Error) -> Self {
        match error {
            rpc::Error::Refused(exception) => Self::Answered(exception),
            other => Self::Unanswered(format!("{address}: {other}")),
        }
    }

    /// Whether the server may be the wrong one, and not merely busy.
    pub(crate) fn is_misdirected(&self) -> bool {
        const BUSY: [Class; 4] = [Class::ResultTooLarge, Class::QueueFull, Class::Dropped, Class::Throttled];
        !matches!(self, Self::Answered(answer) if !answer.class.is_retried() || BUSY.contains(&answer.class))
    }

    pub(crate) fn is_final(&self) -> bool {
        matches!(self, Self::Answered(answer) if !answer.class.is_retried())
    }

    /// For a call that only prepared the caller's own, which has therefore not been sent.
    pub(crate) fn before_sending(self) -> Self {
        self.clone().into_cause().map_or(self, Self::NotSent)
    }

    /// Fails if another attempt would be refused too.
    pub(crate) fn into_cause(self) -> Result<String> {
        match self {
            Self::NotSent(cause) | Self::Unanswered(cause) => Ok(cause),
            Self::Answered(exception) if exception.class.is_retried() => Ok(Error::from(exception).to_string()),
            Self::Answered(exception) => Err(exception.into()),
        }
    }
}

impl From<Exception> for Failure {
    fn from(exception: Exception) -> Self {
        Self::Answered(exception)
    }
}

pub(crate) struct Attempts {
    pub(crate) deadline: Instant,
    start: Instant,
    /// How long the next attempt may take. It starts short, to get away from a frozen server, and grows for slow calls.
    patience: Duration,
    attempt_start: Instant,
}

impl Attempts {
    pub(crate) fn new(deadline: Instant) -> Self {
        let start = Instant::now();
        Self { deadline, start, patience: Duration::from_secs(1), attempt_start: start }
    }

    /// For a call that a repeat would fail.
    pub(crate) fn patient(deadline: Instant) -> Self {
        Self { patience: deadline.saturating_duration_since(Instant::now()), ..Self::new(deadline) }
    }

    /// When to give up on an attempt that starts now and is safe to repeat.
    pub(crate) fn limit(&self) -> Instant {
        self.deadline.min(Instant::now() + self.patience)
    }

    /// Waits before the next attempt, and says whether there is time for one.
    pub(crate) async fn pause(&mut self) -> bool {
        if self.attempt_start.elapsed() > self.patience * 3 / 4 {
            self.patience *= 2;
        }
        let pause = (Duration::from_millis(5) + self.start.elapsed() / 10).min(Duration::from_secs(1));
        sleep(pause.mul_f64(0.5 + fastrand::f64()).min(self.deadline.saturating_duration_since(Instant::now()))).await;
        self.attempt_start = Instant::now();
        self.attempt_start < self.deadline
    }

    /// For a call that is safe to repeat: succeeds when it is time to try again.
    pub(crate) async fn after(&mut self, failure: Failure) -> Result<()> {
        let cause = failure.into_cause()?;
        if self.pause().await { Ok(()) } else { Err(Error::Unavailable(cause)) }
    }
}
