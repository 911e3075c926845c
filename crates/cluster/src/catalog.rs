//! Namespaces and tables. Every node that applies the same changes in order holds the same catalog.

use bytes::Bytes;
use seiwal_model::change::Action;
use seiwal_model::schema::{DEFAULT_NAMESPACE, SYSTEM_NAMESPACE, check_name};
use seiwal_model::{
    Catalog, Change, CreateTable, Family, FamilyChange, Receipt, Schema, Settings, Table, TableName, TruncateTable,
    limits, printable,
};

/// How long a repeated change gets the first answer.
const RECEIPT_MS: u64 = 30 * 60 * 1000;

/// Why a change was not made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    TableNotFound(TableName),
    #[error("{0}")]
    TableExists(TableName),
    #[error("{0}")]
    TableNotEnabled(TableName),
    #[error("{0}")]
    TableNotDisabled(TableName),
    #[error("{0}")]
    NamespaceNotFound(String),
    #[error("{0}")]
    NamespaceExists(String),
    /// The family exists and should not, or the reverse.
    #[error("{0}")]
    Family(String),
    /// It would break a rule that ties the catalog's parts together.
    #[error("{0}")]
    Constraint(String),
    #[error("{0}")]
    Invalid(String),
}

/// A catalog with nothing but the built-in namespaces.
pub fn empty(cluster_id: String) -> Catalog {
    let namespaces = [DEFAULT_NAMESPACE, SYSTEM_NAMESPACE].map(|name| (name.to_owned(), Settings::default())).into();
    Catalog { cluster_id, namespaces, ..Catalog::default() }
}

/// Applies a change that its writer made at `clock_ms`, and returns the catalog version that it brought about.
/// A refused change leaves namespaces and tables as they were.
pub fn apply(catalog: &mut Catalog, change: &Change, clock_ms: u64) -> Result<u64, Refusal> {
    catalog.clock = catalog.clock.max(clock_ms);
    let now = catalog.clock;
    catalog.receipts.retain(|receipt| receipt.clock + RECEIPT_MS >= now);
    if let Some(receipt) = catalog.receipts.iter().find(|receipt| receipt.nonce == change.nonce) {
        return Ok(receipt.version);
    }
    act(catalog, change.action.as_ref().ok_or_else(|| Refusal::Invalid("the change is empty".to_owned()))?)?;
    catalog.version += 1;
    if change.nonce.is_some() {
        catalog.receipts.push(Receipt { nonce: change.nonce, version: catalog.version, clock: now });
    }
    Ok(catalog.version)
}

fn act(catalog: &mut Catalog, action: &Action) -> Result<(), Refusal> {
    let version = catalog.version + 1;
    match action {
        Action::Found(founded) if catalog.cluster_id.is_empty() => *catalog = founded.clone(),
        Action::Found(_) => return Err(Refusal::Constraint("the cluster has been founded already".to_owned())),
        Action::CreateNamespace(namespace) => {
            check_name(&namespace.name, &[]).map_err(Refusal::Invalid)?;
            if catalog.namespaces.contains_key(&namespace.name) {
                return Err(Refusal::NamespaceExists(namespace.name.clone()));
            }
            catalog.namespaces.insert(namespace.name.clone(), namespace.settings.clone().unwrap_or_default());
        }
        Action::ModifyNamespace(namespace) => {
            check_namespace(catalog, &namespace.name)?;
            catalog.namespaces.insert(namespace.name.clone(), namespace.settings.clone().unwrap_or_default());
        }
        Action::DeleteNamespace(name) => delete_namespace(catalog, name)?,
        Action::CreateTable(create) => create_table(catalog, create, version)?,
        Action::ModifyTable(schema) => table_mut(catalog, &schema.table_name())?.alter(schema.clone(), version)?,
        Action::AddFamily(change) => change_family(catalog, change, version, false, true)?,
        Action::ModifyFamily(change) => change_family(catalog, change, version, true, true)?,
        Action::DeleteFamily(change) => change_family(catalog, change, version, true, false)?,
        Action::DisableTable(name) => match table_mut(catalog, name)?.0 {
            table if table.disabled => return Err(Refusal::TableNotEnabled(name.clone())),
            table => table.disabled = true,
        },
        Action::EnableTable(name) => disabled_table(catalog, name)?.disabled = false,
        Action::DeleteTable(name) => {
            let shard = disabled_table(catalog, name)?.shard.take();
            catalog.tables.remove(&name.full());
            catalog.retired.extend(shard.map(|shard| shard.id));
        }
        Action::TruncateTable(truncate) => truncate_table(catalog, truncate, version)?,
        Action::Adopt(adopted) => {
            let mut shards = catalog.tables.values_mut().filter_map(|table| table.shard.as_mut());
            let unknown = || Refusal::Invalid(format!("there is no shard {:016x}", adopted.id));
            *shards.find(|shard| shard.id == adopted.id).ok_or_else(unknown)? = adopted.clone();
        }
    }
    Ok(())
}

pub fn check_namespace(catalog: &Catalog, name: &str) -> Result<(), Refusal> {
    catalog.namespaces.get(name).map(drop).ok_or_else(|| Refusal::NamespaceNotFound(name.to_owned()))
}

pub fn table<'c>(catalog: &'c Catalog, name: &TableName) -> Result<&'c Table, Refusal> {
    catalog.tables.get(&name.full()).ok_or_else(|| Refusal::TableNotFound(name.clone()))
}

/// A table whose schema can be changed.
struct Editor<'c>(&'c mut Table);

fn table_mut<'c>(catalog: &'c mut Catalog, name: &TableName) -> Result<Editor<'c>, Refusal> {
    check_unreserved(&name.namespace)?;
    catalog.tables.get_mut(&name.full()).map(Editor).ok_or_else(|| Refusal::TableNotFound(name.clone()))
}

fn disabled_table<'c>(catalog: &'c mut Catalog, name: &TableName) -> Result<&'c mut Table, Refusal> {
    Some(table_mut(catalog, name)?.0)
        .filter(|table| table.disabled)
        .ok_or_else(|| Refusal::TableNotDisabled(name.clone()))
}

fn check_unreserved(namespace: &str) -> Result<(), Refusal> {
    if namespace == SYSTEM_NAMESPACE {
        return Err(Refusal::Constraint(format!("the namespace '{SYSTEM_NAMESPACE}' is reserved")));
    }
    Ok(())
}

impl Editor<'_> {
    /// Families keep their ids by name; new ones get fresh ids.
    fn alter(self, mut schema: Schema, version: u64) -> Result<(), Refusal> {
        let mut next_family = self.0.next_family;
        schema.families.sort_by(|one, other| one.name.cmp(&other.name));
        for family in &mut schema.families {
            family.fill_defaults();
            family.id = self.0.schema().family(&family.name).map(|known| known.id).unwrap_or_else(|| {
                next_family += 1;
                next_family
            });
        }
        schema.check().map_err(Refusal::Invalid)?;
        self.0.schema = Some(Schema { table: self.0.schema().table, version, ..schema });
        self.0.next_family = next_family;
        Ok(())
    }
}

fn delete_namespace(catalog: &mut Catalog, name: &str) -> Result<(), Refusal> {
    check_namespace(catalog, name)?;
    if [DEFAULT_NAMESPACE, SYSTEM_NAMESPACE].contains(&name) {
        return Err(Refusal::Constraint(format!("the reserved namespace '{name}' cannot be deleted")));
    }
    let count = catalog.tables.values().filter(|table| table.schema().table_name().namespace == name).count();
    if count > 0 {
        return Err(Refusal::Constraint(format!(
            "only an empty namespace can be deleted; '{name}' has {count} tables"
        )));
    }
    catalog.namespaces.remove(name);
    Ok(())
}

fn create_table(catalog: &mut Catalog, create: &CreateTable, version: u64) -> Result<(), Refusal> {
    let schema = create.schema.clone().unwrap_or_default();
    let name = schema.table_name();
    check_namespace(catalog, &name.namespace)?;
    check_unreserved(&name.namespace)?;
    if catalog.tables.contains_key(&name.full()) {
        return Err(Refusal::TableExists(name));
    }
    let mut table = Table {
        schema: Some(Schema { table: version, ..Schema::default() }),
        splits: sorted_splits(create.splits.clone())?,
        region_id: catalog.clock,
        shard: create.shard.clone(),
        ..Table::default()
    };
    Editor(&mut table).alter(schema, version)?;
    catalog.tables.insert(name.full(), table);
    Ok(())
}

fn sorted_splits(mut splits: Vec<Bytes>) -> Result<Vec<Bytes>, Refusal> {
    splits.sort_unstable();
    if let Some(key) = splits.iter().find(|key| !(1..=limits::ROW_KEY_BYTES).contains(&key.len())) {
        return Err(Refusal::Invalid(format!(
            "a split key has 1 to {} bytes, not {}",
            limits::ROW_KEY_BYTES,
            key.len()
        )));
    }
    match splits.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(Refusal::Invalid(format!("the split key '{}' is given twice", printable(&pair[0])))),
        None => Ok(splits),
    }
}

/// `before` and `after` say whether the family exists then.
fn change_family(
    catalog: &mut Catalog,
    change: &FamilyChange,
    version: u64,
    before: bool,
    after: bool,
) -> Result<(), Refusal> {
    let editor = table_mut(catalog, &change.table.clone().unwrap_or_default())?;
    let family: Family = change.family.clone().unwrap_or_default();
    let mut schema = editor.0.schema().clone();
    let refuse = |problem| Err(Refusal::Family(format!("family '{}' {problem}", printable(&family.name))));
    match schema.family(&family.name) {
        None if before => return refuse("does not exist"),
        Some(_) if !before => return refuse("exists already"),
        Some(_) if !after && schema.families.len() == 1 => return refuse("is the table's only one"),
        _ => {}
    }
    schema.families.retain(|other| other.name != family.name);
    schema.families.extend(after.then_some(family));
    editor.alter(schema, version)
}

fn truncate_table(catalog: &mut Catalog, truncate: &TruncateTable, version: u64) -> Result<(), Refusal> {
    let clock = catalog.clock;
    let table = disabled_table(catalog, &truncate.table.clone().unwrap_or_default())?;
    table.schema = Some(Schema { table: version, version, ..table.schema().clone() });
    table.disabled = false;
    table.region_id = clock.max(table.region_id + 1);
    if !truncate.keep_splits {
        table.splits.clear();
    }
    let old = std::mem::replace(&mut table.shard, truncate.shard.clone());
    catalog.retired.extend(old.map(|shard| shard.id));
    Ok(())
}

#[cfg(test)]
mod tests {
    use seiwal_model::Nonce;

    use super::*;

    fn family(name: &'static str) -> Family {
        Family { name: name.into(), ..Family::default() }
    }

    fn create(families: Vec<Family>) -> Action {
        let schema = Schema { name: Some(TableName::parse("t")), families, ..Schema::default() };
        Action::CreateTable(CreateTable { schema: Some(schema), ..CreateTable::default() })
    }

    fn change(action: Action, nonce: u64) -> Change {
        Change { nonce: Some(Nonce { group: 1, nonce }), action: Some(action) }
    }

    #[test]
    fn a_repeated_change_gets_the_first_answer() {
        let mut catalog = empty("id".to_owned());
        assert_eq!(apply(&mut catalog, &change(create(vec![family("f")]), 1), 0), Ok(1));
        assert_eq!(apply(&mut catalog, &change(create(vec![family("f")]), 1), 0), Ok(1));
        let exists = Refusal::TableExists(TableName::parse("t"));
        assert_eq!(apply(&mut catalog, &change(create(vec![family("f")]), 2), 0), Err(exists));
    }

    #[test]
    fn a_family_that_returns_has_a_new_id() {
        let mut catalog = empty("id".to_owned());
        let g = FamilyChange { table: Some(TableName::parse("t")), family: Some(family("g")) };
        let actions = [create(vec![family("g"), family("f")]), Action::DeleteFamily(g.clone()), Action::AddFamily(g)];
        for (nonce, action) in (1..).zip(actions) {
            apply(&mut catalog, &change(action, nonce), 0).unwrap();
        }
        let ids: Vec<_> = catalog.tables["default:t"].schema().families.iter().map(|family| family.id).collect();
        assert_eq!(ids, [1, 3]);
    }
}
