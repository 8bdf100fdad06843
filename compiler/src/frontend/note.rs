//! Carries a remark on an expression through DataFusion's binder, as a call of an identity function.

use std::hash::{Hash, Hasher};
use std::sync::LazyLock;

use arrow::datatypes::DataType;
use datafusion_common::{DFSchema, Result, internal_err};
use datafusion_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion_expr::{
    ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion_sql::sqlparser::ast::{self, BinaryOperator};

use crate::Span;

/// Starts the operators that we make up, and the suffixes of names. It is a noncharacter, which text does not hold.
pub(super) const HIDDEN: char = '\u{fdd0}';

/// A text without the suffixes of the bound names in it.
pub(super) fn unsuffixed(text: &str) -> String {
    let mut parts = text.split(HIDDEN);
    let first = parts.next();
    first
        .into_iter()
        .chain(parts.map(|part| part.trim_start_matches(|it: char| it.is_ascii_digit() || it == '_')))
        .collect()
}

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

/// Turns the operators that stand for notes in the syntax tree into their calls.
#[derive(Debug)]
pub(super) struct NotePlanner(pub Vec<Note>);

impl ExprPlanner for NotePlanner {
    fn plan_substring(&self, arguments: Vec<Expr>) -> Result<PlannerResult<Vec<Expr>>> {
        Ok(PlannerResult::Planned(ScalarUDF::from(Substring).call(arguments)))
    }

    fn plan_binary_op(&self, raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let note = number_of(&raw.op).and_then(|number| self.0.get(number));
        Ok(match note {
            Some(note) if note.label == NEGATED && !raw.left.get_type(schema)?.is_unsigned_integer() => {
                PlannerResult::Planned(raw.left)
            }
            Some(note) => PlannerResult::Planned(ScalarUDF::from(note.clone()).call(vec![raw.left])),
            None => PlannerResult::Original(raw),
        })
    }
}
