//! Table and family settings: their defaults, their meaning, and which of them are refused.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use bytes::Bytes;

use crate::files::Files;
use crate::rules::Keeping;
use crate::zone::{DEGRADE, PLACEMENT, READ_SITES};
use crate::{Family, Rules, Schema, Setting, Settings, TableName, limits, printable};

pub const DEFAULT_NAMESPACE: &str = "default";
pub const SYSTEM_NAMESPACE: &str = "hbase";

/// The table attribute that allows logged writes.
pub const LOGGED: &str = "seiwal.logged";
/// The table attribute that maps a topic's events to its rows.
pub const TOPIC: &str = "seiwal.topic";
/// The table attribute that says how far back it can be restored.
pub const HISTORY: &str = "seiwal.history";

/// The table attribute in which `seiwal migrate` keeps its progress.
pub const MIGRATION: &str = "seiwal.migration";

/// All table attributes that are Seiwal's own.
const OWN_ATTRIBUTES: [&str; 7] = [LOGGED, TOPIC, HISTORY, MIGRATION, PLACEMENT, DEGRADE, READ_SITES];

const DELETE_WINDOW_MS: u64 = 7 * 24 * 3600 * 1000;
const MOST_HISTORY: Duration = Duration::from_hours(366 * 24);
const DEFAULT_REPLICAS: u64 = 2;
const MOST_REPLICAS: u64 = 16;
const DEFAULT_SPLIT_BYTES: u64 = 10 << 30;
/// HBase refuses a smaller `MAX_FILESIZE` too.
const LEAST_SPLIT_BYTES: u64 = 2 << 20;
const FOREVER: u32 = i32::MAX as u32;

/// What HBase reports for a setting that a family left out.
const FAMILY_DEFAULTS: [(&str, &str); 11] = [
    ("BLOCKCACHE", "true"),
    ("BLOCKSIZE", "65536"),
    ("BLOOMFILTER", "ROW"),
    ("COMPRESSION", "NONE"),
    ("DATA_BLOCK_ENCODING", "NONE"),
    ("IN_MEMORY", "false"),
    ("KEEP_DELETED_CELLS", "FALSE"),
    ("MIN_VERSIONS", "0"),
    ("REPLICATION_SCOPE", "0"),
    ("TTL", "2147483647"),
    ("VERSIONS", "1"),
];

impl TableName {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    /// Reads `name` or `namespace:name`.
    pub fn parse(text: &str) -> Self {
        let (namespace, name) = text.split_once(':').unwrap_or((DEFAULT_NAMESPACE, text));
        Self::new(namespace, name)
    }

    /// `namespace:name`, even in the default namespace.
    pub fn full(&self) -> String {
        format!("{}:{}", self.namespace, self.name)
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&if self.namespace == DEFAULT_NAMESPACE { self.name.clone() } else { self.full() })
    }
}

/// Checks a namespace's name, or with `punctuation` a table's. The rules are HBase's.
pub fn check_name(name: &str, punctuation: &[char]) -> Result<(), String> {
    let plain = |c: char| c.is_alphanumeric() || c == '_';
    if name.len() <= 255 && name.starts_with(plain) && name.chars().all(|c| plain(c) || punctuation.contains(&c)) {
        return Ok(());
    }
    Err(format!("'{}' is not a legal name", printable(name.as_bytes())))
}

impl Settings {
    pub fn attribute(&self, key: &str) -> Option<&[u8]> {
        self.attributes.iter().rfind(|setting| setting.key == key).map(|setting| &setting.value[..])
    }

    pub fn is(&self, key: &str, value: &str) -> bool {
        self.attribute(key).is_some_and(|found| found.eq_ignore_ascii_case(value.as_bytes()))
    }

    /// Refuses a key that looks like Seiwal's and is not known, since it is likely to be a typo.
    pub fn check_own_keys(&self, known: &[&str]) -> Result<(), String> {
        let mut keys = self.attributes.iter().chain(&self.configuration).map(|setting| &setting.key);
        match keys
            .find(|key| key.to_ascii_lowercase().starts_with(b"seiwal.") && !known.iter().any(|known| key == known))
        {
            Some(key) => Err(format!("there is no attribute {}, only {}", printable(key), known.join(", "))),
            None => Ok(()),
        }
    }

    /// What the attribute's word stands for.
    pub(crate) fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<T, String> {
        choices.iter().find(|(word, _)| self.is(key, word)).map(|&(_, choice)| choice).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|&(word, _)| word).collect();
            let found = printable(self.attribute(key).unwrap_or_default());
            format!("{key} must be one of {}, not '{found}'", words.join(", "))
        })
    }

    pub(crate) fn number<N: FromStr>(&self, key: &str) -> Result<N, String> {
        let text = self.attribute(key).unwrap_or_default();
        let number = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
        number.ok_or_else(|| format!("{key} must be a whole number, not '{}'", printable(text)))
    }
}

impl Family {
    /// Adds the settings that were left out.
    pub fn fill_defaults(&mut self) {
        let settings = self.settings.get_or_insert_default();
        for (key, value) in FAMILY_DEFAULTS {
            if settings.attribute(key).is_none() {
                settings.attributes.push(Setting { key: Bytes::from(key), value: Bytes::from(value) });
            }
        }
    }

    /// Its rules, or what is wrong with its settings. Defaults must have been filled in.
    pub fn rules(&self) -> Result<Rules, String> {
        self.parse_rules().map_err(|problem| format!("family '{}': {problem}", printable(&self.name)))
    }

    fn parse_rules(&self) -> Result<Rules, String> {
        let illegal = |byte: &u8| byte.is_ascii_control() || b":\\/".contains(byte);
        if !(1..=limits::FAMILY_NAME_BYTES).contains(&self.name.len()) || self.name.iter().any(illegal) {
            return Err("a name has 1 to 127 bytes, and no control character, colon or slash".to_owned());
        }
        let settings = self.settings.as_ref().ok_or("it has no settings")?;
        let keeping = [("FALSE", Keeping::Nothing), ("TRUE", Keeping::Always), ("TTL", Keeping::UntilTtl)];
        let keeping = settings.choice("KEEP_DELETED_CELLS", &keeping)?.into();
        Files::of(settings)?;
        if settings.attribute("ENCRYPTION").is_some() {
            return Err("ENCRYPTION is not supported".to_owned());
        }
        let (max_versions, min_versions) = (settings.number("VERSIONS")?, settings.number::<u32>("MIN_VERSIONS")?);
        if max_versions < min_versions.max(1) {
            return Err(format!("VERSIONS is {max_versions}, but must be at least 1 and at least MIN_VERSIONS"));
        }
        let ttl_ms = match settings.number("TTL")? {
            0 => return Err("TTL must be positive".to_owned()),
            FOREVER.. => None,
            seconds => Some(u64::from(seconds) * 1000),
        };
        let delete_window_ms = if settings.is("NEW_VERSION_BEHAVIOR", "true") { 0 } else { DELETE_WINDOW_MS };
        Ok(Rules { max_versions, min_versions, ttl_ms, delete_window_ms, empties: false, keeping })
    }
}

impl Schema {
    pub fn table_name(&self) -> TableName {
        self.name.clone().unwrap_or_default()
    }

    pub fn family(&self, name: &[u8]) -> Option<&Family> {
        self.families.iter().find(|family| family.name == name)
    }

    pub fn family_by_id(&self, id: u32) -> Option<&Family> {
        self.families.iter().find(|family| family.id == id)
    }

    pub fn is_read_only(&self) -> bool {
        self.settings.as_ref().is_some_and(|settings| settings.is("READONLY", "true"))
    }

    pub fn allows_logged(&self) -> bool {
        self.settings.as_ref().is_some_and(|settings| settings.is(LOGGED, "true"))
    }

    /// The text of its mapping, if the table is over a topic.
    pub fn mapping(&self) -> Option<&[u8]> {
        self.settings.as_ref()?.attribute(TOPIC)
    }

    /// How far back the table can be restored, in milliseconds.
    pub fn history_ms(&self) -> Option<u64> {
        self.parse_history().ok()?.map(|history| history.as_millis() as u64)
    }

    fn parse_history(&self) -> Result<Option<Duration>, String> {
        let parse = |text: &str| humantime::parse_duration(text).ok().filter(|history| *history <= MOST_HISTORY);
        let Some(settings) = &self.settings else { return Ok(None) };
        Ok(settings.parse(HISTORY, "a time of up to a year, such as 24h", parse)?.filter(|history| !history.is_zero()))
    }

    /// Gives it what `other` says of these keys, in place of what it says itself.
    pub fn take_from(&mut self, other: &Self, keys: &[&str]) {
        let is_meant = |setting: &Setting| keys.iter().any(|key| setting.key == key);
        let (own, other) = (self.settings.get_or_insert_default(), other.settings.clone().unwrap_or_default());
        for (list, other) in [(&mut own.attributes, other.attributes), (&mut own.configuration, other.configuration)] {
            list.retain(|setting| !is_meant(setting));
            list.extend(other.into_iter().filter(is_meant));
        }
    }

    /// How many nodes should hold each shard.
    pub fn replicas(&self) -> usize {
        let wanted = self.number("REPLICAS", 1..=MOST_REPLICAS).ok().flatten().unwrap_or(DEFAULT_REPLICAS);
        self.listed_replicas().max(wanted as usize)
    }

    /// How many replicas of each region `hbase:meta` lists.
    pub fn listed_replicas(&self) -> usize {
        self.number("REGION_REPLICATION", 1..=MOST_REPLICAS).ok().flatten().unwrap_or(1) as usize
    }

    /// The size past which a shard splits, or `None` if shards split only on request.
    pub fn split_bytes(&self) -> Option<u64> {
        let is_off = self.settings.as_ref().is_some_and(|settings| {
            let policy = settings.attribute("SPLIT_POLICY").unwrap_or_default();
            settings.is("SPLIT_ENABLED", "false") || policy.ends_with(b".DisabledRegionSplitPolicy")
        });
        let bytes = self.number("MAX_FILESIZE", LEAST_SPLIT_BYTES..=u64::MAX).ok().flatten();
        (!is_off).then_some(bytes.unwrap_or(DEFAULT_SPLIT_BYTES))
    }

    fn number(&self, key: &str, allowed: RangeInclusive<u64>) -> Result<Option<u64>, String> {
        let Some(settings) = self.settings.as_ref().filter(|all| all.attribute(key).is_some()) else { return Ok(None) };
        match settings.number(key)? {
            number if number < *allowed.start() => Err(format!("{key} must be at least {}", allowed.start())),
            number if number > *allowed.end() => Err(format!("{key} must be at most {}", allowed.end())),
            number => Ok(Some(number)),
        }
    }

    fn check_own_attributes(&self) -> Result<(), String> {
        for Setting { key, value } in self.settings.iter().flat_map(|all| &all.attributes) {
            if key == LOGGED && !["true", "false"].iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes())) {
                return Err(format!("{LOGGED} must be true or false, not '{}'", printable(value)));
            }
        }
        self.settings.iter().try_for_each(|settings| settings.check_own_keys(&OWN_ATTRIBUTES))?;
        self.check_sites()?;
        self.parse_history()?;
        if self.allows_logged() && self.mapping().is_some() {
            return Err(format!("a table over a topic takes no other writes, so it cannot have {LOGGED}"));
        }
        Ok(())
    }

    /// Says what is wrong with it. Families must be sorted, with their defaults filled in.
    pub fn check(&self) -> Result<(), String> {
        check_name(&self.table_name().name, &['-', '.'])?;
        let is_coprocessor = |setting: &Setting| setting.key.to_ascii_lowercase().starts_with(b"coprocessor$");
        if let Some(setting) = self.settings.iter().flat_map(|all| &all.attributes).find(|one| is_coprocessor(one)) {
            return Err(format!("coprocessors are not supported: {}", printable(&setting.value)));
        }
        self.check_own_attributes()?;
        self.number("REPLICAS", 1..=MOST_REPLICAS)?;
        self.number("REGION_REPLICATION", 1..=MOST_REPLICAS)?;
        // HBase writes -1 for its default.
        if !self.settings.as_ref().is_some_and(|settings| settings.is("MAX_FILESIZE", "-1")) {
            self.number("MAX_FILESIZE", LEAST_SPLIT_BYTES..=u64::MAX)?;
        }
        if self.families.is_empty() {
            return Err("a table must have at least one column family".to_owned());
        }
        if let Some(pair) = self.families.windows(2).find(|pair| pair[0].name >= pair[1].name) {
            return Err(format!("family '{}' is given twice", printable(&pair[1].name)));
        }
        self.families.iter().try_for_each(|family| family.rules().map(drop))
    }
}
