//! Evaluates Polars' expressions over the groups of a frame, and has what functions are made of: totals and windows.
//!
//! Every series lies on its frame's rows. Filtering or sorting one changes only its [`View`], so the same function serves
//! a frame, its groups and `over`.

use std::cell::{RefCell, RefMut};
use std::mem::take;
use std::rc::Rc;

use super::call::apply;
use super::prelude::*;
use crate::build::group::Aggregations;

/// Which of a frame's rows a series has, and in what order.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct View {
    pub mask: Option<ColumnId>,
    /// Its keys, as a position in [`super::context::Found::orders`]. Ties are in the frame's order.
    keys: Option<usize>,
    /// The keys and the ties are both reversed.
    pub backwards: bool,
}

impl View {
    pub const ALL: Self = Self { mask: None, keys: None, backwards: false };

    pub fn reversed_if(self, reverses: bool) -> Self {
        Self { backwards: self.backwards != reverses, ..self }
    }
}

/// In Polars, a NULL inside a nested value is less than any other part.
fn sort_key(term: Expr) -> Expr {
    let key = Primitive::Nested(crate::node::NestedFunction::OrderKey { nulls_first: true });
    if term.ty().is_nested() { term.call(key, Type::Binary, []) } else { term }
}

/// Where the scalars of a scope are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Mode {
    /// On each row of their group.
    Rowwise,
    /// In the finished groups.
    Finishing,
    /// Each row has a group of its own: those in a frame of its window, which a key may order in place of the view.
    Framed([Bound; 2], Option<Key>),
    /// There are none. This is for the operands of the aggregates of rolling groups, which a row gives to many groups.
    InsideFrames,
}

/// The groups of a frame. Without keys, all its rows are one.
#[derive(Clone)]
pub struct Scope<'a> {
    pub cx: &'a Context<'a>,
    frame: Rc<RefCell<Frame<'a>>>,
    keys: Rc<[ColumnId]>,
    /// The view of a plain column.
    pub root: View,
    mode: Mode,
    memo: Rc<RefCell<Memo<'a>>>,
}

/// What has been worked out for one set of groups, in any mode.
#[derive(Default)]
struct Memo<'a> {
    values: FxHashMap<(Mode, usize), Result<Value<'a>>>,
    totals: FxHashMap<(Mode, View, NodeId), Expr<'a>>,
    /// Those of the finished groups.
    aggregations: Aggregations,
    /// A function has looked at other rows in a way that rolling groups do not allow.
    has_strayed: bool,
}

impl<'a> Scope<'a> {
    pub fn new(frame: Frame<'a>) -> Self {
        let (keys, memo) = Default::default();
        Self { cx: frame.cx, frame: Rc::new(frame.into()), keys, root: View::ALL, mode: Mode::Rowwise, memo }
    }

    pub fn frame(&self) -> RefMut<'_, Frame<'a>> {
        self.frame.borrow_mut()
    }

    pub fn into_frame(self) -> Frame<'a> {
        Rc::unwrap_or_clone(self.frame).into_inner()
    }

    pub fn column(&self, term: Expr<'a>) -> ColumnId {
        self.frame().column(term, "value")
    }

    /// The keys. Whatever finds the other rows of a group must get them here.
    pub fn partition(&self) -> &[ColumnId] {
        self.memo.borrow_mut().has_strayed |= matches!(self.mode, Mode::Framed(..) | Mode::InsideFrames);
        &self.keys
    }

    /// The groups that these further keys make.
    pub fn within(&self, keys: impl IntoIterator<Item = ColumnId>, root: View) -> Self {
        let keys = self.partition().iter().copied().chain(keys).unique().collect();
        Self { keys, root, mode: Mode::Rowwise, memo: Rc::default(), ..self.clone() }
    }

    pub fn finishing(&self) -> Self {
        Self { mode: Mode::Finishing, ..self.clone() }
    }

    /// The scope whose aggregates and windows are over a frame around each row.
    pub fn framed(&self, frame: [Bound; 2], order: Option<Key>) -> Self {
        Self { keys: self.partition().into(), mode: Mode::Framed(frame, order), ..self.clone() }
    }

    /// The scope of an aggregate's operands.
    pub fn rowwise(&self) -> Self {
        let is_plain = matches!(self.mode, Mode::Rowwise | Mode::Finishing);
        Self { mode: if is_plain { Mode::Rowwise } else { Mode::InsideFrames }, ..self.clone() }
    }

    /// The finished groups, as yet without columns. One group without aggregations needs no input.
    pub fn finish(&self) -> Frame<'a> {
        let (rows, aggregations) = (self.frame().node(), take(&mut self.memo.borrow_mut().aggregations));
        if self.keys.is_empty() && aggregations.is_empty() {
            return Frame::one_row(self.cx);
        }
        Frame::new(self.cx, self.cx.with(|cx| cx.dag.aggregate(rows, self.keys.to_vec(), aggregations)))
    }

    pub fn evaluate(&self, expr: PolarsExpr<'a>) -> Result<Value<'a>> {
        if let Some(known) = self.memo.borrow().values.get(&(self.mode, expr.id)) {
            return known.clone();
        }
        let mut outcome = crate::deeper(|| apply(self, expr));
        let mut memo = self.memo.borrow_mut();
        if take(&mut memo.has_strayed) {
            outcome = refuse("a rolling group with more than sums, means, counts and extremes");
        }
        memo.values.insert((self.mode, expr.id), outcome.clone());
        outcome
    }

    /// Its refusal has the reasons of all.
    pub fn evaluate_all(&self, exprs: impl IntoIterator<Item = PolarsExpr<'a>>) -> Result<Vec<Value<'a>>> {
        let (values, refusals): (_, Vec<_>) = exprs.into_iter().map(|expr| self.evaluate(expr)).partition_result();
        if refusals.is_empty() {
            Ok(values)
        } else {
            Err(Refusal(refusals.into_iter().flat_map(|it| it.0).unique().collect()))
        }
    }

    /// Values for each of the frame's rows, which we can compare.
    pub fn full_length(&self, exprs: impl IntoIterator<Item = PolarsExpr<'a>>) -> Result<Vec<Value<'a>>> {
        self.align_all(self.evaluate_all(exprs)?, self.root)?.into_iter().map(Value::as_key).collect()
    }

    /// The same series, with its values moved to the rows that another view has at their positions.
    pub fn aligned(&self, value: Value<'a>, view: View) -> Result<Value<'a>> {
        let Some(own) = value.view.filter(|&own| own != view) else { return Ok(value) };
        refuse_if!(own.mask != view.mask, "series of different lengths side by side");
        Ok(value.with(self.at(value.term, own, self.position(view))).seen(view))
    }

    pub fn align_all(&self, values: Vec<Value<'a>>, view: View) -> Result<Vec<Value<'a>>> {
        values.into_iter().map(|value| self.aligned(value, view)).collect()
    }

    /// An aggregation of the view's values that are not NULL, or without a value the count of its rows.
    pub fn aggregate(&self, op: Op, value: Option<Expr<'a>>, view: View) -> Expr<'a> {
        let is_window = matches!((self.mode, &op), (Mode::Framed(..), Op::Aggregation { distinct: false, .. }));
        let (keys, mask) = if is_window { (&[][..], None) } else { (self.partition(), view.mask) };
        let value = mask.map(|mask| value.unwrap_or(self.cx.literal(true)).only_if(self.cx.column(mask))).or(value);
        let key = (self.mode, if is_window { view } else { View::ALL }, self.cx.add(op.clone(), value).node);
        if let Some(&known) = self.memo.borrow().totals.get(&key) {
            return known;
        }
        let total = match op {
            Op::Aggregation { function, .. } if self.mode == Mode::Finishing => {
                let (all, name) = (&mut self.memo.borrow_mut().aggregations, format!("{function:?}").to_lowercase());
                self.cx.build(|cx| cx.dag.column_for(all, &name, key.2))
            }
            Op::Aggregation { function, ty, .. } if is_window => {
                let function = match (function, value.map(|value| self.column(value))) {
                    (Aggregation::Count, value) | (_, value @ None) => WindowFunction::Count(value),
                    (Aggregation::Sum, Some(value)) => WindowFunction::Sum(value),
                    (_, Some(value)) => WindowFunction::Extreme { value, greatest: function == Aggregation::Max },
                };
                self.window(function, ty, view)
            }
            _ => {
                let aggregation = self.cx.add(op, value.map(|value| self.cx.column(self.column(value))));
                self.frame().total(keys, aggregation)
            }
        };
        *self.memo.borrow_mut().totals.entry(key).or_insert(total)
    }

    /// The least or the greatest value.
    pub fn extreme(&self, value: Expr<'a>, greatest: bool, view: View) -> Expr<'a> {
        let function = if greatest { Aggregation::Max } else { Aggregation::Min };
        self.aggregate(Op::Aggregation { function, distinct: false, ty: value.ty() }, Some(value), view)
    }

    pub fn count(&self, value: impl Into<Option<Expr<'a>>>, view: View) -> Expr<'a> {
        let count = Op::Aggregation { function: Aggregation::Count, distinct: false, ty: Type::Int64 };
        self.aggregate(count, value.into(), view)
    }

    /// The value on the group's one row that meets the condition, or NULL if there is none.
    pub fn pick(&self, value: Expr<'a>, condition: Expr<'a>, view: View) -> Expr<'a> {
        self.extreme(value.only_if(condition), true, view)
    }

    /// The keys by which a view has been sorted.
    pub fn keys_of(&self, view: View) -> Vec<Key> {
        let keys = view.keys.map(|at| self.cx.found.borrow().orders[at].clone()).unwrap_or_default();
        keys.into_iter().map(|key| key.reversed_if(view.backwards)).collect()
    }

    fn order(&self, view: View) -> Vec<Key> {
        let ties = self.frame().sequence().into_iter().map(|key| key.reversed_if(view.backwards));
        self.keys_of(view).into_iter().chain(ties).collect()
    }

    /// Over the rows of the view. The others are partitions of their own.
    pub fn window(&self, function: WindowFunction, ty: Type, view: View) -> Expr<'a> {
        let (keys, frame, order) = match self.mode {
            Mode::Framed(frame, order) => (&*self.keys, frame, order),
            _ => (self.partition(), [Bound::Unbounded; 2], None),
        };
        let order = order.map_or_else(|| self.order(view), |key| vec![key]);
        let call = WindowCall::new(self.cx.new_column("window", ty), function, frame);
        self.frame().window(keys.iter().copied().chain(view.mask).unique().collect(), &order, call)
    }

    /// Of each row in its group, from 0.
    pub fn position(&self, view: View) -> Expr<'a> {
        match self.partition().is_empty() && view == View::ALL {
            true => self.cx.column(self.frame().positions()),
            false => self.framed([Bound::Unbounded, Bound::Rows(-1)], None).count(None, view),
        }
    }

    /// Whether a row is its group's first. Where one ordinal orders the rows, that takes no sort.
    pub fn is_first(&self, view: View) -> Expr<'a> {
        let [Key { column, direction, is_ordinal: true }] = self.order(view)[..] else {
            return self.position(view).eq(0);
        };
        let ordinal = self.cx.column(column);
        ordinal.eq(self.rowwise().extreme(ordinal, direction.descending, view))
    }

    /// The value at a position of the row's group. It is NULL past the end, and the position is not negative.
    pub fn at(&self, value: Expr<'a>, view: View, position: Expr<'a>) -> Expr<'a> {
        let number = Steps::Column(self.column((position + 1).int64()));
        self.window(WindowFunction::Nth { value: self.column(value), number, skips_nulls: false }, value.ty(), view)
    }

    /// Only the rows on which the condition is true.
    pub fn narrowed(&self, view: View, condition: Expr<'a>) -> View {
        self.partition();
        let kept = view.mask.map_or(condition, |mask| self.cx.column(mask) & condition).is_true();
        View { mask: Some(self.frame().column(kept, "kept")), ..view }
    }

    /// Ties keep their order.
    pub fn sorted(&self, view: View, by: impl IntoIterator<Item = SortBy<Expr<'a>>>) -> View {
        let key = |(term, descending, nulls_last)| {
            Key::new(self.frame().column(sort_key(term), "key"), descending, nulls_last)
        };
        let keys =
            by.into_iter().map(key).chain(self.keys_of(view)).map(|key| key.reversed_if(view.backwards)).collect_vec();
        View { keys: (!keys.is_empty()).then(|| self.cx.found.borrow_mut().orders.insert_full(keys).0), ..view }
    }
}
