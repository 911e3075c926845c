//! Which records stand for a row, in any format.

use anyhow::{Result, ensure};
use bytes::Bytes;
use seiwal_client::{Row, Select};

use crate::format::own;
use crate::schema::Families;

pub(super) enum Form {
    /// A record for each version of each column.
    Cells,
    /// A record for each row, with these families and qualifiers.
    Rows(Vec<(Bytes, Bytes)>),
}

#[derive(Clone, Copy)]
pub(super) enum Field<'r> {
    Bytes(&'r [u8]),
    Number(i64),
    Absent,
}

impl Form {
    pub(super) fn new(names: &[String], families: &Families) -> Result<Self> {
        let mut columns = Vec::new();
        // The key always comes first, but a list that was written for import names it.
        for name in names.iter().filter(|name| *name != "HBASE_ROW_KEY") {
            let column = families.column(name.as_bytes())?;
            ensure!(!columns.contains(&column), "--columns has '{name}' twice");
            columns.push(column);
        }
        ensure!(names.is_empty() || !columns.is_empty(), "--columns has only the key");
        Ok(if columns.is_empty() { Self::Cells } else { Self::Rows(columns) })
    }

    pub(super) fn select(&self) -> Select {
        match self {
            Self::Cells => Select::new().versions(u32::MAX),
            Self::Rows(columns) => {
                columns.iter().fold(Select::new(), |select, (family, qualifier)| select.column(family, qualifier))
            }
        }
    }

    pub(super) fn names(&self, key: &str) -> Vec<Vec<u8>> {
        let others: Vec<_> = match self {
            Self::Cells => [own::FAMILY, own::QUALIFIER, own::TIMESTAMP, own::VALUE].map(Vec::from).into(),
            Self::Rows(columns) => {
                columns.iter().map(|(family, qualifier)| [family, &b":"[..], qualifier].concat()).collect()
            }
        };
        [vec![key.into()], others].concat()
    }

    /// Shows `take` each record, with a field for each name.
    pub(super) fn records(&self, rows: &[Row], mut take: impl FnMut(&Row, &[Field<'_>]) -> Result<()>) -> Result<()> {
        let mut fields = Vec::new();
        for row in rows {
            let key = Field::Bytes(&row.key);
            let Self::Rows(columns) = self else {
                for cell in &row.cells {
                    let [family, qualifier, value] =
                        [&cell.family, &cell.qualifier, &cell.value].map(|part| Field::Bytes(part));
                    take(row, &[key, family, qualifier, Field::Number(cell.timestamp), value])?;
                }
                continue;
            };
            let values = columns.iter().map(|(family, qualifier)| row.value(family, qualifier));
            fields.clear();
            fields.push(key);
            fields.extend(values.map(|value| value.map_or(Field::Absent, |value| Field::Bytes(value))));
            take(row, &fields)?;
        }
        Ok(())
    }
}
