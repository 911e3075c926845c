/// Hybrid logical time, which orders all writes to a row, everywhere: milliseconds since 1970 in the upper 44 bits, then
/// 6 bits for the origin, and a counter.
///
/// The origin is zero, or the cluster's id among a linked table's partners. It stands above the counter so that no other
/// cluster's write falls between the steps of a mutation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp(pub u64);

impl Stamp {
    pub const MOST_ORIGINS: u32 = 63;
    const BELOW_MS_BITS: u32 = 20;
    const COUNTER_BITS: u32 = 14;
    /// The year 2248. Later clocks are cut back to it, which leaves the counter room never to overflow.
    const LAST_MS: u64 = (1 << 43) - 1;

    pub fn from_ms(ms: u64) -> Self {
        Self(ms.min(Self::LAST_MS) << Self::BELOW_MS_BITS)
    }

    pub fn ms(self) -> i64 {
        (self.0 >> Self::BELOW_MS_BITS) as i64
    }

    pub fn origin(self) -> u32 {
        (self.0 >> Self::COUNTER_BITS) as u32 & Self::MOST_ORIGINS
    }

    /// The least stamp of `origin` that is not before this one.
    #[must_use]
    pub fn of_origin(self, origin: u32) -> Self {
        if self.origin() == origin {
            return self;
        }
        let ms = self.ms() as u64 + u64::from(self.origin() > origin);
        Self(ms << Self::BELOW_MS_BITS | u64::from(origin) << Self::COUNTER_BITS)
    }

    /// The stamp of the same origin after both this one and `other`.
    #[must_use]
    pub fn past(self, other: Self) -> Self {
        Self(self.max(other).0 + 1).of_origin(self.origin())
    }

    /// The stamp after this one, for a writer whose clock reads `clock_ms`.
    #[must_use]
    pub fn next(self, clock_ms: u64) -> Self {
        Self::from_ms(clock_ms).max(Self(self.0 + 1)).of_origin(self.origin())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stamps_follow_the_clock_but_never_back() {
        let first = Stamp::default().next(1000);
        let second = first.next(900);
        assert!(second > first);
        assert_eq!((first.ms(), second.ms(), second.next(1001).ms()), (1000, 1000, 1001));
        assert!(Stamp::from_ms(u64::MAX).next(u64::MAX) > Stamp::from_ms(u64::MAX));
    }

    #[test]
    fn a_stamp_keeps_its_origin() {
        let [low, high] = [2, 5].map(|origin| Stamp::from_ms(1000).of_origin(origin));
        assert_eq!((low.past(high).ms(), low.past(high).origin()), (1001, 2));
        assert_eq!(high.past(low), Stamp(high.0 + 1));
        let last = (0..1 << 14).fold(low, |stamp, _| stamp.next(0));
        assert_eq!((last.ms(), last.origin()), (1001, 2));
    }
}
