//! The join graph of a region: which inputs are linked, how many rows any set of them gives, and what a join costs.

use std::sync::Arc;

use itertools::Itertools;

use super::region::Region;
use super::{Known, Set, members, within};
use crate::analysis::estimate::{Key, MOST_ROWS, Matching, key_domain};
use crate::analysis::{Expression, Relation};
use crate::node::{ColumnId, Comparison, NodeId, Op};
use crate::optimize::cost::{self, Side};

/// An equality that may fail is moved only to avoid a cross product of more pairs than this.
const MOST_PAIRS: f64 = 1e6;

struct Vertex {
    rows: f64,
    attachment: Option<Attachment>,
}

struct Attachment {
    needs: Set,
    /// Rows out for each row in.
    fanout: f64,
    keyed: bool,
    dense: Option<f64>,
}

/// A column in a class of columns that are all equal.
struct Member {
    input: usize,
    column: ColumnId,
    key: Key,
    /// The size of its range, if it is unique in its input.
    dense: Option<f64>,
}

/// Two inputs, and for each class that both are in: that class, and the positions of their members in it.
struct Edge {
    ends: [usize; 2],
    classes: Vec<(usize, [usize; 2])>,
    domain: f64,
}

struct Residual {
    conjunct: NodeId,
    needs: Set,
    selectivity: f64,
    /// The inputs of each operand, if it is an equality and so can be a key.
    operands: Option<[Set; 2]>,
}

pub(super) struct JoinGraph {
    pub all: Set,
    vertices: Vec<Vertex>,
    classes: Vec<Vec<Member>>,
    /// The inputs in each class.
    spans: Vec<Set>,
    /// Composite keys first, then by domain, so that a spanning forest taken in this order gives the best estimate.
    edges: Vec<Edge>,
    residuals: Vec<Residual>,
    /// The equalities that may fail, and are all that links two connected components.
    pub bridges: Vec<NodeId>,
}

impl JoinGraph {
    pub fn new(known: &Known, region: &Region) -> Self {
        let expression = |node: &NodeId| known.properties[node].expression();
        let all = Set::MAX >> (Set::BITS as usize - region.inputs.len());
        let vertices = (0..region.inputs.len()).map(|input| Vertex::new(known, region, input)).collect();
        // The relation that shows an input's columns as the rest of the region sees them.
        let showing = |input: usize| {
            let input = &region.inputs[input];
            known.properties[&input.attached_by.unwrap_or(input.relation)].relation()
        };
        let key = |value: &Expression| {
            let owner = members(region.owning(&value.columns)).max_by_key(|&input| showing(input).estimate.rows as u64);
            Some(showing(owner?).estimate.key(known.deriver, value))
        };
        let member = |value: &Expression| {
            let column = value.column()?;
            let input = *region.owners.get(&column).filter(|&&input| region.inputs[input].attached_by.is_none())?;
            let dense = Side::new(known.deriver, showing(input), &[value]).dense;
            Some(Member { input, column, key: key(value)?, dense })
        };
        let residual = |conjunct: NodeId, needs: Set| {
            let test = expression(&conjunct);
            let keys = test.equated().and_then(|[a, b]| Some([key(a)?, key(b)?]));
            let other = || known.deriver.selectivity(std::slice::from_ref(test));
            let operands = test.equated().map(|operands| operands.map(|operand| region.owning(&operand.columns)));
            let selectivity = keys.map_or_else(other, |keys| 1.0 / key_domain(&[keys]));
            Residual { conjunct, needs, selectivity, operands: operands.filter(|_| keys.is_some()) }
        };
        let (mut classes, mut residuals) = (vec![], vec![]);
        for &conjunct in &region.conjuncts {
            let test = expression(&conjunct);
            let equal = test.equated().filter(|_| test.op == Op::Compare(Comparison::Equal));
            match equal.and_then(|[a, b]| member(a).zip(member(b))).filter(|(a, b)| a.input != b.input) {
                Some((a, b)) => unite(&mut classes, a, b),
                None => residuals.push(residual(conjunct, region.owning(&test.columns).max(1))),
            }
        }
        residuals.extend(region.last.iter().map(|&conjunct| residual(conjunct, all)));
        let spans = classes.iter().map(|class| class.iter().fold(0, |set, member| set | 1 << member.input)).collect();
        let mut graph = Self { all, vertices, classes, spans, edges: vec![], residuals, bridges: vec![] };
        let edges = (0..region.inputs.len()).array_combinations().filter_map(|ends| graph.edge(ends));
        let order = |a: &Edge, b: &Edge| b.classes.len().cmp(&a.classes.len()).then(a.domain.total_cmp(&b.domain));
        graph.edges = edges.sorted_by(order).collect();
        graph.find_bridges(region.last.len());
        graph
    }

    /// The last `failing` residuals wait for all the inputs, any of which may guard them. A bridge waits only for the
    /// two components that it links.
    fn find_bridges(&mut self, failing: usize) {
        let (safe, mut components) =
            (self.residuals.len() - failing, members(self.all).map(|it| 1 << it).collect_vec());
        let keys = self.residuals[..safe].iter().filter(|test| test.operands.is_some()).map(|test| test.needs);
        let attached = self.vertices.iter().enumerate();
        let attached = attached.filter_map(|(input, vertex)| Some(vertex.attachment.as_ref()?.needs | 1 << input));
        self.spans.iter().copied().chain(keys).chain(attached).for_each(|linked| merge(&mut components, linked));
        for at in safe..self.residuals.len() {
            let holding = |operand: Set| components.iter().copied().find(|&it| operand != 0 && within(operand, it));
            if let Some([Some(a), Some(b)]) = self.residuals[at].operands.map(|operands| operands.map(holding))
                && a != b
                && self.rows(a) * self.rows(b) > MOST_PAIRS
            {
                self.residuals[at].needs = a | b;
                self.bridges.push(self.residuals[at].conjunct);
                merge(&mut components, a | b);
            }
        }
    }

    fn edge(&self, ends: [usize; 2]) -> Option<Edge> {
        let link = |(at, class): (usize, &Vec<Member>)| {
            let position = |input| class.iter().position(|member| member.input == input);
            Some((at, [position(ends[0])?, position(ends[1])?]))
        };
        let classes = self.classes.iter().enumerate().filter_map(link).collect_vec();
        (!classes.is_empty()).then(|| Edge { ends, domain: self.domain(&classes), classes })
    }

    fn domain(&self, links: &[(usize, [usize; 2])]) -> f64 {
        key_domain(&links.iter().map(|&(class, pair)| pair.map(|at| self.classes[class][at].key)).collect_vec())
    }

    /// Whether a set is one attached input, which can only be the right side of its own join.
    pub fn is_attached(&self, set: Set) -> bool {
        self.attachment(set).is_some()
    }

    fn attachment(&self, set: Set) -> Option<&Attachment> {
        set.is_power_of_two().then(|| self.vertices[set.trailing_zeros() as usize].attachment.as_ref())?
    }

    /// Estimate: the rows of a set's join. It does not depend on the order within the set.
    pub fn rows(&self, set: Set) -> f64 {
        let factor = |vertex: &Vertex| vertex.attachment.as_ref().map_or(vertex.rows, |attachment| attachment.fanout);
        let mut log_rows: f64 = members(set).map(|input| factor(&self.vertices[input]).ln()).sum();
        log_rows +=
            self.residuals.iter().filter(|test| within(test.needs, set)).map(|test| test.selectivity.ln()).sum::<f64>();
        // For each class, the sets of inputs that the edges so far have made equal.
        let mut forests = vec![Vec::<Set>::new(); self.classes.len()];
        for edge in &self.edges {
            let ends = 1 << edge.ends[0] | 1 << edge.ends[1];
            if !within(ends, set) {
                continue;
            }
            let mut is_new = |&(class, _): &(usize, _)| {
                let forest = &mut forests[class];
                let new = !forest.iter().any(|&tree| within(ends, tree));
                merge(forest, ends);
                new
            };
            let links = edge.classes.iter().copied().filter(|link| is_new(link)).collect_vec();
            log_rows -= match links.len() {
                0 => 1.0,
                count if count == edge.classes.len() => edge.domain,
                _ => self.domain(&links),
            }
            .ln();
        }
        log_rows.exp().clamp(1.0, MOST_ROWS)
    }

    /// Whether a predicate links two sets, or `None` if they cannot be joined this way round.
    pub fn linked(&self, left: Set, right: Set) -> Option<bool> {
        if self.is_attached(left) {
            return None;
        } else if let Some(attachment) = self.attachment(right) {
            return within(attachment.needs, left).then_some(true);
        }
        let touches = |set: Set| set & left != 0 && set & right != 0;
        let links = |test: &Residual| {
            within(test.needs, left | right) && touches(test.operands.map_or(test.needs, |[a, b]| a | b))
        };
        Some(self.spans.iter().any(|&span| touches(span)) || self.residuals.iter().any(links))
    }

    /// The cost of joining two sets, each given with its rows.
    pub fn cost(&self, left: (Set, f64), right: (Set, f64), output: f64) -> f64 {
        if let Some(attachment) = self.attachment(right.0) {
            let rows = self.vertices[right.0.trailing_zeros() as usize].rows;
            let sides = (Side { rows: left.1, dense: None }, Side { rows, dense: attachment.dense });
            return cost::join(sides.0, sides.1, attachment.keyed, output);
        }
        let shared = || self.spans.iter().positions(|span| span & left.0 != 0 && span & right.0 != 0);
        let side = |(set, rows): (Set, f64)| {
            // A key stays unique through joins that add no rows.
            let stays =
                |member: &&Member| within(1 << member.input, set) && rows <= self.vertices[member.input].rows * 1.01;
            let class = shared().exactly_one().ok();
            Side {
                rows,
                dense: class.and_then(|class| self.classes[class].iter().filter(stays).find_map(|at| at.dense)),
            }
        };
        let splits = |test: &Residual| {
            let apart = |[a, b]: [Set; 2]| within(a, left.0) && within(b, right.0);
            within(test.needs, left.0 | right.0) && test.operands.is_some_and(|[a, b]| apart([a, b]) || apart([b, a]))
        };
        cost::join(side(left), side(right), shared().next().is_some() || self.residuals.iter().any(splits), output)
    }

    /// One equality for each class with members on both sides. Pairs from the same two inputs come first, for they
    /// estimate best, then those from large inputs, whose scans gain most from the filter that a join passes down.
    pub fn equalities_between(&self, left: Set, right: Set) -> Vec<[ColumnId; 2]> {
        let crosses = |edge: &&Edge| [left, right].iter().all(|side| edge.ends.iter().any(|end| side & 1 << end != 0));
        let size = |edge: &Edge| edge.ends.iter().map(|&end| self.vertices[end].rows).product::<f64>();
        let order = |a: &&Edge, b: &&Edge| b.classes.len().cmp(&a.classes.len()).then(size(b).total_cmp(&size(a)));
        let links = self.edges.iter().filter(crosses).sorted_by(order).flat_map(|edge| &edge.classes);
        let columns = |&(class, pair): &(usize, [usize; 2])| {
            let [a, b] = pair.map(|at| &self.classes[class][at]);
            if left & 1 << a.input != 0 { [a.column, b.column] } else { [b.column, a.column] }
        };
        links.unique_by(|(class, _)| *class).map(columns).collect()
    }

    /// The equalities among the columns of one input.
    pub fn equalities_within(&self, input: usize) -> impl Iterator<Item = [ColumnId; 2]> + '_ {
        self.classes.iter().flat_map(move |class| {
            let columns = class.iter().filter(move |member| member.input == input).map(|member| member.column);
            columns.tuple_windows().map(|(a, b)| [a, b])
        })
    }

    /// The conjuncts that a set has the columns for, and none of these parts of it has.
    pub fn residuals<'a>(&'a self, set: Set, parts: &'a [Set]) -> impl Iterator<Item = NodeId> + 'a {
        let here =
            move |test: &&Residual| within(test.needs, set) && !parts.iter().any(|&part| within(test.needs, part));
        self.residuals.iter().filter(here).map(|test| test.conjunct)
    }
}

impl Vertex {
    fn new(known: &Known, region: &Region, input: usize) -> Self {
        let right: &Arc<Relation> = known.properties[&region.inputs[input].relation].relation();
        let attachment = region.attachments.get(&input).map(|(kind, left, predicate)| {
            let (left, predicate) = (known.properties[left].relation(), known.properties[predicate].expression());
            let keys = predicate.conjuncts().iter().filter_map(|test| Some(&**test.join_key(&left.columns)?[1]));
            let keys = keys.collect_vec();
            Attachment {
                needs: region.owning(&(&predicate.columns & &left.columns)),
                fanout: Matching::of(known.deriver, left, right, predicate)
                    .fanout(kind, right.estimate.rows)
                    .max(1e-12),
                keyed: !keys.is_empty(),
                dense: Side::new(known.deriver, right, &keys).dense,
            }
        });
        Self { rows: right.estimate.rows.max(1.0), attachment }
    }
}

/// Makes one set of those that share an input with `linked`.
fn merge(sets: &mut Vec<Set>, linked: Set) {
    let merged = sets.extract_if(.., |set| *set & linked != 0).fold(linked, |all, set| all | set);
    sets.push(merged);
}

fn unite(classes: &mut Vec<Vec<Member>>, a: Member, b: Member) {
    let touched = |class: &mut Vec<Member>| class.iter().any(|member| [a.column, b.column].contains(&member.column));
    let known = classes.extract_if(.., touched).flatten().collect_vec();
    classes.push(known.into_iter().chain([a, b]).unique_by(|member| member.column).collect());
}
