//! `CREATE TABLE` statements, which give schemas where there is no data.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, IntervalUnit, Schema, SchemaRef, TimeUnit};
use itertools::Itertools;
use sqlparser::ast::{ColumnDef, ColumnOption, CreateTable, Expr, IndexColumn, Statement, TableConstraint};

use super::source::Source;
use super::syntax::normalized;
use crate::analysis::UNKNOWN_ROWS;
use crate::facts::ColumnFacts;
use crate::{Diagnostic, Error, Result, Span};

/// What is taken to be the number of distinct values in a column that is not a key, where a table declares its keys.
/// It is well below the rows that an unknown table is taken to have, so that joins on keys come first.
const OTHER_DISTINCT: f64 = UNKNOWN_ROWS / 100.0;

#[derive(Clone, Debug)]
pub struct Declaration {
    pub name: String,
    pub schema: SchemaRef,
    /// For each column. `NOT NULL` and `PRIMARY KEY` promise that there is no NULL, and keys give hints.
    pub facts: Vec<ColumnFacts>,
}

pub fn declare(sql: &str) -> Result<Vec<Declaration>> {
    crate::frontend::guarded(sql, || {
        let (source, mut tables) = (Source::new(sql)?, Vec::<Declaration>::new());
        for (statement, start) in source.statements()? {
            let table = match statement {
                Statement::CreateTable(table) => table,
                // Dumps are full of these, and they change no column.
                Statement::Drop { .. }
                | Statement::Set(_)
                | Statement::Comment { .. }
                | Statement::CreateIndex(_)
                | Statement::CreateSchema { .. } => continue,
                _ => return Err(invalid("expected CREATE TABLE", start)),
            };
            let Some(name) = table.name.0.last().and_then(|part| part.as_ident()) else {
                return Err(invalid("expected the name of a table", start));
            };
            let (span, name) = (source.span(name.span), normalized(name));
            if table.columns.is_empty() || table.query.is_some() {
                return Err(invalid(format!("table `{name}` must list its columns, and have no query"), span));
            }
            if tables.iter().any(|known| known.name == name) {
                return Err(invalid(format!("table `{name}` is declared twice"), span));
            }
            tables.push(declaration(name, &table, &source)?);
        }
        if tables.is_empty() { Err(invalid("there is no CREATE TABLE statement", None)) } else { Ok(tables) }
    })
}

fn invalid(message: impl Into<String>, span: Option<Span>) -> Error {
    Error::Invalid(Diagnostic::new(message).at(span))
}

fn declaration(name: String, table: &CreateTable, source: &Source) -> Result<Declaration> {
    if let Some(twice) = table.columns.iter().duplicates_by(|column| normalized(&column.name)).next() {
        let name = normalized(&twice.name);
        return Err(invalid(format!("column `{name}` is declared twice"), source.span(twice.name.span)));
    }
    let keys = keys(table);
    let field = |column: &ColumnDef| {
        let spelled = column.data_type.to_string();
        // No query can use a struct without fields, and only one that tries is refused.
        let opaque =
            || DataType::Struct([Arc::new(Field::new(&spelled, DataType::Struct(Default::default()), true))].into());
        let ty = arrow_type(&spelled.to_uppercase()).unwrap_or_else(opaque);
        let name = normalized(&column.name);
        let never_null = column.options.iter().any(|it| it.option == ColumnOption::NotNull)
            || keys.iter().any(|(is_primary, columns)| *is_primary && columns.contains(&name));
        let is_key = keys.iter().any(|(_, columns)| columns[..] == [name.as_str()]);
        let distinct = (!keys.is_empty()).then_some(if is_key { UNKNOWN_ROWS } else { OTHER_DISTINCT });
        (Field::new(name, ty, !never_null), ColumnFacts { never_null, distinct, ..Default::default() })
    };
    let (fields, facts): (Vec<Field>, _) = table.columns.iter().map(field).unzip();
    Ok(Declaration { name, schema: Arc::new(Schema::new(fields)), facts })
}

/// Whether each is the primary one, and the names of its columns.
fn keys(table: &CreateTable) -> Vec<(bool, Vec<String>)> {
    let names = |columns: &[IndexColumn]| {
        let name = |it: &IndexColumn| {
            if let Expr::Identifier(name) = &it.column.expr { normalized(name) } else { String::new() }
        };
        columns.iter().map(name).collect()
    };
    let listed = table.constraints.iter().filter_map(|constraint| match constraint {
        TableConstraint::PrimaryKey(key) => Some((true, names(&key.columns))),
        TableConstraint::Unique(key) => Some((false, names(&key.columns))),
        _ => None,
    });
    let options = table.columns.iter().flat_map(|column| column.options.iter().map(move |it| (column, &it.option)));
    let inline = options.filter_map(|(column, option)| match option {
        ColumnOption::PrimaryKey(_) => Some((true, vec![normalized(&column.name)])),
        ColumnOption::Unique(_) => Some((false, vec![normalized(&column.name)])),
        _ => None,
    });
    listed.chain(inline).collect()
}

/// The names are those of PostgreSQL and DuckDB.
pub fn arrow_type(spelled: &str) -> Option<DataType> {
    if let Some((item, size)) = spelled.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')) {
        let item = crate::node::nested::part_field("item", &arrow_type(item)?);
        return if size.is_empty() {
            Some(DataType::List(item))
        } else {
            Some(DataType::FixedSizeList(item, size.parse().ok()?))
        };
    }
    let (before, rest) = spelled.split_once('(').unwrap_or((spelled, ")"));
    let (numbers, after) = rest.split_once(')')?;
    let numbers: Vec<u64> = numbers.split(',').map_while(|number| number.trim().parse().ok()).collect();
    let timestamp = |digits: u64, zone: Option<&str>| {
        let units = [TimeUnit::Second, TimeUnit::Millisecond, TimeUnit::Microsecond, TimeUnit::Nanosecond];
        Some(DataType::Timestamp(*units.get(digits.div_ceil(3) as usize)?, zone.map(Into::into)))
    };
    let digits = numbers.first().copied();
    Some(match format!("{before}{after}").as_str() {
        "BOOL" | "BOOLEAN" => DataType::Boolean,
        "TINYINT" | "INT1" => DataType::Int8,
        "SMALLINT" | "INT2" => DataType::Int16,
        "INT" | "INTEGER" | "INT4" | "INT32" | "SERIAL" => DataType::Int32,
        "BIGINT" | "INT8" | "INT64" | "BIGSERIAL" => DataType::Int64,
        "UTINYINT" | "TINYINT UNSIGNED" => DataType::UInt8,
        "USMALLINT" | "SMALLINT UNSIGNED" | "INT2 UNSIGNED" => DataType::UInt16,
        "UINTEGER" | "INT UNSIGNED" | "INTEGER UNSIGNED" | "INT4 UNSIGNED" => DataType::UInt32,
        "UBIGINT" | "BIGINT UNSIGNED" | "INT8 UNSIGNED" => DataType::UInt64,
        "FLOAT" if digits.is_some_and(|bits| bits > 24) => DataType::Float64,
        "REAL" | "FLOAT" | "FLOAT4" => DataType::Float32,
        "DOUBLE" | "DOUBLE PRECISION" | "FLOAT8" | "FLOAT64" => DataType::Float64,
        "DECIMAL" | "NUMERIC" | "DEC" => match numbers[..] {
            [precision @ 1..=38] if !rest.contains(',') => DataType::Decimal128(precision as u8, 0),
            [precision @ 1..=38, scale] if scale <= precision => DataType::Decimal128(precision as u8, scale as i8),
            _ => return None,
        },
        "DATE" => DataType::Date32,
        "TIME" | "TIME WITHOUT TIME ZONE" if digits.is_none_or(|digits| digits == 6) => {
            DataType::Time64(TimeUnit::Microsecond)
        }
        "INTERVAL" if digits.is_none() => DataType::Interval(IntervalUnit::MonthDayNano),
        "TIMESTAMP" | "DATETIME" | "TIMESTAMP WITHOUT TIME ZONE" => timestamp(digits.unwrap_or(6), None)?,
        "TIMESTAMPTZ" | "TIMESTAMP WITH TIME ZONE" => timestamp(digits.unwrap_or(6), Some("UTC"))?,
        "TIMESTAMP_S" => timestamp(0, None)?,
        "TIMESTAMP_MS" => timestamp(3, None)?,
        "TIMESTAMP_NS" => timestamp(9, None)?,
        "TEXT" | "STRING" | "VARCHAR" | "NVARCHAR" | "CHAR" | "CHARACTER" | "CHARACTER VARYING" => DataType::Utf8View,
        "BYTEA" | "BYTES" | "BLOB" | "BINARY" | "VARBINARY" => DataType::BinaryView,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn columns(sql: &str) -> String {
        let field =
            |it: &Arc<Field>| format!("{} {}{}", it.name(), it.data_type(), if it.is_nullable() { "" } else { "!" });
        match declare(sql) {
            Ok(tables) => tables
                .iter()
                .map(|it| format!("{}: {}", it.name, it.schema.fields().iter().map(field).join("; ")))
                .join("\n"),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn types_and_constraints_are_read() {
        assert_eq!(
            columns(
                "CREATE TABLE IF NOT EXISTS shop.Orders (Id BIGINT PRIMARY KEY, \"Note\" varchar(9) DEFAULT '');
                 create table t (a numeric(15, 2) not null, b int unsigned, c timestamp(3), d double precision,
                                 primary key (B), foreign key (a) references orders (id))"
            ),
            "orders: id Int64!; Note Utf8View\nt: a Decimal128(15, 2)!; b UInt32!; c Timestamp(ms); d Float64"
        );
    }

    #[test]
    fn only_a_whole_key_is_taken_to_be_distinct() {
        let hints = |columns| {
            declare(&format!("CREATE TABLE t ({columns})")).unwrap()[0].facts.iter().map(|it| it.distinct).collect_vec()
        };
        assert_eq!(
            hints("a INT, b INT UNIQUE, c INT, PRIMARY KEY (a, c)"),
            [OTHER_DISTINCT, UNKNOWN_ROWS, OTHER_DISTINCT].map(Some)
        );
        assert_eq!(hints("a INT NOT NULL"), [None]);
    }

    #[test]
    fn mistakes_are_named() {
        for (sql, words) in [
            ("-- nothing", "there is no CREATE TABLE"),
            ("SELECT 1", "expected CREATE TABLE"),
            ("CREATE TABLE t AS SELECT 1", "must list its columns"),
            ("CREATE TABLE t (a INT); CREATE TABLE T (a INT)", "table `t` is declared twice"),
            ("CREATE TABLE t (a INT, A TEXT)", "column `a` is declared twice"),
            ("DROP TABLE IF EXISTS t; CREATE TABLE t (a INT[]); CREATE INDEX i ON t (a)", "List(Int32)"),
            ("CREATE TABLE t (a DECIMAL(39, 2))", "Struct(\"DECIMAL(39,2)\""),
            ("CREATE TABLE t (a INT); ALTER TABLE t ADD b INT", "expected CREATE TABLE"),
            ("CREATE TABLE t (a INT", "syntax error"),
        ] {
            assert!(columns(sql).contains(words), "{sql}: {}", columns(sql));
        }
    }
}
