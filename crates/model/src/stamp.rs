/// Hybrid logical time: milliseconds since 1970 in the upper 44 bits, and a counter below. It orders all writes to a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp(pub u64);

impl Stamp {
    const COUNTER_BITS: u32 = 20;
    /// The year 2248. Later clocks are cut back to it, which leaves the counter room never to overflow.
    const LAST_MS: u64 = (1 << 43) - 1;

    pub fn from_ms(ms: u64) -> Self {
        Self(ms.min(Self::LAST_MS) << Self::COUNTER_BITS)
    }

    pub fn ms(self) -> i64 {
        (self.0 >> Self::COUNTER_BITS) as i64
    }

    /// The stamp after this one, for a writer whose clock reads `clock_ms`.
    #[must_use]
    pub fn next(self, clock_ms: u64) -> Self {
        Self::from_ms(clock_ms).max(Self(self.0 + 1))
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
}
