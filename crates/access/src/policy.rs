//! What an access file says.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use seiwal_model::schema::check_name;
use seiwal_model::{TableName, printable};
use serde::Deserialize;

const HASH_PREFIX: &str = "sha256:";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    Read,
    Write,
    /// It includes the others.
    Admin,
    /// To see how the cluster is doing. It is granted for the whole of it.
    Monitor,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Scope {
    Cluster,
    Namespace(String),
    Table(TableName),
}

impl TryFrom<String> for Scope {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let table = TableName::parse(&text);
        match (check_name(&table.namespace, &[]), check_name(&table.name, &['-', '.'])) {
            _ if text == "*" => Ok(Self::Cluster),
            (Ok(()), _) if table.name == "*" => Ok(Self::Namespace(table.namespace)),
            (Ok(()), Ok(())) => Ok(Self::Table(table)),
            _ => Err("a grant is for TABLE, NAMESPACE:TABLE, NAMESPACE:* or *".to_owned()),
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cluster => f.write_str("the whole cluster"),
            Self::Namespace(name) => write!(f, "the namespace {}", printable(name.as_bytes())),
            Self::Table(name) => write!(f, "the table {}", printable(name.to_string().as_bytes())),
        }
    }
}

impl Scope {
    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Cluster, _) => true,
            // `default:other:t` would be printed, and then read again, as a table of `other`.
            (Self::Namespace(name), Self::Table(table)) => *name == table.namespace && !table.name.contains(':'),
            _ => self == other,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct User {
    #[serde(skip)]
    name: Arc<str>,
    /// Their hashes.
    tokens: Vec<String>,
    read: Vec<Scope>,
    write: Vec<Scope>,
    admin: Vec<Scope>,
    monitor: bool,
}

impl User {
    pub fn may(&self, right: Right, scope: &Scope) -> bool {
        let is_in = |grants: &[Scope]| grants.iter().any(|granted| granted.covers(scope));
        is_in(&self.admin)
            || match right {
                Right::Read => is_in(&self.read),
                Right::Write => is_in(&self.write),
                Right::Monitor => self.monitor,
                Right::Admin => false,
            }
    }

    /// The error names the grant that is missing.
    pub fn check(&self, right: Right, scope: &Scope) -> Result<(), String> {
        if self.may(right, scope) {
            return Ok(());
        }
        Err(format!("the user '{}' has no {} grant for {scope}", self.name, format!("{right:?}").to_lowercase()))
    }
}

pub(crate) struct Policy {
    users: HashMap<Arc<str>, Arc<User>>,
    /// Names, by the hashes of their tokens.
    bearers: HashMap<String, Arc<str>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Text {
    /// Required, so that a file which is being written does not pass for one without users.
    users: BTreeMap<String, User>,
}

impl Policy {
    pub(crate) fn parse(text: &str, own_name: &str) -> Result<Self, String> {
        // The library's own message quotes the line, where a token may stand by mistake.
        let Text { mut users } = toml::from_str(text).map_err(|error| {
            let line = error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
            let words = error.message().split('"').step_by(2);
            format!("line {line}: {}", words.collect::<Vec<_>>().join("..."))
        })?;
        users.entry(own_name.to_owned()).or_default().admin = vec![Scope::Cluster];
        let mut policy = Self { users: HashMap::new(), bearers: HashMap::new() };
        for (name, user) in users {
            let name = Arc::<str>::from(name);
            for token in &user.tokens {
                let digits = token.strip_prefix(HASH_PREFIX).and_then(|digits| hex::decode(digits).ok());
                if digits.is_none_or(|hash| hash.len() != SHA256.output_len()) {
                    return Err(format!("the tokens of '{name}' must be hashes, as `seiwal token` prints them"));
                }
                if let Some(other) = policy.bearers.insert(token.to_lowercase(), name.clone()) {
                    return Err(format!("'{other}' and '{name}' have the same token"));
                }
            }
            policy.users.insert(name.clone(), Arc::new(User { name, ..user }));
        }
        Ok(policy)
    }

    pub(crate) fn user(&self, name: &str) -> Option<Arc<User>> {
        self.users.get(name).cloned()
    }

    pub(crate) fn bearer(&self, token: &[u8]) -> Option<Arc<str>> {
        self.bearers.get(&hash(token)).cloned()
    }
}

/// A token is too random to be guessed, so a quick hash without salt is enough.
fn hash(token: &[u8]) -> String {
    format!("{HASH_PREFIX}{}", hex::encode(digest(&SHA256, token)))
}

/// A token, and its hash.
pub fn new_token() -> (String, String) {
    let mut bytes = [0; 24];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system gives random numbers");
    let token = format!("seiwal-{}", hex::encode(bytes));
    let hash = hash(token.as_bytes());
    (token, hash)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_covers_its_scope_and_no_more() {
        let text = "[users.app]\r\nread = ['shop:*', 't']\r\nwrite = ['shop:orders']\r\nadmin = ['own:*']";
        let policy = Policy::parse(text, "node").unwrap();
        let rights = |user, scope: &str| {
            let (user, scope) = (policy.user(user).unwrap(), Scope::try_from(scope.to_owned()).unwrap());
            [Right::Read, Right::Write, Right::Admin].map(|right| u8::from(user.may(right, &scope)))
        };
        let scopes = ["shop:orders", "shop:orders2", "shop2:orders", "default:t", "shop:*", "own:t", "own:*", "*"];
        let expected = [[1, 1, 0], [1, 0, 0], [0; 3], [1, 0, 0], [1, 0, 0], [1; 3], [1; 3], [0; 3]];
        assert_eq!(scopes.map(|scope| rights("app", scope)), expected);
        assert_eq!(rights("node", "*"), [1; 3]);
        assert!(!Scope::Namespace("default".to_owned()).covers(&Scope::Table(TableName::parse("default:shop:orders"))));
    }

    #[test]
    fn a_faulty_file_is_refused_without_repeating_a_token() {
        let (token, hash) = new_token();
        let good = Policy::parse(&format!("[users.a]\ntokens = ['{hash}']"), "node").unwrap();
        assert_eq!([&token, &hash].map(|shown| good.bearer(shown.as_bytes())), [Some("a".into()), None]);
        for (text, cause) in [
            (format!("[users.a]\ntokens = ['{token}']"), "must be hashes"),
            (format!("[users.a]\ntokens = '{token}'"), "line 2"),
            (format!("[users.a]\n\ntokens = [{token}]"), "line 3"),
            (format!("[users.a]\ntokens = ['{hash}']\n[users.b]\ntokens = ['{hash}']"), "the same token"),
            ("[users.a]\nreed = ['t']".to_owned(), "reed"),
            ("[users.a]\nread = ['t*']".to_owned(), "NAMESPACE:*"),
            (String::new(), "users"),
        ] {
            let problem = Policy::parse(&text, "node").err().unwrap();
            assert!(problem.contains(cause) && !problem.contains(&token), "{problem}");
        }
    }
}
