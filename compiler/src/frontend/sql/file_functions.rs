//! Turns `read_parquet`, `read_csv` and `read_json` in `FROM` into the names of tables.

use sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, Ident, Spanned, TableAlias, TableFactor, Value,
};

use crate::file_function::FileFunction;
use crate::{Error, Result};

/// Each function with its format. All but the first of each are DuckDB's other names for it.
const FUNCTIONS: [(&str, &str); 8] = [
    ("read_parquet", "parquet"),
    ("parquet_scan", "parquet"),
    ("read_csv", "csv"),
    ("read_csv_auto", "csv"),
    ("read_json", "json"),
    ("read_json_auto", "json"),
    ("read_ndjson", "json"),
    ("read_ndjson_auto", "json"),
];
/// DuckDB's names for read options.
const SYNONYMS: [(&str, &str); 4] =
    [("delim", "separator"), ("sep", "separator"), ("delimiter", "separator"), ("nullstr", "null")];
/// DuckDB's switches for what is always done here.
const ALWAYS_TRUE: [&str; 3] = ["auto-detect", "hive-partitioning", "union-by-name"];

/// Does nothing unless the factor is such a call.
pub fn write_out(factor: &mut TableFactor) -> Result<()> {
    let TableFactor::Table { name, args: call @ Some(_), alias, .. } = factor else { return Ok(()) };
    let function = name.to_string().to_ascii_lowercase();
    let Some((_, format)) = FUNCTIONS.iter().find(|(known, _)| *known == function) else { return Ok(()) };
    let arguments = call.take().map(|call| call.args).unwrap_or_default();
    let span = arguments.first().map_or(name.span(), |first| name.span().union(&first.span()));

    let paths = match arguments.first() {
        Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(paths))) => constants(paths, false),
        _ => None,
    };
    let paths = paths.filter(|paths| !paths.is_empty());
    let paths =
        paths.ok_or_else(|| Error::invalid(format!("{function} takes a path in single quotes, or a list of them")))?;
    let mut options = vec![];
    for argument in &arguments[1..] {
        let (option, values) = named(argument).ok_or_else(|| {
            Error::invalid(format!(
                "after its path, {function} takes read options such as header = false, not {argument}"
            ))
        })?;
        if option == "format" {
            return Err(Error::invalid(format!("{function} reads its own format, and takes no other")));
        }
        if !(ALWAYS_TRUE.contains(&option.as_str()) && values == ["true"]) {
            options.extend(values.into_iter().map(|value| (option.clone(), value)));
        }
    }
    let own_name = Ident::with_quote('"', &paths[0]);
    alias.get_or_insert(TableAlias { explicit: true, name: own_name, columns: vec![], at: None });
    let table = FileFunction { format: format.to_string(), paths, options }.to_string();
    *name = vec![Ident::with_quote_and_span('\'', span, table)].into();
    Ok(())
}

/// The option that an argument sets with `=`, `:=` or `=>`, and its values.
fn named(argument: &FunctionArg) -> Option<(String, Vec<String>)> {
    let (name, value) = match argument {
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => (name.to_string(), value),
        FunctionArg::ExprNamed { name, arg: FunctionArgExpr::Expr(value), .. } => (name.to_string(), value),
        FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp { left, op: BinaryOperator::Eq, right })) => {
            (left.to_string(), &**right)
        }
        _ => return None,
    };
    let name = name.trim_matches('"').to_ascii_lowercase().replace('_', "-");
    let name = SYNONYMS.iter().find(|(synonym, _)| *synonym == name).map_or(name.as_str(), |(_, own)| own);
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    Some((name.into(), constants(value, true).filter(|_| is_word)?))
}

/// The text of a string, or of each in a list. With `any_type`, numbers and booleans are taken too.
fn constants(expression: &Expr, any_type: bool) -> Option<Vec<String>> {
    let constant = |expression: &Expr| match expression {
        Expr::Value(value) => match &value.value {
            Value::SingleQuotedString(text) | Value::EscapedStringLiteral(text) => Some(text.clone()),
            other @ (Value::Number(..) | Value::Boolean(_)) if any_type => Some(other.to_string()),
            _ => None,
        },
        _ => None,
    };
    match expression {
        Expr::Array(list) => list.elem.iter().map(constant).collect(),
        one => constant(one).map(|text| vec![text]),
    }
}
