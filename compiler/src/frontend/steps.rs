//! A plan that a front end in another language has built, node by node, and sent as JSON.
//!
//! The sender is a part of this project, and is trusted to keep the rules of [`Op`]. Only what it cannot know is checked.

use arrow::datatypes::{DataType, SchemaRef};
use itertools::Itertools;
use serde::Deserialize;

use super::formula::{Formulas, instantiate};
use super::guarded;
use crate::kernel::{Automaton, PatternError};
use crate::node::{ColumnId, Dag, Field, Function, NodeId, Op, Plan, Rename, TableSchema, Type};
use crate::{Diagnostic, Error, Result};

#[derive(Deserialize)]
struct Document {
    /// A column's id is its position here.
    columns: Vec<(String, Type)>,
    /// Each has the positions of the earlier steps that are its operands. The last is the root.
    steps: Vec<(Step, Vec<usize>)>,
}

#[derive(Deserialize)]
enum Step {
    Op(Op),
    /// Finds columns by their names in the table.
    Scan {
        table: usize,
        columns: Vec<(ColumnId, String)>,
        ordinal: ColumnId,
    },
    /// `[relation]`: the same rows and column ids, which `Again` can then use once more.
    Share,
    /// `[Share]`: another use of the same rows, with new ids for some columns.
    Again(Vec<Rename>),
    /// `[value...]`: a scalar SQL expression, in which the values are `a`, `b` and so on and have these Arrow types.
    Sql {
        text: String,
        types: Vec<String>,
        result: Type,
    },
    /// `[text]`: whether a regular expression of the `regex` crate matches.
    Matches(String),
}

/// Builds the plan over these tables, which have distinct names.
pub fn bind_steps(json: &str, tables: &[(String, SchemaRef)]) -> Result<Plan> {
    guarded("", || {
        let document: Document = serde_json::from_str(json).map_err(|cause| Error::internal(cause.to_string()))?;
        let (mut dag, mut nodes) = (Dag::default(), Vec::<NodeId>::new());
        for (name, ty) in document.columns {
            dag.new_column(name, ty);
        }
        for (step, operands) in document.steps {
            let operands = operands.into_iter().map(|at| nodes[at]).collect_vec();
            nodes.push(match step {
                Step::Op(op) => dag.add_flat(op, &operands),
                Step::Scan { table, columns, ordinal } => scan(&mut dag, &tables[table], &columns, ordinal)?,
                Step::Share => dag.share(operands[0]),
                Step::Again(renames) => dag.refer_again_as(operands[0], &renames),
                Step::Sql { text, types, result } => formula(&mut dag, &text, &types, result, operands)?,
                Step::Matches(pattern) => matches(&mut dag, operands[0], &pattern)?,
            });
        }
        Ok(Plan { root: nodes[nodes.len() - 1], dag })
    })
}

fn lacking(what: String) -> Error {
    Error::Unsupported(vec![Diagnostic::new(what)])
}

fn scan(
    dag: &mut Dag,
    (name, schema): &(String, SchemaRef),
    wanted: &[(ColumnId, String)],
    ordinal: ColumnId,
) -> Result<NodeId> {
    let find = |(column, field): &(ColumnId, String)| match schema.column_with_name(field) {
        Some((at, found)) if Type::from_arrow(found.data_type()) == Some(dag[*column].ty) => Ok((*column, at)),
        Some((_, found)) => Err(lacking(format!("column {field:?} of {name}, stored as {}", found.data_type()))),
        None => Err(lacking(format!("column {field:?}, which {name} lacks"))),
    };
    let columns = wanted.iter().map(find).try_collect()?;
    let fields =
        schema.fields().iter().map(|it| Field { name: it.name().clone(), ty: Type::from_arrow(it.data_type()) });
    let table = dag.add_table(TableSchema { name: name.clone(), fields: fields.collect() });
    Ok(dag.add(Op::Scan { table, columns, ordinal: Some(ordinal) }, []))
}

fn formula(dag: &mut Dag, text: &str, types: &[String], result: Type, values: Vec<NodeId>) -> Result<NodeId> {
    let types: Vec<DataType> =
        types.iter().map(|ty| ty.parse()).try_collect().map_err(|cause| lacking(format!("{cause}")))?;
    let names = ('a'..='z').map(String::from).collect_vec();
    let variables = names.iter().map(String::as_str).zip(types).collect_vec();
    let bound = Formulas::bind(&variables, &[text]).map_err(|cause| match cause {
        Error::Invalid(problem) => lacking(problem.message),
        other => other,
    })?;
    let values = bound.variables.iter().map(|&(column, at)| (column, values[at])).collect();
    let node = instantiate(&bound.dag, bound.roots[0], &values, None, dag);
    match dag.type_of(node) {
        Some(ty) if ty != result => Err(Error::internal(format!("{text} is {ty}, not {result}"))),
        _ => Ok(node),
    }
}

fn matches(dag: &mut Dag, text: NodeId, pattern: &str) -> Result<NodeId> {
    Automaton::new(pattern).map_err(|cause| match cause {
        PatternError::Syntax(reason) => lacking(format!("the regular expression {pattern:?}: {reason}")),
        PatternError::TooLarge => lacking(format!("the regular expression {pattern:?}, whose automaton is too large")),
    })?;
    let pattern = dag.literal(pattern);
    Ok(dag.add(Op::Call(Function::Matches, Type::Bool), [text, pattern]))
}
