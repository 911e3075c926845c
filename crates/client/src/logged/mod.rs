//! Logged writes, which go straight to the log.

#[cfg(feature = "logged")]
mod appender;
#[cfg(feature = "logged")]
mod map;
#[cfg(feature = "logged")]
mod write;

#[cfg(feature = "logged")]
pub(crate) use self::map::Logs;
#[cfg(not(feature = "logged"))]
pub(crate) use self::without_brokers::Logs;

#[cfg(not(feature = "logged"))]
mod without_brokers {
    use tokio::time::Instant;

    use crate::part::Part;
    use crate::{Error, Mutation, Outcome, Result, WriteLevel};

    #[derive(Default)]
    pub(crate) struct Logs {}

    impl Logs {
        pub(crate) fn add_own_writes(&self, _: Option<&[u8]>, _: &mut seiwal_model::Token) {}
    }

    impl Part {
        pub(crate) async fn log_first(
            &self,
            writes: &[Mutation],
            level: WriteLevel,
            _: Instant,
        ) -> Option<Vec<Result<Outcome>>> {
            let refusal = || Error::invalid("logged writes need the feature `logged` of seiwal-client");
            (level == WriteLevel::Logged).then(|| vec![Err(refusal()); writes.len()])
        }
    }
}
