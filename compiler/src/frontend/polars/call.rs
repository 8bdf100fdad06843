//! The entries of Polars' functions, and one call of one.

use std::sync::LazyLock;

use super::functions::FAMILIES;
use super::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// It gives a scalar of scalars, and otherwise a series.
    Elementwise,
    /// It gives a scalar of series.
    Aggregate,
    /// It gives a series of series, and looks at the other rows.
    Sequential,
    /// It evaluates its own operands.
    Special,
}

pub struct Function {
    /// Polars' names for it, with spaces between.
    names: &'static str,
    pub shape: Shape,
    expand: Expand,
    /// How many options it has. A call with any other number is refused.
    options: usize,
    /// How many of the first operands are series or scalars to evaluate. The expansion sees to the rest.
    pub evaluated: usize,
    /// Its first operand may have values that we cannot hold.
    takes_opaque: bool,
    nesting: Nesting,
    /// A quicker way for some operands, which it evaluates itself. One part of a split, for one, needs no list.
    shortcut: Option<Expand>,
}

/// Which operands of a function may be nested values that we hold.
#[derive(Clone, Copy)]
enum Nesting {
    /// Only one that might be opaque instead.
    Unused,
    Any,
    /// The first must be a list or an array.
    List,
}

type Expand = fn(Call) -> Result<Value>;

impl Shape {
    pub const fn of(self, names: &'static str, options: usize, expand: Expand) -> Function {
        let evaluated = if matches!(self, Self::Special) { 0 } else { usize::MAX };
        Function {
            names,
            shape: self,
            expand,
            options,
            evaluated,
            takes_opaque: false,
            nesting: Nesting::Unused,
            shortcut: None,
        }
    }
}

impl Function {
    pub const fn evaluating(self, evaluated: usize) -> Self {
        Self { evaluated, ..self }
    }

    pub const fn after_trying(self, shortcut: Expand) -> Self {
        Self { shortcut: Some(shortcut), ..self }
    }

    pub const fn taking_nested(self) -> Self {
        Self { nesting: Nesting::Any, ..self }
    }

    pub const fn taking_lists(self) -> Self {
        Self { nesting: Nesting::List, ..self }
    }

    pub const fn taking_opaque(self) -> Self {
        Self { takes_opaque: true, ..self }
    }
}

pub fn find(name: &str) -> Option<&'static Function> {
    static BY_NAME: LazyLock<FxHashMap<&str, &Function>> = LazyLock::new(|| {
        let all = FAMILIES.iter().copied().flatten();
        all.flat_map(|it| it.names.split(' ').map(move |name| (name, it))).collect()
    });
    BY_NAME.get(name).copied()
}

/// Evaluates an expression's operands, and then its function.
pub fn apply<'a>(scope: &Scope<'a>, expr: PolarsExpr<'a>) -> Result<Value<'a>> {
    let name = expr.get().name.as_str();
    refuse_if!(name == "refused", "{}", expr.option::<&str>(0)?);
    let Some(function) = expr.function.filter(|function| function.options == expr.options.len()) else {
        let operands = scope.rowwise().evaluate_all(expr.operands().filter(|operand| operand.name != "lit"));
        let own = format!("the function `{name}`{}", if expr.function.is_some() { " with these options" } else { "" });
        return Err(Refusal([operands.err().map_or(vec![], |refusal| refusal.0), vec![own]].concat()));
    };
    let bare = || Call { cx: scope.cx, scope: scope.clone(), name, expr, values: vec![], view: View::ALL };
    if let Some(Ok(value)) = function.shortcut.map(|shortcut| shortcut(bare())) {
        return Ok(value);
    }
    let takes_series = matches!(function.shape, Shape::Aggregate | Shape::Sequential);
    let operands = expr.operands().take(function.evaluated);
    let values = if takes_series { scope.rowwise().evaluate_all(operands) } else { scope.evaluate_all(operands) }?;
    refuse_if!(takes_series && !values[0].is_series(), "`{name}` of a scalar");
    let view = values.iter().find_map(|value| value.view);
    let values = scope.align_all(values, view.unwrap_or(View::ALL))?;
    let call = Call { values, view: view.unwrap_or(View::ALL), ..bare() };
    call.expect(call.values.iter().skip(function.takes_opaque.into()).all(|value| value.origin.is_none()))?;
    call.expect(match function.nesting {
        Nesting::Unused => !call.values.iter().skip(function.takes_opaque.into()).any(|value| value.dtype.is_nested()),
        Nesting::Any => true,
        Nesting::List => call.x().ty().item().is_some(),
    })?;
    let result = (function.expand)(call)?;
    Ok(if function.shape == Shape::Aggregate { result.seen(None) } else { result })
}

/// One use of a function.
pub struct Call<'a> {
    pub cx: &'a Context<'a>,
    pub scope: Scope<'a>,
    pub name: &'a str,
    pub expr: PolarsExpr<'a>,
    /// The operands that have been evaluated.
    pub values: Vec<Value<'a>>,
    /// That of all the series among them.
    pub view: View,
}

impl<'a> Call<'a> {
    /// The first operand.
    pub fn x(&self) -> Expr<'a> {
        self.term(0)
    }

    pub fn term(&self, operand: usize) -> Expr<'a> {
        self.values[operand].term
    }

    /// The type of an operand.
    pub fn of(&self, operand: usize) -> DType<'a> {
        self.values[operand].dtype
    }

    /// Whether the first operand is a scalar beside a series.
    pub fn broadcasts_first(&self) -> bool {
        !self.values[0].is_series() && self.values.iter().any(Value::is_series)
    }

    /// The type of the result, as Polars has it.
    pub fn dtype(&self) -> Result<DType<'a>> {
        self.expr.dtype.clone().or_else(refuse)
    }

    /// The type in which we hold the result.
    pub fn ty(&self) -> Result<Type> {
        self.dtype()?.held()
    }

    /// The result, if it has the type that Polars expects.
    pub fn gives(&self, term: Expr<'a>) -> Result<Value<'a>> {
        self.expect(term.ty() == self.ty()?)?;
        self.gives_as(term, self.dtype()?)
    }

    /// A result that has the same underlying integer.
    pub fn gives_number(&self, term: Expr<'a>) -> Result<Value<'a>> {
        self.gives(term.retype(self.ty()?))
    }

    /// A result that has the same value.
    pub fn gives_cast(&self, term: Expr<'a>) -> Result<Value<'a>> {
        self.gives(term.cast(self.ty()?))
    }

    pub fn gives_boolean(&self, term: Expr<'a>) -> Result<Value<'a>> {
        self.gives_as(term, DType::Boolean)
    }

    pub fn gives_as(&self, term: Expr<'a>, dtype: DType<'a>) -> Result<Value<'a>> {
        Ok(Value::new(term, dtype).seen(self.values.iter().find_map(|value| value.view)))
    }

    /// Refuses the operands' types unless this holds.
    pub fn expect(&self, holds: bool) -> Result<()> {
        refuse_if!(!holds, "`{}` of {}", self.name, self.values.iter().map(Value::described).join(" and "));
        Ok(())
    }

    /// Refuses the operands' types unless each passes a test.
    pub fn expect_all(&self, test: impl Fn(DType) -> bool) -> Result<()> {
        self.expect(self.values.iter().all(|value| test(value.dtype)))
    }

    /// As [`Self::expect`], where the types are not at fault, but an option, a literal or which operands are scalars.
    pub fn expect_arguments(&self, holds: bool) -> Result<()> {
        if holds { Ok(()) } else { self.wrong_arguments() }
    }

    pub fn wrong_arguments<T>(&self) -> Result<T> {
        refuse(format!("`{}` with these arguments", self.name))
    }

    /// What `read` makes of an operand that must be a literal.
    pub fn constant<T>(&self, operand: usize, read: impl Fn(PolarsExpr<'a>) -> Option<T>) -> Result<T> {
        constant(self.expr, operand, read)
    }

    pub fn int(&self, operand: usize) -> Result<i128> {
        self.constant(operand, PolarsExpr::int)
    }

    pub fn text(&self, operand: usize) -> Result<&'a str> {
        self.constant(operand, PolarsExpr::text)
    }
}

/// As [`Call::constant`], for any expression.
pub fn constant<'a, T>(expr: PolarsExpr<'a>, operand: usize, read: impl Fn(PolarsExpr<'a>) -> Option<T>) -> Result<T> {
    let (name, operand) = (&expr.name, expr.operand(operand));
    read(operand).map(Ok).unwrap_or_else(|| match &operand.literal {
        Some(Literal::Scalar(python_type, _)) => refuse(format!("`{name}` with an argument of type {python_type}")),
        _ => refuse(format!("`{name}` with an argument that is not a literal")),
    })
}

/// The value of a literal `int` or `float`.
pub fn number(expr: PolarsExpr) -> Option<f64> {
    expr.constant("int").or(expr.constant("float")).and_then(Constant::number)
}
