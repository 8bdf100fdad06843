//! The statements that a session has prepared, by their text, so that the same text again costs only a run.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::Functions;
use crate::ablation::Without;
use crate::table::Snapshot;
use crate::{Query, Session};

const MOST_STATEMENTS: usize = 128;
/// The most bytes in all their texts, since a plan and its program grow with the text.
const MOST_BYTES: usize = 1 << 20;

/// All that a query took from its session. While none of it changes, the same text gives the same query.
#[derive(Clone)]
pub(super) struct Dependencies {
    /// Each name that was looked up, with its table if it had one.
    pub tables: BTreeMap<String, Option<Arc<Snapshot>>>,
    /// The names of all tables, if a name was compared with them.
    pub names: Option<Vec<String>>,
    /// While this is held, defining a function gives the session another map.
    pub functions: Arc<Functions>,
    /// The number of the user's rules, which are never removed.
    pub rules: usize,
    without: Option<Without>,
}

impl Dependencies {
    /// Of a query that has not looked for a table yet.
    pub fn new(session: &Session) -> Self {
        let (functions, rules) = (session.0.functions.read().clone(), session.0.rewrites.read().len());
        let without = Without::from_environment().ok().flatten();
        Self { tables: BTreeMap::new(), names: None, functions, rules, without }
    }

    /// This lists the tables' files again.
    fn are_current(&self, session: &Session) -> bool {
        let now = Self::new(session);
        let is_same = |(name, known): (&String, &Option<Arc<Snapshot>>)| {
            session.table(name).is_ok_and(|table| table.as_ref().map(Arc::as_ptr) == known.as_ref().map(Arc::as_ptr))
        };
        Arc::ptr_eq(&self.functions, &now.functions)
            && (self.rules, self.without) == (now.rules, now.without)
            && self.names.as_ref().is_none_or(|names| *names == session.table_names())
            && self.tables.iter().all(is_same)
    }

    fn has_retired_table(&self) -> bool {
        self.tables.values().flatten().any(|table| table.is_retired())
    }
}

/// The least recently used come first. Freeing a query can be slow, so that waits until the lock is released.
#[derive(Default)]
pub(crate) struct Statements(Mutex<IndexMap<String, Arc<(Query, Dependencies)>>>);

impl Statements {
    /// The query that preparing this text would give now, if it is remembered.
    pub(super) fn find(&self, sql: &str, session: &Session) -> Option<Query> {
        let (query, dependencies) = &*{
            let mut statements = self.0.lock();
            let (at, last) = (statements.get_index_of(sql)?, statements.len() - 1);
            statements.move_index(at, last);
            statements[last].clone()
        };
        dependencies.are_current(session).then(|| query.clone())
    }

    pub(super) fn remember(&self, sql: &str, query: Query, dependencies: Dependencies) {
        let mut statements = self.0.lock();
        if sql.is_empty() || sql.len() > MOST_BYTES || dependencies.has_retired_table() {
            return;
        }
        let mut forgotten = Vec::from_iter(statements.insert(sql.into(), Arc::new((query, dependencies))));
        while statements.len() > MOST_STATEMENTS || statements.keys().map(String::len).sum::<usize>() > MOST_BYTES {
            forgotten.extend(statements.shift_remove_index(0).map(|(_, oldest)| oldest));
        }
        drop(statements);
    }

    /// Forgets the statements that would keep a table alive after the session has let it go.
    pub fn forget_retired(&self) {
        let _forgotten: Vec<_> = self.0.lock().extract_if(.., |_, it| it.1.has_retired_table()).collect();
    }

    pub fn clear(&self) {
        let _forgotten = std::mem::take(&mut *self.0.lock());
    }
}
