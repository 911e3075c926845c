//! The filters that go by row keys alone, and can say where the next match may be.

use std::ops::Bound;

use bytes::Bytes;

#[derive(Clone, Debug)]
enum Rule {
    Prefix(Bytes),
    /// Ascending and apart. Each has its first key, and the first beyond it unless it has no end.
    Ranges(Vec<(Vec<u8>, Option<Vec<u8>>)>),
    /// How a key may start, with `None` for any byte. None ends in that.
    Patterns(Vec<Vec<Option<u8>>>),
}

#[derive(Clone, Debug)]
pub struct Keys {
    rule: Rule,
    /// `None` until it has been shown the row's key.
    matches: Option<bool>,
    /// After a key that does not match: where to go on.
    hint: Option<Vec<u8>>,
    is_done: bool,
}

/// The first key after all that start with `prefix`.
fn beyond(prefix: &[u8]) -> Option<Vec<u8>> {
    let mut end = prefix[..=prefix.iter().rposition(|&byte| byte < u8::MAX)?].to_vec();
    *end.last_mut()? += 1;
    Some(end)
}

/// Where `key` first departs from `pattern`. A key that is too short does so at its end.
fn departure(pattern: &[Option<u8>], key: &[u8]) -> Option<usize> {
    (0..pattern.len()).find(|&at| key.get(at).is_none_or(|&byte| pattern[at].is_some_and(|fixed| fixed != byte)))
}

/// The nearest start of a key that fits `pattern` and comes after `key`, which does not fit.
fn next_fit(pattern: &[Option<u8>], key: &[u8], reversed: bool) -> Option<Vec<u8>> {
    let at = departure(pattern, key)?;
    let is_key_less = key.get(at).is_none_or(|&byte| Some(byte) < pattern[at]);
    let mut next = key[..at].to_vec();
    if is_key_less == reversed {
        let step = |byte: u8| if reversed { byte.checked_sub(1) } else { byte.checked_add(1) };
        let (free, byte) =
            (0..at).rev().filter(|&at| pattern[at].is_none()).find_map(|at| Some((at, step(key[at])?)))?;
        next.truncate(free);
        next.push(byte);
    }
    next.extend(pattern[next.len()..].iter().map(|byte| byte.unwrap_or(if reversed { u8::MAX } else { 0 })));
    if reversed { beyond(&next) } else { Some(next) }
}

impl Rule {
    fn matches(&self, key: &[u8]) -> bool {
        match self {
            Self::Prefix(prefix) => key.starts_with(prefix),
            Self::Ranges(ranges) => {
                let begun = &ranges[..ranges.partition_point(|(first, _)| **first <= *key)];
                begun.last().is_some_and(|(_, end)| end.as_deref().is_none_or(|end| key < end))
            }
            Self::Patterns(patterns) => patterns.iter().any(|pattern| departure(pattern, key).is_none()),
        }
    }

    /// For a key that does not match: one that lies between it and the next match, if there can be any.
    fn hint(&self, key: &[u8], reversed: bool) -> Option<Vec<u8>> {
        match self {
            Self::Prefix(prefix) if reversed => beyond(prefix).filter(|_| *key > **prefix),
            Self::Prefix(prefix) => (*key < **prefix).then(|| prefix.to_vec()),
            Self::Ranges(ranges) => {
                let (begun, ahead) = ranges.split_at(ranges.partition_point(|(first, _)| **first <= *key));
                if reversed { begun.last()?.1.clone() } else { Some(ahead.first()?.0.clone()) }
            }
            Self::Patterns(patterns) => {
                let fits = patterns.iter().filter_map(|pattern| next_fit(pattern, key, reversed));
                if reversed { fits.max() } else { fits.min() }
            }
        }
    }
}

impl Keys {
    fn new(rule: Rule) -> Self {
        Self { rule, matches: None, hint: None, is_done: false }
    }

    pub fn with_prefix(prefix: Bytes) -> Self {
        Self::new(Rule::Prefix(prefix))
    }

    /// The ranges may come in any order, and overlap.
    pub fn in_ranges(ranges: impl IntoIterator<Item = (Bound<Bytes>, Bound<Bytes>)>) -> Self {
        let edge = |bound: Bound<Bytes>, is_high: bool| match (bound, is_high) {
            (Bound::Included(key), false) | (Bound::Excluded(key), true) => Some(key.to_vec()),
            (Bound::Included(key) | Bound::Excluded(key), _) => Some([&key[..], &[0]].concat()),
            (Bound::Unbounded, _) => None,
        };
        let ranges = ranges.into_iter().map(|(low, high)| (edge(low, false).unwrap_or_default(), edge(high, true)));
        let mut ranges: Vec<_> = ranges.filter(|(first, end)| end.as_ref().is_none_or(|end| first < end)).collect();
        ranges.sort_unstable();
        ranges.dedup_by(|(first, later_end), (_, end)| {
            let overlaps = end.as_ref().is_none_or(|end| *first <= *end);
            if overlaps {
                *end = end.take().zip(later_end.take()).map(|(one, other)| one.max(other));
            }
            overlaps
        });
        Self::new(Rule::Ranges(ranges))
    }

    /// Keys that start like any of the patterns, in which `None` stands for any byte. A key must reach as far as the last
    /// byte that is given.
    pub fn like(mut patterns: Vec<Vec<Option<u8>>>) -> Self {
        for pattern in &mut patterns {
            while pattern.pop_if(|byte| byte.is_none()).is_some() {}
        }
        Self::new(Rule::Patterns(patterns))
    }

    pub(super) fn prefix(&self) -> Option<&Bytes> {
        if let Rule::Prefix(prefix) = &self.rule { Some(prefix) } else { None }
    }

    pub(super) fn hint(&self) -> Option<&[u8]> {
        self.hint.as_deref()
    }

    pub(super) fn is_done(&self) -> bool {
        self.is_done
    }

    pub(super) fn reset(&mut self) {
        (self.matches, self.hint) = (None, None);
    }

    /// Takes the next key of the scan, and says whether it matches.
    pub(super) fn visit(&mut self, key: &[u8], reversed: bool) -> bool {
        let matches = self.matches(key);
        if !matches {
            self.hint = self.rule.hint(key, reversed);
            self.is_done = self.hint.is_none();
        }
        matches
    }

    pub(super) fn matches(&mut self, key: &[u8]) -> bool {
        *self.matches.get_or_insert_with(|| self.rule.matches(key))
    }

    pub(super) fn rejects_row(&self) -> bool {
        self.matches != Some(true)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::ops::RangeBounds;

    use fastrand::Rng;

    use super::*;

    const BYTES: [u8; 4] = [0, 1, 254, 255];

    fn key(rng: &mut Rng) -> Bytes {
        (0..rng.usize(1..=4)).map(|_| BYTES[rng.usize(..4)]).collect()
    }

    type Oracle = Box<dyn Fn(&Bytes) -> bool>;

    /// A filter, and what it means.
    fn filter(rng: &mut Rng) -> (Keys, Oracle) {
        match rng.u8(..3) {
            0 => {
                let prefix = key(rng);
                (Keys::with_prefix(prefix.clone()), Box::new(move |key| key.starts_with(&prefix)))
            }
            1 => {
                let mut bound = || match rng.u8(..9) {
                    0 => Bound::Unbounded,
                    1..5 => Bound::Included(key(rng)),
                    _ => Bound::Excluded(key(rng)),
                };
                let ranges: Vec<_> = (0..3).map(|_| (bound(), bound())).collect();
                (Keys::in_ranges(ranges.clone()), Box::new(move |key| ranges.iter().any(|range| range.contains(key))))
            }
            _ => {
                let mut pattern = || key(rng).iter().map(|&byte| rng.bool().then_some(byte)).collect::<Vec<_>>();
                let patterns = vec![pattern(), pattern()];
                let fits = |pattern: &[Option<u8>], key: &Bytes| {
                    pattern.iter().enumerate().all(|(at, byte)| byte.is_none() || key.get(at) == byte.as_ref())
                };
                (Keys::like(patterns.clone()), Box::new(move |key| patterns.iter().any(|pattern| fits(pattern, key))))
            }
        }
    }

    #[test]
    fn following_the_hints_finds_exactly_the_keys_that_match() {
        let (mut rng, mut passed_over) = (Rng::with_seed(1), 0);
        for _ in 0..2000 {
            let ((mut keys, means), reversed) = (filter(&mut rng), rng.bool());
            let mut stored = Vec::from_iter((0..40).map(|_| key(&mut rng)).collect::<BTreeSet<_>>());
            if reversed {
                stored.reverse();
            }
            let mut found = Vec::new();
            for key in &stored {
                if keys.is_done()
                    || keys.hint().is_some_and(|hint| if reversed { **key > *hint } else { **key < *hint })
                {
                    passed_over += 1;
                    continue;
                }
                keys.reset();
                found.extend(keys.visit(key, reversed).then(|| key.clone()));
            }
            stored.retain(means);
            assert_eq!(found, stored, "{keys:?}, reversed: {reversed}");
        }
        assert!(passed_over > 20_000, "{passed_over}");
    }
}
