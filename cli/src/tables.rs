//! Makes a session of the tables that the command line names, and prepares queries in it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use planfuse::internals::short_lived;
use planfuse::{NamedFiles, PlanFile, Query, Session, SessionBuilder, Table};

use crate::arguments::{Mode, Tables};
use crate::failure::{Failure, Result};
use crate::sql::Sql;

pub struct Catalog {
    pub session: Session,
    resident: bool,
    /// Each read option's table, name and value. Options for all tables have no table, and come first.
    options: Vec<(Option<String>, String, String)>,
    /// Entries of the data folder that cannot be tables, and why. That matters only to a query that names one.
    unusable: BTreeMap<String, String>,
}

impl Catalog {
    /// Prepares the only query of a command. The column cache is off, since no second query would gain from it.
    pub fn prepare_one(tables: &Tables, resident: bool, sql: &Sql) -> Result<Query> {
        let mode = if resident { Mode::Resident } else { Mode::Files };
        let catalog = Self::in_mode(tables, mode, short_lived(Session::builder()))?;
        let query = catalog.prepare(sql)?;
        catalog.check_options().map(|()| query)
    }

    pub fn in_mode(tables: &Tables, mode: Mode, builder: SessionBuilder) -> Result<Self> {
        if let Some(name) = tables.named.iter().map(|(name, _)| name).duplicates().next() {
            return Err(Failure::usage(format!("--table gives {name} more than once")));
        }
        let option = |(key, value): &(String, String)| {
            let (table, name) =
                key.rsplit_once('.').map_or((None, &**key), |(table, name)| (Some(table.to_owned()), name));
            Table::from("").with_option(name, value).map_err(|cause| Failure::usage(cause.to_string()))?;
            Ok::<_, Failure>((table, name.to_owned(), value.clone()))
        };
        let mut options: Vec<_> = tables.options.iter().map(option).try_collect()?;
        options.sort_by_key(|(table, ..)| table.is_some());
        let (session, resident) = (builder.column_cache(mode == Mode::Cached).build(), mode == Mode::Resident);
        let mut catalog = Self { session, resident, options, unusable: BTreeMap::new() };
        if let Some(path) = &tables.schema {
            catalog.declare(&Sql::read(path)?)?;
        }
        for (name, paths) in tables.data.as_deref().map(entries).transpose()?.unwrap_or_default() {
            let registered = match paths.iter().min_set_by_key(|path| rank(path))[..] {
                [] => continue,
                [path] => catalog.register_path(&name, path),
                [one, other, ..] => Err(format!("it could be {} or {}", one.display(), other.display())),
            };
            catalog.unusable.extend(registered.err().map(|cause| (name, cause)));
        }
        for (name, path) in &tables.named {
            catalog.register_path(name, Path::new(path)).map_err(|cause| Failure::usage(unusable(name, &cause)))?;
            catalog.unusable.remove(name);
        }
        catalog.check_options_but_for(|name| NamedFiles::parse(name).is_some()).map(|()| catalog)
    }

    /// Refuses a read option for an unknown table. Call it after preparing the last query, which may name a path.
    pub fn check_options(&self) -> Result<()> {
        self.check_options_but_for(|_| false)
    }

    fn check_options_but_for(&self, may_come: fn(&str) -> bool) -> Result<()> {
        let mut known = self.session.table_names();
        known.extend(known.iter().filter_map(|name| NamedFiles::parse(name)).flat_map(|it| it.paths).collect_vec());
        let mut named = self.options.iter().filter_map(|(table, ..)| table.as_ref());
        match named.find(|&name| !known.contains(name) && !self.unusable.contains_key(name) && !may_come(name)) {
            Some(name) => Err(Failure::usage(format!("there is no table {name}, which --read names"))
                .with_help("give a table's name, or its path as FROM spells it")),
            None => Ok(()),
        }
    }

    /// The options that `--read` gives a table which goes by any of these names.
    fn options_for(&self, names: &[String]) -> Vec<(String, String)> {
        let options =
            self.options.iter().filter(|(table, ..)| table.as_ref().is_none_or(|table| names.contains(table)));
        options.map(|(_, option, value)| (option.clone(), value.clone())).collect()
    }

    fn register_path(&self, name: &str, path: &Path) -> Result<(), String> {
        let options = self.options_for(&[name.into()]);
        self.register(name, options.iter().try_fold(Table::from(path), |it, (name, value)| it.with_option(name, value)))
    }

    fn register(&self, name: &str, table: planfuse::Result<Table>) -> Result<(), String> {
        table.and_then(|table| self.session.register(name, table)).map_err(|cause| cause.to_string())?;
        if self.resident { self.session.keep_resident(name).map_err(|cause| cause.to_string()) } else { Ok(()) }
    }

    pub fn prepare(&self, sql: &Sql) -> Result<Query> {
        sql.plan.as_ref().map_or_else(|| self.bind(sql), |file| self.open(file))
    }

    fn open(&self, file: &PlanFile) -> Result<Query> {
        let known = self.session.table_names();
        for name in file.table_names().iter().filter(|name| !known.contains(name)) {
            let help = format!("give it with --data DIR or --table {name}=PATH");
            let supplied = self
                .supply(name)
                .ok_or_else(|| Failure::failed(format!("the plan needs table {name}")).with_help(&help))?;
            supplied.map_err(|cause| Failure::failed(cause).with_help(help))?;
        }
        Ok(self.session.plan(file)?)
    }

    /// Registers the files that `FROM 'file'` or `read_csv` names, or else says what we know of why there is no such table.
    ///
    /// The session could open such a file itself, but only a registered table can be kept resident.
    fn supply(&self, name: &str) -> Option<Result<(), String>> {
        let supplied = match self.unusable.iter().find(|(entry, _)| entry.eq_ignore_ascii_case(name)) {
            Some((_, cause)) => Err(cause.clone()),
            None => {
                let mut files = NamedFiles::parse(name)?;
                files.options.splice(..0, self.options_for(&files.paths));
                self.register(name, files.table())
            }
        };
        Some(supplied.map_err(|cause| unusable(name, &cause)))
    }
}

#[cfg(feature = "sql")]
impl Catalog {
    fn declare(&self, statements: &Sql) -> Result<()> {
        self.session.declare(&statements.text).map(drop).map_err(|error| Failure::from(error).within(statements))
    }

    fn bind(&self, sql: &Sql) -> Result<Query> {
        use planfuse::{Diagnostic, Error};
        loop {
            let prepared = match &sql.substrait {
                Some(plan) => self.session.substrait(plan),
                None => self.session.sql(&sql.text),
            };
            let error = match prepared {
                Ok(query) => return Ok(query),
                Err(Error::Invalid(problem)) => {
                    match problem.missing_table.as_deref().and_then(|name| self.supply(name)) {
                        Some(Ok(())) => continue,
                        Some(Err(cause)) => Error::Invalid(Diagnostic::new(cause).at(problem.span)),
                        None => Error::Invalid(problem).with_folder_help(),
                    }
                }
                Err(error) => error,
            };
            return Err(Failure::from(error).within(sql));
        }
    }
}

#[cfg(not(feature = "sql"))]
impl Catalog {
    fn declare(&self, statements: &Sql) -> Result<()> {
        self.bind(statements).map(drop)
    }

    fn bind(&self, sql: &Sql) -> Result<Query> {
        let form = if sql.substrait.is_some() { "Substrait" } else { "SQL" };
        Err(Failure::failed(format!("this build of plan-compile reads no {form}"))
            .with_help("give it a .plan file, or build it with the feature `sql`"))
    }
}

impl Tables {
    pub fn are_none(&self) -> bool {
        self.data.is_none() && self.named.is_empty() && self.schema.is_none()
    }
}

/// Of the entries that have one name, the one of the lowest rank is the table.
///
/// A file is often converted to Parquet or unpacked beside itself, and JSON beside other data often only describes it.
fn rank(path: &Path) -> (bool, bool, bool) {
    let is_parquet = path.is_dir() || has_extension(path, "parquet");
    (!is_parquet, !is_parquet && has_extension(path, "json"), !is_parquet && path.file_stem() != NamedFiles::stem(path))
}

fn unusable(name: &str, cause: &str) -> String {
    format!("cannot use table {name}: {cause}")
}

pub fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

/// Whether the extension is that of a table's file.
pub fn is_data(path: &Path) -> bool {
    NamedFiles::stem(path).is_some()
}

/// The files and folders that stand for tables, under their tables' names.
fn entries(folder: &Path) -> Result<BTreeMap<String, Vec<PathBuf>>> {
    let paths =
        folder.read_dir().and_then(|entries| entries.map_ok(|entry| entry.path()).collect::<Result<Vec<_>, _>>());
    let paths = paths.map_err(|cause| Failure::usage(format!("cannot read --data {}: {cause}", folder.display())))?;
    let mut tables = BTreeMap::<_, Vec<_>>::new();
    for path in paths.into_iter().sorted() {
        let name = match path.is_dir() {
            _ if has_extension(&path, "parquet") => path.file_stem(),
            true => path.file_name(),
            false => NamedFiles::stem(&path),
        };
        if let Some(name) = name.and_then(|name| name.to_str()).filter(|name| !name.starts_with('.')) {
            tables.entry(name.to_owned()).or_default().push(path);
        }
    }
    Ok(tables)
}
