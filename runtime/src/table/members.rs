//! The hidden columns, or *members*, by which a table offers each field of its structs. They follow its own columns.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::nullif;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use itertools::Itertools;
use planfuse_compiler::node::Type;
use planfuse_compiler::optimize::member_name;

/// The key in a member's metadata.
const MARK: &str = "planfuse:member";

/// Where a member's values are: in which of the table's own columns, and under which names from there on.
#[derive(Clone)]
pub(super) struct Member {
    pub column: usize,
    pub path: Vec<String>,
}

/// The schema with its members, and where those are.
pub(super) fn extended(schema: SchemaRef) -> (SchemaRef, Vec<Member>) {
    let (mut fields, mut members) = (schema.fields().to_vec(), Vec::<Member>::new());
    let (own, mut next) = (fields.len(), 0);
    while let Some(whole) = fields.get(next).cloned() {
        if let DataType::Struct(parts) = whole.data_type() {
            let outer = next.checked_sub(own).map_or(Member { column: next, path: vec![] }, |at| members[at].clone());
            // Fields are found by name, so those that share one have no member.
            let counts = parts.iter().counts_by(|part| part.name());
            for part in parts.iter().filter(|part| counts[part.name()] == 1) {
                let field = Field::new(member_name(whole.name(), part.name()), part.data_type().clone(), true);
                fields.push(Arc::new(field.with_metadata([(MARK, "")])));
                members.push(Member { path: [&outer.path[..], &[part.name().clone()]].concat(), ..outer });
            }
        }
        next += 1;
    }
    let extended = || Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()));
    (if members.is_empty() { schema.clone() } else { extended() }, members)
}

fn is_member(field: &Field) -> bool {
    field.metadata().contains_key(MARK)
}

/// The columns that a query can name.
#[cfg(feature = "sql")]
pub(super) fn without_members(schema: SchemaRef) -> SchemaRef {
    match schema.fields().iter().rposition(|field| !is_member(field)).map_or(0, |last| last + 1) {
        own if own == schema.fields().len() => schema,
        own => Arc::new(Schema::new_with_metadata(&schema.fields()[..own], schema.metadata().clone())),
    }
}

/// The position and the type of a member, if no other column has its name.
pub(crate) fn find_member(schema: &Schema, name: &str) -> Option<(usize, Type)> {
    let position = schema.fields().iter().positions(|field| field.name() == name).exactly_one().ok()?;
    let field = Some(schema.field(position)).filter(|field| is_member(field))?;
    Some((position, Type::from_arrow(field.data_type())?))
}

/// The values at a path within structs, which are NULL wherever any of those is. Nothing if there is no such field.
pub(super) fn pick(whole: &ArrayRef, path: &[String]) -> Option<ArrayRef> {
    path.iter().try_fold(whole.clone(), |whole, name| {
        let part = whole.as_struct_opt()?.column_by_name(name)?;
        match whole.nulls().filter(|nulls| nulls.null_count() > 0 && Type::from_arrow(part.data_type()).is_some()) {
            Some(nulls) => nullif(part, &BooleanArray::new(!nulls.inner(), None)).ok(),
            None => Some(part.clone()),
        }
    })
}
