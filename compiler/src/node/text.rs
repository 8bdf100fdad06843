//! The text form of a plan, for `explain` and snapshots: a relation to a line, inputs indented beneath it.

use std::fmt::{self, Write};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{
    Aggregation, Arithmetic, ColumnId, Comparison, Dag, Exchange, Function, JoinKind, Node, NodeId, Op, Plan, Rename,
    Slice, SortOrder,
};

/// An expression whose text grows past this many bytes is cut: sharing can make it exponential in the DAG's size.
const LONGEST_EXPRESSION: usize = 4000;

impl Dag {
    /// A column as `name#id`.
    pub fn column_text(&self, column: ColumnId) -> String {
        format!("{}#{}", self[column].name.escape_debug(), column.0)
    }

    /// A column's name as a kernel may use it. An unaliased column is named by its SQL text, whose literals must not
    /// make one kernel's source differ from another's, so only its first word is kept.
    pub fn column_label(&self, column: ColumnId) -> String {
        let name = &self[column].name;
        let word = name.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
        if word.starts_with(|c: char| !c.is_ascii_digit()) { word.into() } else { "value".into() }
    }

    pub fn columns_text<'a>(&self, columns: impl IntoIterator<Item = &'a ColumnId>) -> String {
        columns.into_iter().map(|&column| self.column_text(column)).join(", ")
    }

    /// An expression in a form close to SQL. A subquery in it shows as `@` and its node's number.
    pub fn expression_text(&self, root: NodeId) -> String {
        self.spell(root, &|node| match &self[node].op {
            Op::Literal(scalar) => scalar.to_string(),
            Op::Column(column) | Op::Define(column) | Op::ScalarSubquery(column) => self.column_text(*column),
            _ => String::new(),
        })
    }

    /// An expression with bare column names and `?` for each literal: what a kernel that computes it may say of it.
    pub fn expression_shape(&self, root: NodeId) -> String {
        self.spell(root, &|node| match &self[node].op {
            Op::Column(column) | Op::Define(column) | Op::ScalarSubquery(column) => self.column_label(*column),
            _ => "?".into(),
        })
    }

    fn spell(&self, root: NodeId, leaf: &dyn Fn(NodeId) -> String) -> String {
        let mut texts = FxHashMap::<NodeId, String>::default();
        for node in self.post_order(root) {
            let mut text = self.spell_one(node, &texts, leaf);
            if text.len() > LONGEST_EXPRESSION {
                text.replace_range(text.floor_char_boundary(LONGEST_EXPRESSION).., "...");
            }
            texts.insert(node, text);
        }
        texts.remove(&root).unwrap_or_default()
    }

    fn spell_one(&self, node: NodeId, texts: &FxHashMap<NodeId, String>, leaf: &dyn Fn(NodeId) -> String) -> String {
        let Node { op, children } = &self[node];
        let plain = |at: usize| &texts[&children[at]];
        let list = |from: usize| (from..children.len()).map(plain).join(", ");
        let operand = |at: usize| {
            let loose = match self[children[at]].op {
                Op::And | Op::Or => true,
                Op::Compare(_) | Op::InList | Op::IsNull | Op::Not => !matches!(op, Op::And | Op::Or),
                Op::Arithmetic(..) => matches!(op, Op::Arithmetic(..)),
                _ => false,
            };
            if loose { format!("({})", plain(at)) } else { plain(at).clone() }
        };
        let infix = |symbol: &str| (0..children.len()).map(operand).join(&format!(" {symbol} "));
        match op {
            Op::Literal(_) | Op::Column(_) => leaf(node),
            Op::Parameter(name, _) => format!("${name}"),
            Op::Cast(ty) => format!("CAST({} AS {ty})", plain(0)),
            Op::Arithmetic(arithmetic, _) => infix(arithmetic.symbol()),
            Op::Compare(comparison) => infix(comparison.symbol()),
            Op::And => infix("AND"),
            Op::Or => infix("OR"),
            Op::Not => format!("NOT {}", operand(0)),
            Op::IsNull => format!("{} IS NULL", operand(0)),
            Op::InList => format!("{} IN ({})", operand(0), list(1)),
            Op::Case => {
                let last = children.len() - 1;
                let arms = (0..last).step_by(2).map(|at| format!("WHEN {} THEN {}", plain(at), plain(at + 1)));
                format!("CASE {} ELSE {} END", arms.format(" "), plain(last))
            }
            Op::Coalesce => format!("coalesce({})", list(0)),
            Op::Call(Function::Cuda, _) => format!("cuda({})", list(1)),
            Op::Call(function, _) => format!("{function}({})", list(0)),
            Op::Exists => format!("EXISTS {}", plain(0)),
            Op::ScalarSubquery(_) => format!("({} OF {})", leaf(node), plain(0)),
            Op::AnyRow => format!("({} FOR ANY OF {})", plain(1), plain(0)),
            Op::List => list(0),
            Op::Define(_) => format!("{} = {}", leaf(node), plain(0)),
            Op::Aggregation { function: Aggregation::First, .. } => {
                let order = if children.len() > 2 { format!(" ORDER BY {}", list(2)) } else { String::new() };
                let filter = if self.conjuncts(children[1]).is_empty() { "" } else { " WHERE " };
                format!("first({}{filter}{}{order})", plain(0), if filter.is_empty() { "" } else { plain(1) })
            }
            Op::Aggregation { function, distinct, .. } => {
                let name = format!("{function:?}").to_lowercase();
                let argument = if children.is_empty() { "*" } else { plain(0) };
                format!("{name}({}{argument})", if *distinct { "DISTINCT " } else { "" })
            }
            Op::SortKey(order) => format!("{}{order}", plain(0)),
            _ => format!("@{node}"),
        }
    }

    /// One line that describes a relation without its inputs.
    pub fn relation_text(&self, relation: NodeId) -> String {
        let Node { op, children } = &self[relation];
        let expression = |at: usize| self.expression_text(children[at]);
        let renamed = |renames: &[Rename]| {
            renames.iter().map(|rename| format!("{} = #{}", self.column_text(rename.to), rename.from.0)).join(", ")
        };
        let ordered = |order: &Option<ColumnId>| order.map(|by| format!(" ORDER BY {}", self.column_text(by)));
        match op {
            Op::Scan { table, columns, ordinal } => {
                let columns = columns.iter().map(|(column, _)| column).chain(ordinal);
                format!("Scan {} [{}]", self[*table].name.escape_debug(), self.columns_text(columns))
            }
            Op::Values { columns, rows } => format!("Values [{}] rows={}", self.columns_text(columns), rows.len()),
            Op::Filter => format!("Filter {}", expression(1)),
            Op::Map => format!("Map {}", expression(1)),
            Op::Repeat { number } => format!("Repeat {} < {}", self.column_text(*number), expression(1)),
            Op::Join(kind) => {
                let (name, columns) = match kind {
                    JoinKind::Inner => ("Inner", String::new()),
                    JoinKind::Semi => ("Semi", String::new()),
                    JoinKind::Anti => ("Anti", String::new()),
                    JoinKind::Mark(mark) => ("Mark", format!(" [{}]", self.column_text(*mark))),
                    JoinKind::Left(right) => ("Left", format!(" [{}]", renamed(right))),
                    JoinKind::Single(right) => ("Single", format!(" [{}]", renamed(right))),
                    JoinKind::Full { left, right } => ("Full", format!(" [{}] [{}]", renamed(left), renamed(right))),
                };
                format!("{name}Join{columns} ON {}", expression(2))
            }
            Op::Aggregate { keys } => {
                format!("Aggregate [{}] {}", self.columns_text(keys), expression(1)).trim_end().into()
            }
            Op::Sort { ordinal, slice } => format!("Sort {} BY {}{slice}", self.column_text(*ordinal), expression(1)),
            Op::Window(window) => self.window_text(window),
            Op::Limit { slice, order } => format!("Limit{}{slice}", ordered(order).unwrap_or_default()),
            Op::Union { columns, sources } => {
                let sources = sources.iter().map(|source| format!("[{}]", self.columns_text(source)));
                format!("Union [{}] OF {}", self.columns_text(columns), sources.format(" "))
            }
            Op::Series { ordinal, rows } => format!("Series {} rows={rows}", self.column_text(*ordinal)),
            Op::Recursive(recursion) => {
                let [initial, step] = recursion.sources.each_ref().map(|source| self.columns_text(source));
                let distinct = if recursion.distinct { " DISTINCT" } else { "" };
                format!("Recursive{distinct} [{}] OF [{initial}] [{step}]", self.columns_text(&recursion.outputs()))
            }
            Op::WorkTable(table) => format!("WorkTable [{}]", self.columns_text(&table.columns)),
            Op::Reference(renames) => format!("Reference [{}]", renamed(renames)),
            Op::Exchange(Exchange::Hash(_)) => format!("HashShuffle BY {}", expression(1)),
            Op::Exchange(Exchange::Range(_)) => format!("RangeShuffle TO {}", expression(1)),
            Op::Exchange(Exchange::Broadcast) => "Broadcast".into(),
            Op::Exchange(Exchange::Gather { ordinal }) => {
                format!("Gather {}", self.columns_text(ordinal)).trim_end().into()
            }
            Op::Output { columns, order } => {
                let columns = self.columns_text(columns.iter().map(|output| &output.column));
                format!("Output {columns}{}", ordered(order).unwrap_or_default())
            }
            _ => self.expression_text(relation),
        }
    }

    /// The relations directly under a relation: its inputs, then the subqueries in its expressions.
    fn relations_under(&self, relation: NodeId) -> Vec<NodeId> {
        let (mut found, mut seen) = (vec![], rustc_hash::FxHashSet::default());
        let mut stack = self[relation].children.iter().rev().copied().collect_vec();
        while let Some(node) = stack.pop() {
            if self[node].op.is_relation() {
                found.push(node);
            } else if seen.insert(node) {
                stack.extend(self[node].children.iter().rev());
            }
        }
        found
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_tree(f, &|_| String::new())
    }
}

impl Plan {
    /// A relation that is shared or is a subquery has a label. Later uses show only the label.
    pub(crate) fn write_tree(&self, f: &mut fmt::Formatter<'_>, note: &dyn Fn(NodeId) -> String) -> fmt::Result {
        let dag = &self.dag;
        let relations = dag.pre_order(self.root).filter(|&node| dag[node].op.is_relation());
        let uses = relations.flat_map(|relation| dag.relations_under(relation)).counts();
        let mut labels = FxHashMap::<NodeId, String>::default();
        let mut stack = vec![(self.root, 0, false)];
        while let Some((relation, depth, subquery)) = stack.pop() {
            (0..depth * 2).try_for_each(|_| f.write_char(' '))?;
            if let Some(label) = labels.get(&relation) {
                writeln!(f, "{label}")?;
                continue;
            }
            if subquery || uses.get(&relation).is_some_and(|&count| count > 1) {
                let label = if subquery { format!("@{relation}") } else { format!("shared{}", labels.len() + 1) };
                write!(f, "{label}: ")?;
                labels.insert(relation, label);
            }
            writeln!(f, "{}{}", dag.relation_text(relation), note(relation))?;
            let under = dag.relations_under(relation).into_iter().rev();
            stack.extend(under.map(|input| (input, depth + 1, !dag[relation].children.contains(&input))));
        }
        Ok(())
    }
}

impl Arithmetic {
    pub fn symbol(self) -> &'static str {
        ["+", "-", "*", "/", "%"][self as usize]
    }
}

impl Comparison {
    pub fn symbol(self) -> &'static str {
        ["=", "<>", "<", "<=", ">", ">=", "IS NOT DISTINCT FROM"][self as usize]
    }
}

/// Empty for SQL's default; otherwise it starts with a space. Likewise for a slice.
impl fmt::Display for SortOrder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match (self.descending, self.nulls_first) {
            (false, false) => "",
            (false, true) => " NULLS FIRST",
            (true, true) => " DESC",
            (true, false) => " DESC NULLS LAST",
        })
    }
}

impl fmt::Display for Slice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fetch.iter().try_for_each(|fetch| write!(f, " LIMIT {fetch}"))?;
        if self.offset > 0 { write!(f, " OFFSET {}", self.offset) } else { Ok(()) }
    }
}
