//! Applies changes to the catalog, and holds the rules for namespaces and tables. Every node that applies the same
//! changes in order holds the same catalog.

use bytes::Bytes;
use seiwal_mapping::Mapping;
use seiwal_model::change::Action;
use seiwal_model::refusal::Kind;
use seiwal_model::schema::{DEFAULT_NAMESPACE, LOGGED, SYSTEM_NAMESPACE, TOPIC, check_name};
use seiwal_model::zone::{DEGRADE, PLACEMENT};
use seiwal_model::{
    Catalog, Change, CreateTable, Family, FamilyChange, Linkage, Namespace, Partner, Receipt, Refusal, Region, Relink,
    Schema, Settings, Table, TableName, TruncateTable, Zone, limits, printable,
};

use crate::{backups, feeds, links, members, placement, regions, shards, sites};

/// How long a repeated change gets the first answer.
const RECEIPT_MS: u64 = 30 * 60 * 1000;
const MOST_RECEIPTS: usize = 10_000;
const MOST_REPAIRS: usize = 1000;

/// A catalog with nothing but the built-in namespaces.
pub fn empty(cluster_id: String) -> Catalog {
    let namespaces = [DEFAULT_NAMESPACE, SYSTEM_NAMESPACE].map(|name| (name.to_owned(), Settings::default())).into();
    Catalog { cluster_id, namespaces, ..Catalog::default() }
}

/// Applies a change that its writer made at `clock_ms`, and returns the catalog version that it brought about.
/// A refused change leaves namespaces and tables as they were.
pub fn apply(catalog: &mut Catalog, change: &Change, clock_ms: u64) -> Result<u64, Refusal> {
    // It moves even after a clock that ran ahead, since region ids come from it.
    catalog.clock = (catalog.clock + 1).max(clock_ms);
    let now = catalog.clock;
    catalog.receipts.retain(|receipt| receipt.clock + RECEIPT_MS >= now);
    catalog.receipts.drain(..catalog.receipts.len().saturating_sub(MOST_RECEIPTS));
    if let Some(receipt) = catalog.receipts.iter().find(|receipt| receipt.nonce == change.nonce) {
        return receipt.refusal.clone().map_or(Ok(receipt.version), Err);
    }
    let empty = || Kind::Invalid.because("the change is empty");
    let verdict = change.action.as_ref().ok_or_else(empty).and_then(|action| act(catalog, action));
    if verdict.is_ok() {
        catalog.version += 1;
        placement::repair(catalog);
        backups::date(catalog, clock_ms);
    }
    // The log may store a change twice, and one that was refused must not succeed the second time.
    if change.nonce.is_some() {
        let refusal = verdict.clone().err();
        catalog.receipts.push(Receipt { nonce: change.nonce, version: catalog.version, clock: now, refusal });
    }
    verdict.map(|()| catalog.version)
}

fn act(catalog: &mut Catalog, action: &Action) -> Result<(), Refusal> {
    let (version, clock) = (catalog.version + 1, catalog.clock);
    match action {
        Action::Found(founded) if catalog.cluster_id.is_empty() => *catalog = founded.clone(),
        Action::Found(_) => return Err(Kind::Constraint.because("the cluster has been founded already")),
        Action::CreateNamespace(namespace) => {
            check_name(&namespace.name, &[]).map_err(|text| Kind::Invalid.because(text))?;
            if catalog.namespaces.contains_key(&namespace.name) {
                return Err(Kind::NamespaceExists.because(&namespace.name));
            }
            set_namespace(catalog, namespace)?;
        }
        Action::ModifyNamespace(namespace) => {
            check_namespace(catalog, &namespace.name)?;
            set_namespace(catalog, namespace)?;
        }
        Action::DeleteNamespace(name) => delete_namespace(catalog, name)?,
        Action::CreateTable(create) => create_table(catalog, create, version)?,
        Action::ModifyTable(schema) => table_mut(catalog, &schema.table_name())?.alter(schema.clone(), version)?,
        Action::AddFamily(change) => change_family(catalog, change, version, false, true)?,
        Action::ModifyFamily(change) => change_family(catalog, change, version, true, true)?,
        Action::DeleteFamily(change) => change_family(catalog, change, version, true, false)?,
        Action::DisableTable(name) => match table_mut(catalog, name)?.0 {
            table if table.disabled => return Err(Kind::TableNotEnabled.because(name)),
            table => table.disabled = true,
        },
        Action::EnableTable(name) => disabled_table(catalog, name)?.disabled = false,
        Action::DeleteTable(name) => {
            let table = disabled_table(catalog, name)?;
            if table.schema().linkage.iter().flat_map(Linkage::others).any(Partner::is_member) {
                return Err(
                    Kind::Constraint.because(format!("table {name} is linked; `seiwal link remove` its links first"))
                );
            }
            feeds::check_unfed(table.schema(), "its deletion").map_err(|text| Kind::Constraint.because(text))?;
            let old = std::mem::take(table);
            catalog.tables.remove(&name.full());
            shards::retire(catalog, old);
        }
        Action::TruncateTable(truncate) => truncate_table(catalog, truncate, version)?,
        Action::AddSnapshot(snapshot) => {
            backups::check_new(catalog, &snapshot.name)?;
            catalog.snapshots.insert(snapshot.name.clone(), snapshot.clone());
        }
        Action::DropSnapshot(name) => {
            backups::snapshot(catalog, name)?;
            catalog.snapshots.remove(name);
        }
        Action::RestoreTable(order) => backups::restore(catalog, order, version)?,
        Action::Forget(now_ms) => backups::forget(catalog, *now_ms),
        Action::Repair(repair) => {
            catalog.repairs.push(repair.clone());
            catalog.repairs.drain(..catalog.repairs.len().saturating_sub(MOST_REPAIRS));
        }
        Action::Adopt(shard) => shards::adopt(catalog, shard)?,
        Action::Join(change) => members::join(catalog, change, version)?,
        Action::MarkDown(change) => members::mark_down(catalog, change)?,
        Action::Remove(change) => members::remove(catalog, change)?,
        Action::BeginSplit(shard) => shards::begin_split(catalog, shard)?,
        Action::FinishSplit(id) => shards::finish_split(catalog, *id)?,
        Action::RetireParent(id) => shards::retire_parent(catalog, *id)?,
        Action::Swept(id) => catalog.unswept.retain(|shard| shard.id != *id),
        Action::Move(order) => shards::move_to(catalog, order)?,
        Action::Balance(_) => placement::balance(catalog),
        Action::SwitchBalancer(is_on) => catalog.is_balancer_off = !is_on,
        Action::SwitchSplits(is_on) => catalog.are_splits_off = !is_on,
        Action::SwitchMerges(is_on) => catalog.are_merges_off = !is_on,
        Action::Merge(_) if catalog.are_merges_off => return Err(Kind::Invalid.because("merges are switched off")),
        Action::Merge(order) => {
            regions::merge(table_mut(catalog, &order.table.clone().unwrap_or_default())?.0, &order.regions, clock)?;
        }
        Action::Divide(order) => {
            let table = table_mut(catalog, &order.table.clone().unwrap_or_default())?.0;
            regions::divide(table, order.regions.first().unwrap_or(&Region::default()), clock)?;
        }
        Action::Stretch(zone) => catalog.sites.clone_from(&zone.sites),
        Action::SetOutage(outage) => sites::set_outage(catalog, outage)?,
        Action::EndOutage(site) => sites::end_outage(catalog, site)?,
        Action::Lead(leaders) => sites::lead(catalog, leaders),
        Action::Relink(change) => relink(catalog, change, version)?,
        Action::LinkNamespace(order) => {
            check_namespace(catalog, &order.namespace)?;
            catalog.namespace_links.retain(|known| (&known.link, &known.namespace) != (&order.link, &order.namespace));
            catalog.namespace_links.push(order.clone());
        }
        Action::UnlinkNamespace(name) => {
            catalog.namespace_links.retain(|order| order.link.as_ref().is_some_and(|link| link.name != *name));
        }
    }
    Ok(())
}

fn set_namespace(catalog: &mut Catalog, namespace: &Namespace) -> Result<(), Refusal> {
    let settings = namespace.settings.clone().unwrap_or_default();
    let checked = settings.check_own_keys(&[PLACEMENT, DEGRADE]).and_then(|()| settings.zone(&Zone::default()));
    checked.map_err(|text| Kind::Invalid.because(text))?;
    catalog.namespaces.insert(namespace.name.clone(), settings);
    Ok(())
}

pub fn check_namespace(catalog: &Catalog, name: &str) -> Result<(), Refusal> {
    catalog.namespaces.get(name).map(drop).ok_or_else(|| Kind::NamespaceNotFound.because(name))
}

pub fn table<'c>(catalog: &'c Catalog, name: &TableName) -> Result<&'c Table, Refusal> {
    catalog.tables.get(&name.full()).ok_or_else(|| Kind::TableNotFound.because(name))
}

/// A table whose schema can be changed.
struct Editor<'c>(&'c mut Table);

fn table_mut<'c>(catalog: &'c mut Catalog, name: &TableName) -> Result<Editor<'c>, Refusal> {
    check_unreserved(&name.namespace)?;
    catalog.tables.get_mut(&name.full()).map(Editor).ok_or_else(|| Kind::TableNotFound.because(name))
}

fn disabled_table<'c>(catalog: &'c mut Catalog, name: &TableName) -> Result<&'c mut Table, Refusal> {
    Some(table_mut(catalog, name)?.0).filter(|table| table.disabled).ok_or_else(|| Kind::TableNotDisabled.because(name))
}

pub(crate) fn check_unreserved(namespace: &str) -> Result<(), Refusal> {
    if namespace == SYSTEM_NAMESPACE {
        return Err(Kind::Constraint.because(format!("the namespace '{SYSTEM_NAMESPACE}' is reserved")));
    }
    Ok(())
}

impl Editor<'_> {
    /// Families keep their ids by name; new ones get fresh ids. Those of a table that joins its partners have theirs.
    fn alter(self, mut schema: Schema, version: u64) -> Result<(), Refusal> {
        let is_joining = schema.linkage.is_some();
        let mut next_family = schema.linkage.as_ref().map_or(self.0.next_family, |linkage| linkage.last_family);
        schema.families.sort_by(|one, other| one.name.cmp(&other.name));
        for family in schema.families.iter_mut().filter(|_| !is_joining) {
            family.fill_defaults();
            family.id = self.0.schema().family(&family.name).map(|known| known.id).unwrap_or_else(|| {
                next_family += 1;
                next_family
            });
        }
        let zone = self.0.zone();
        if schema.zone(zone).map_err(|text| Kind::Invalid.because(text))? != *zone {
            return Err(
                Kind::Invalid.because(format!("{PLACEMENT} and {DEGRADE} are chosen when the table is created"))
            );
        }
        schema.set_zone(zone);
        schema.check().map_err(|text| Kind::Invalid.because(text))?;
        self.check_writers(&schema)?;
        if self.0.schema().families.iter().any(|old| schema.family(&old.name).is_none()) {
            let unfed = feeds::check_unfed(self.0.schema(), "the deletion of a family");
            unfed.map_err(|text| Kind::Constraint.because(text))?;
        }
        if !is_joining {
            schema.feeds.clone_from(&self.0.schema().feeds);
        }
        if let Some(mut linkage) = self.0.schema().linkage.clone() {
            links::alter(&mut linkage, &schema.families, next_family).map_err(|text| Kind::Invalid.because(text))?;
            schema.linkage = Some(linkage);
        }
        self.0.schema = Some(Schema { table: self.0.schema().table, version, ..schema });
        self.0.next_family = next_family;
        Ok(())
    }

    /// Refuses a change that could lose writes which do not pass through a node.
    fn check_writers(&self, new: &Schema) -> Result<(), Refusal> {
        let old = self.0.schema();
        let topic = |schema| Mapping::of(schema).map(|mapping| mapping.map(|mapping| mapping.topic));
        let new_topic = topic(new).map_err(|text| Kind::Invalid.because(text))?;
        if old.version > 0 && topic(old) != Ok(new_topic) {
            return Err(Kind::Invalid.because(format!("the topic in {TOPIC} is chosen when the table is created")));
        }
        if old.allows_logged() && !new.allows_logged() {
            let text = format!("{LOGGED} cannot be turned off, since the log would go on acknowledging writes");
            return Err(Kind::Invalid.because(text));
        }
        if new.allows_logged() && !old.allows_logged() && self.0.shards.iter().any(|shard| !shard.children.is_empty()) {
            return Err(Kind::Busy.because("a shard of the table is in the middle of a split"));
        }
        Ok(())
    }
}

fn delete_namespace(catalog: &mut Catalog, name: &str) -> Result<(), Refusal> {
    check_namespace(catalog, name)?;
    if [DEFAULT_NAMESPACE, SYSTEM_NAMESPACE].contains(&name) {
        return Err(Kind::Constraint.because(format!("the reserved namespace '{name}' cannot be deleted")));
    }
    let count = catalog.tables.values().filter(|table| table.schema().table_name().namespace == name).count();
    if count > 0 {
        return Err(
            Kind::Constraint.because(format!("only an empty namespace can be deleted; '{name}' has {count} tables"))
        );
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
        return Err(Kind::TableExists.because(name));
    }
    let starts = [Bytes::new()].into_iter().chain(sorted_splits(create.splits.clone())?);
    let regions: Vec<_> = starts.map(|start| Region { start, id: catalog.clock }).collect();
    let mut table = Table {
        schema: Some(Schema { table: version, ..Schema::default() }),
        shards: shards::deal(&create.shards, &regions, version)?,
        regions,
        ..Table::default()
    };
    Editor(&mut table).alter(schema, version)?;
    catalog.tables.insert(name.full(), table);
    Ok(())
}

fn sorted_splits(mut splits: Vec<Bytes>) -> Result<Vec<Bytes>, Refusal> {
    splits.sort_unstable();
    if let Some(key) = splits.iter().find(|key| !(1..=limits::ROW_KEY_BYTES).contains(&key.len())) {
        return Err(Kind::Invalid.because(format!(
            "a split key has 1 to {} bytes, not {}",
            limits::ROW_KEY_BYTES,
            key.len()
        )));
    }
    match splits.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(Kind::Invalid.because(format!("the split key '{}' is given twice", printable(&pair[0])))),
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
    let mut schema = Schema { linkage: None, ..editor.0.schema().clone() };
    let refuse = |problem| Err(Kind::Family.because(format!("family '{}' {problem}", printable(&family.name))));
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
    feeds::check_unfed(table.schema(), "a truncation").map_err(|text| Kind::Constraint.because(text))?;
    if let Some(Schema { linkage: Some(linkage), families, version: altered, .. }) = &mut table.schema {
        // Its shards stay, since other clusters' later writes may be on their way to them.
        return links::truncate(linkage, families)
            .map(|()| *altered = version)
            .map_err(|text| Kind::Invalid.because(text));
    }
    let id = table.regions.iter().fold(clock, |id, region| id.max(region.id + 1));
    let kept = table.regions.iter().take(if truncate.keep_splits { usize::MAX } else { 1 });
    let regions: Vec<_> = kept.map(|region| Region { start: region.start.clone(), id }).collect();
    if truncate.shards.iter().any(|shard| shard.zone() != table.zone()) {
        return Err(Kind::Busy.because("the table has been replaced meanwhile"));
    }
    let (new, old) = (shards::deal(&truncate.shards, &regions, version)?, table.clone());
    table.schema = Some(Schema { table: version, version, ..table.schema().clone() });
    (table.disabled, table.regions, table.shards, table.parents) = (false, regions, new, Vec::new());
    shards::retire(catalog, old);
    Ok(())
}

fn relink(catalog: &mut Catalog, change: &Relink, version: u64) -> Result<(), Refusal> {
    let (old_name, new) = (change.table.clone().unwrap_or_default(), change.schema.clone().unwrap_or_default());
    let new_name = new.table_name();
    if new_name != old_name && catalog.tables.contains_key(&new_name.full()) {
        return Err(Kind::TableExists.because(new_name));
    }
    let editor = table_mut(catalog, &old_name)?;
    if editor.0.schema().version != change.expected {
        return Err(Kind::Busy.because("the table has been altered meanwhile"));
    }
    new.check().map_err(|text| Kind::Invalid.because(text))?;
    editor.check_writers(&new)?;
    let table = editor.0;
    table.disabled &= !links::is_truncating(table.schema()) || links::is_truncating(&new);
    table.next_family = table.next_family.max(new.linkage.as_ref().map_or(0, |linkage| linkage.last_family));
    table.schema = Some(Schema { table: table.schema().table, version, ..new });
    let renamed = catalog.tables.remove(&old_name.full());
    catalog.tables.extend(renamed.map(|table| (new_name.full(), table)));
    Ok(())
}

#[cfg(test)]
mod tests {
    use seiwal_model::{Nonce, Shard};

    use super::*;

    fn family(name: &'static str) -> Family {
        Family { name: name.into(), ..Family::default() }
    }

    fn create(families: Vec<Family>) -> Action {
        let schema = Schema { name: Some(TableName::parse("t")), families, ..Schema::default() };
        Action::CreateTable(CreateTable { schema: Some(schema), splits: Vec::new(), shards: vec![Shard::default()] })
    }

    fn change(action: Action, nonce: u64) -> Change {
        Change { nonce: Some(Nonce { group: 1, nonce }), action: Some(action) }
    }

    #[test]
    fn a_repeated_change_gets_the_first_answer() {
        let mut catalog = empty("id".to_owned());
        assert_eq!(apply(&mut catalog, &change(create(vec![family("f")]), 1), 0), Ok(1));
        assert_eq!(apply(&mut catalog, &change(create(vec![family("f")]), 1), 0), Ok(1));
        let exists = Kind::TableExists.because(TableName::parse("t"));
        assert_eq!(apply(&mut catalog, &change(create(vec![family("f")]), 2), 0), Err(exists));
    }

    #[test]
    fn a_refused_change_stays_refused() {
        let mut catalog = empty("id".to_owned());
        let disable = change(Action::DisableTable(TableName::parse("t")), 1);
        let refused = apply(&mut catalog, &disable, 0).unwrap_err();
        apply(&mut catalog, &change(create(vec![family("f")]), 2), 0).unwrap();
        assert_eq!(apply(&mut catalog, &disable, 0), Err(refused));
        assert!(!catalog.tables["default:t"].disabled);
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
