//! What a stored program takes for granted of a table, and whether a table bears that out.

use std::collections::BTreeMap;

use planfuse_compiler::facts::{ColumnFacts, TableFacts};
use planfuse_compiler::node::{Range, TableSchema, Value};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The promises among a table's facts. With a number of rows they were measured, and must be met exactly, since widths,
/// bases and sizes follow from them. Without one they can only rule out NULLs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Assumptions {
    pub rows: Option<u64>,
    pub resident: bool,
    pub columns: BTreeMap<usize, Promises>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Promises {
    pub never_null: bool,
    range: Option<Range>,
    unique: bool,
    /// A digest, so that the file holds none of the strings.
    dictionary: Option<[u8; 32]>,
    text_bytes: Option<u64>,
    shared_bytes: u32,
    zoned: bool,
    longest_bytes: Option<u32>,
}

impl Promises {
    fn of(facts: &ColumnFacts) -> Self {
        // Every field is named, so that a new promise cannot be overlooked.
        let &ColumnFacts {
            never_null,
            range,
            unique,
            ref dictionary,
            text_bytes,
            shared_bytes,
            zoned,
            longest_bytes,
            ascending: _,
            typical_range: _,
            distinct: _,
            sample: _,
        } = facts;
        let add = |digest: Sha256, entry: &Value| match entry {
            Value::Bytes(bytes) => digest.chain_update((bytes.len() as u64).to_le_bytes()).chain_update(bytes),
            _ => digest,
        };
        let dictionary = dictionary.as_ref().map(|entries| entries.iter().fold(Sha256::new(), add).finalize().into());
        Self { never_null, range, unique, dictionary, text_bytes, shared_bytes, zoned, longest_bytes }
    }
}

impl Assumptions {
    pub fn of(facts: &TableFacts) -> Self {
        let columns = facts.columns.iter().map(|(&field, facts)| (field, Promises::of(facts))).collect();
        Self { rows: facts.rows, resident: facts.resident, columns }
    }

    /// The facts to run the program under, or else how the table differs.
    pub fn check(&self, found: &TableFacts, table: &TableSchema) -> Result<TableFacts, String> {
        let name = |field: usize| format!("column {:?} of {:?}", table.fields[field].name, table.name);
        let Some(rows) = self.rows else {
            let column = |(&field, promises): (&usize, &Promises)| match promises.never_null {
                true if !found.columns[&field].never_null => Err(format!("{} may hold NULLs", name(field))),
                never_null => Ok((field, ColumnFacts { never_null, ..Default::default() })),
            };
            return Ok(TableFacts {
                columns: self.columns.iter().map(column).collect::<Result<_, _>>()?,
                ..Default::default()
            });
        };
        if found.rows != Some(rows) {
            return Err(format!("{:?} has {} rows, not {rows}", table.name, found.rows.unwrap_or(0)));
        }
        if found.resident != self.resident {
            return Err(format!("{:?} is {}resident", table.name, if found.resident { "" } else { "not " }));
        }
        match self.columns.iter().find(|(field, promises)| Promises::of(&found.columns[field]) != **promises) {
            Some((&field, _)) => Err(format!("{} has other values", name(field))),
            None => Ok(found.clone()),
        }
    }
}
