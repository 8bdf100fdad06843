//! Carries a remark on an expression through DataFusion's binder, as a call of an identity function.

use std::hash::{Hash, Hasher};
use std::sync::LazyLock;

use arrow::datatypes::{DataType, Field};
use datafusion_common::{Column, DFSchema, Result, TableReference, internal_err};
use datafusion_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion_expr::{
    ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion_sql::sqlparser::ast::{self, BinaryOperator};

use crate::Span;

/// Starts the names of the operators and aliases that we make up. It is a noncharacter, which text does not hold.
pub(super) const HIDDEN: char = '\u{fdd0}';

/// The label of a qualified column, which means one side of a `USING` join where the bare name means both.
pub(super) const QUALIFIED: &str = "qualified";

/// The label of a select item's name within an expression in `ORDER BY`. There an input column of that name comes
/// first, which the binder has the other way round.
pub(super) const INPUT_FIRST: &str = "input";

/// Starts the label of such a name within an aggregate, a window or a group key, where the binder must find the input
/// column itself. It leaves no note. Then comes the number of joins that may have merged the name.
pub(super) const INPUT_ONLY: &str = "input only ";

/// Starts the label of a NULL that stands for a qualified column in `ORDER BY`. The binder cannot sort by one that has
/// the name of a select item. The rest is the table and the column, with [`HIDDEN`] between them.
pub(super) const INPUT_COLUMN: &str = "input column ";

/// Starts the label of a bare name that the binder may resolve wrongly. It leaves no note: see [`resolve_bare`]. Then
/// come the number of this query's joins that may have merged the name, and `^` if the binder may miss it outside.
pub(super) const BARE: &str = "bare ";

/// The label of the operand of a minus sign. It leaves a note only on what the binder takes to be unsigned, often
/// wrongly, and would refuse to negate.
pub(super) const NEGATED: &str = "negated";

/// The operator that stands for a note in the syntax tree. The expression under the note is its left operand.
pub(super) fn operator_of(number: usize) -> BinaryOperator {
    BinaryOperator::Custom(format!("{HIDDEN}{number}"))
}

fn number_of(operator: &BinaryOperator) -> Option<usize> {
    let BinaryOperator::Custom(name) = operator else { return None };
    name.strip_prefix(HIDDEN)?.parse().ok()
}

/// The number of the note on a part of the syntax tree, and the expression under it.
pub(super) fn note_on(expression: &mut ast::Expr) -> Option<(usize, &mut ast::Expr)> {
    let ast::Expr::BinaryOp { left, op, .. } = expression else { return None };
    Some((number_of(op)?, left))
}

/// Notes are equal wherever they stand, so that the binder can match an expression with its twin in `GROUP BY`.
#[derive(Clone, Debug)]
pub(super) struct Note {
    pub span: Option<Span>,
    /// Tells apart expressions to which the binder would give one name, such as two casts of a column.
    pub label: String,
}

impl Note {
    /// The note on an expression, and the expression under it.
    pub fn on(expression: &Expr) -> Option<(&Self, &Expr)> {
        let Expr::ScalarFunction(call) = expression else { return None };
        let function: &dyn std::any::Any = call.func.inner().as_ref();
        function.downcast_ref().zip(call.args.first())
    }

    /// What an [`INPUT_COLUMN`] stands for.
    pub fn input_column(&self) -> Option<Column> {
        let (table, name) = self.label.strip_prefix(INPUT_COLUMN)?.split_once(HIDDEN)?;
        Some(Column::new(Some(TableReference::bare(table)), name))
    }
}

impl PartialEq for Note {
    fn eq(&self, other: &Self) -> bool {
        self.label == other.label
    }
}

impl Eq for Note {}

impl Hash for Note {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.label.hash(state);
    }
}

impl ScalarUDFImpl for Note {
    fn name(&self) -> &str {
        &self.label
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> = LazyLock::new(|| Signature::any(1, Volatility::Immutable));
        &ANY
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(if self.label == NEGATED { DataType::Int64 } else { arguments.first().cloned().unwrap_or(DataType::Null) })
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("a note is never evaluated")
    }
}

/// Leaves its arguments for us to check, since DataFusion's own takes no integers but those of 32 and 64 bits.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Substring;

impl ScalarUDFImpl for Substring {
    fn name(&self) -> &str {
        "substr"
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> = LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));
        &ANY
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8View)
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("the binder evaluates nothing")
    }
}

/// Corrects the binder, which passes over a query in which several columns have a name, even if `USING` has made
/// them one, and goes on to the enclosing queries. An outer reference loses its table, so that translation looks
/// for the nearest query that has the name.
fn resolve_bare(bound: Expr, schema: &DFSchema, joins: usize, may_be_outer: bool) -> Expr {
    let (field, mut column) = match bound {
        Expr::OuterReferenceColumn(field, column) => (Some(field), Column { relation: None, ..column }),
        Expr::Column(column) if column.relation.is_none() => (None, column),
        _ => return bound,
    };
    let sides = schema.columns_with_unqualified_name(&column.name);
    if sides.is_empty() && (field.is_some() || may_be_outer) {
        let field = field.unwrap_or_else(|| Field::new(&column.name, DataType::Null, true).into());
        return Expr::OuterReferenceColumn(field, column);
    }
    // Each side of a merged column stands for the whole, unless the user has qualified it.
    if (2..=joins + 1).contains(&sides.len()) && sides.iter().all(|side| side.relation.is_some()) {
        column.relation.clone_from(&sides[0].relation);
    }
    Expr::Column(column)
}

/// The input's column in place of a select item of the same name, if there is one.
fn resolve_input(bound: Expr, schema: &DFSchema, joins: usize) -> Expr {
    let Expr::Column(column) = &bound else { return bound };
    let mut sides = schema.columns_with_unqualified_name(&column.name);
    sides.retain(|side| side.relation.is_some());
    if (1..=joins + 1).contains(&sides.len()) { Expr::Column(sides.swap_remove(0)) } else { bound }
}

/// Turns the operators that stand for notes in the syntax tree into their calls.
#[derive(Debug)]
pub(super) struct NotePlanner(pub Vec<Note>);

impl ExprPlanner for NotePlanner {
    fn plan_substring(&self, arguments: Vec<Expr>) -> Result<PlannerResult<Vec<Expr>>> {
        Ok(PlannerResult::Planned(ScalarUDF::from(Substring).call(arguments)))
    }

    fn plan_binary_op(&self, raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let note = number_of(&raw.op).and_then(|number| self.0.get(number));
        if let Some(merges) = note.and_then(|note| note.label.strip_prefix(BARE))
            && let Ok(joins) = merges.trim_end_matches('^').parse()
        {
            return Ok(PlannerResult::Planned(resolve_bare(raw.left, schema, joins, merges.ends_with('^'))));
        }
        if let Some(Ok(joins)) = note.and_then(|note| note.label.strip_prefix(INPUT_ONLY)).map(str::parse) {
            return Ok(PlannerResult::Planned(resolve_input(raw.left, schema, joins)));
        }
        Ok(match note {
            Some(note) if note.label == NEGATED && !raw.left.get_type(schema)?.is_unsigned_integer() => {
                PlannerResult::Planned(raw.left)
            }
            Some(note) => PlannerResult::Planned(ScalarUDF::from(note.clone()).call(vec![raw.left])),
            None => PlannerResult::Original(raw),
        })
    }
}
