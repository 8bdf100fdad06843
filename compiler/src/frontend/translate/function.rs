//! Scalar functions, by name.

mod calendar;
mod format;
mod moment;
mod parts;
pub(super) mod substrait;
mod zone;

use arrow::datatypes::DataType;
use datafusion_expr::expr::ScalarFunction;
use itertools::Itertools;

use self::substrait::SUBSTRAIT_PREFIX;
use super::coerce::is_number;
use super::scope::Scope;
use super::{Translator, Typed};
use crate::frontend::CudaFunction;
use crate::frontend::binder::is_aggregate_function;
use crate::frontend::declared_functions::{is_supported, usage};
use crate::node::{Arithmetic, Comparison, Function, NodeId, Op, Scalar, Type, Value};
use crate::{Diagnostic, Error, Result, eval};

/// Each further argument of `greatest` or `least` is compared with all the others.
const MAX_EXTREME_ARGUMENTS: usize = 100;

/// The refusal of a function that the binder knows by this main name, unless we have it.
pub(in crate::frontend) fn lacking_function(name: &str) -> Option<Diagnostic> {
    let kind = if is_aggregate_function(name) { "aggregate function" } else { "function" };
    (!is_supported(name)).then(|| Diagnostic::new(format!("the {kind} {name}")))
}

impl Translator<'_> {
    pub(super) fn call(&mut self, call: &ScalarFunction, scope: &Scope) -> Result<Typed> {
        let name = call.func.name();
        let terms: Vec<_> = call.args.iter().map(|argument| self.term(argument, scope)).try_collect()?;
        if let Some(value) = self.interval_call(name, &terms)? {
            return Ok(value);
        }
        let arguments = terms.into_iter().map(|term| self.value_of(term)).collect_vec();
        if let Some(function) = (call.func.inner().as_ref() as &dyn std::any::Any).downcast_ref() {
            return self.cuda_call(function, arguments);
        }
        if let Some(name) = name.strip_prefix(SUBSTRAIT_PREFIX) {
            return self.substrait_call(name, &arguments);
        }
        match (name, &arguments[..]) {
            ("coalesce", [_, ..]) | ("nvl", [_, _]) => {
                let (nodes, arrow) = self.unify(arguments)?;
                Ok(Typed { node: if let [only] = nodes[..] { only } else { self.dag.add(Op::Coalesce, nodes) }, arrow })
            }
            ("nullif", [value, other]) => {
                let equal = self.compare(Comparison::Equal, value.clone(), other.clone())?;
                let (nodes, arrow) = self.unify(arguments)?;
                let null = self.dag.literal(Scalar::null(self.typed(nodes[0]).ty()));
                Ok(Typed { node: self.dag.add(Op::Case, [equal, null, nodes[0]]), arrow })
            }
            ("equals_any", [value, list]) => self.equals_any(value.clone(), list),
            ("abs", [value]) => self.signed(Function::Abs, value.clone()),
            ("greatest", [_, ..]) => self.extreme(Comparison::Less, arguments),
            ("least", [_, ..]) => self.extreme(Comparison::Greater, arguments),
            ("concat", [_, ..]) => self.concat(arguments, true),
            ("substr" | "substring", [text, numbers @ ..]) if matches!(numbers.len(), 1 | 2) => {
                let text = self.text(text.clone())?;
                let mut operands = vec![text.node];
                for number in numbers {
                    operands.push(self.whole_number(number.clone(), "substring")?);
                }
                let node = self.add_fallible(Op::Call(Function::Substring, Type::Text), operands);
                Ok(self.typed(node))
            }
            ("character_length" | "octet_length", [value]) => {
                let function = if name == "octet_length" { Function::OctetLength } else { Function::CharLength };
                let is_binary = function == Function::OctetLength && value.ty() == Type::Binary;
                let value = if is_binary { value.clone() } else { self.text(value.clone())? };
                let is_large = matches!(value.arrow, DataType::LargeUtf8 | DataType::LargeBinary);
                let node =
                    self.dag.add(Op::Call(function, if is_large { Type::Int64 } else { Type::Int32 }), [value.node]);
                Ok(self.typed(node))
            }
            ("starts_with" | "ends_with", [text, part]) => {
                let (text, part) = (self.text(text.clone())?.node, self.text(part.clone())?.node);
                let Some(part) = self.text_of(part) else {
                    return Ok(self.has_affix(text, part, name == "starts_with"));
                };
                let plain = part.replace('\\', "\\\\").replace('%', "\\%").replace('_', "\\_");
                let pattern = if name == "starts_with" { format!("{plain}%") } else { format!("%{plain}") };
                let operands = [text, self.dag.literal(pattern.as_str())];
                let node = self.dag.add(Op::Call(Function::Like, Type::Bool), operands);
                Ok(self.typed(node))
            }
            _ if is_supported(name) => {
                for topic in [Self::math_call, Self::text_call, Self::pattern_call, Self::calendar_call] {
                    if let Some(value) = topic(self, name, &arguments)? {
                        return Ok(value);
                    }
                }
                self.wrong_arguments(name, arguments.len())
            }
            _ => Ok(self.lacking(format!("the function {name}"))),
        }
    }

    /// Arguments are converted as by `CAST`, but only among numbers, and never from a fraction to a whole one.
    fn cuda_call(&mut self, function: &CudaFunction, arguments: Vec<Typed>) -> Result<Typed> {
        if arguments.len() != function.parameters.len() {
            return self.wrong_arguments(function.name(), arguments.len());
        }
        let mut operands = vec![self.dag.literal(function.definition.as_str())];
        for (argument, ty) in arguments.into_iter().zip(&function.parameters) {
            let (wanted, argument) = (ty.to_arrow(), self.adapt(argument, &ty.to_arrow())?);
            let converts = (wanted.is_integer() && argument.is_whole()) || (ty.is_float() && is_number(argument.ty()));
            if !converts && argument.ty() != *ty {
                return self.invalid(format!("{} takes {ty}, not {}", function.name(), argument.ty()));
            }
            operands.push(self.coerce(argument, &wanted)?.node);
        }
        let node = self.add_fallible(Op::Call(Function::Cuda, function.result), operands);
        Ok(self.typed(node))
    }

    pub(super) fn wrong_arguments<T>(&self, name: &str, count: usize) -> Result<T> {
        let these = if count == 1 { "this argument".into() } else { format!("these {count} arguments") };
        let problem = Diagnostic::new(format!("{name} does not take {these}")).at(self.span);
        Err(Error::Invalid(usage(name).into_iter().fold(problem, |it, usage| it.with_help(format!("write {usage}")))))
    }

    /// The value of an expression that needs no row and no parameter.
    pub(super) fn constant_value(&self, node: NodeId) -> Option<Value> {
        eval::evaluate_expression(&self.dag, node, &eval::Row::new(), &eval::Inputs::default()).ok()
    }

    /// Text that has to be known before the query runs. If it is NULL or refused, there is none, and the call is NULL.
    pub(super) fn constant_text(&mut self, value: &Typed, what: &str) -> Result<Option<String>> {
        let text = self.text(value.clone())?;
        Ok(match self.constant_value(text.node) {
            Some(Value::Bytes(bytes)) => Some(String::from_utf8_lossy(&bytes).into()),
            Some(_) => None,
            None => {
                self.lacking(format!("{what} that is not a constant"));
                None
            }
        })
    }

    /// A call that may fail, with the usual Arrow type.
    pub(super) fn apply(&mut self, function: Function, ty: Type, operands: &[NodeId]) -> Typed {
        let node = self.add_fallible(Op::Call(function, ty), operands.iter().copied());
        self.typed(node)
    }

    /// An `Int64`, for the function of this name.
    pub(super) fn whole_number(&mut self, value: Typed, name: &str) -> Result<NodeId> {
        let value = self.adapt(value, &DataType::Int64)?;
        if !value.is_whole() {
            return self.invalid(format!("{name} needs whole numbers, not {}", value.ty()));
        }
        Ok(self.coerce(value, &DataType::Int64)?.node)
    }

    pub(super) fn text(&mut self, value: Typed) -> Result<Typed> {
        match value.ty() {
            Type::Text => Ok(value),
            // Some writers of Parquet do not mark their strings as text.
            Type::Binary => self.coerce(value, &DataType::Utf8View),
            _ if value.arrow.is_null() => self.coerce(value, &DataType::Utf8View),
            other => self.invalid(format!("expected text, found {other}")),
        }
    }

    /// `-x` or `abs(x)`.
    pub(super) fn signed(&mut self, function: Function, value: Typed) -> Result<Typed> {
        self.check_typed(value.node)?;
        let value = if value.arrow.is_null() { self.coerce(value, &DataType::Int64)? } else { value };
        if function == Function::Negate && value.arrow.is_unsigned_integer() {
            let zero = self.dag.literal(Scalar::exact(Type::Int8, 0));
            return self.arithmetic(Arithmetic::Subtract, self.typed(zero), value);
        }
        if !is_number(value.ty()) {
            return self.invalid(format!("{function} needs a number, not {}", value.ty()));
        }
        let node = match self.literal_of(value.node) {
            Some(&Scalar { ty, value: Value::Float(number) }) if function == Function::Negate => {
                self.dag.literal(Scalar { ty, value: Value::float(-number.get()) })
            }
            _ => self.add_fallible(Op::Call(function, value.ty()), [value.node]),
        };
        Ok(Typed { node, ..value })
    }

    /// The first argument that is not NULL and that does not lose to a later one.
    fn extreme(&mut self, loses: Comparison, arguments: Vec<Typed>) -> Result<Typed> {
        if arguments.len() > MAX_EXTREME_ARGUMENTS {
            return Ok(self.lacking(format!("greatest or least of more than {MAX_EXTREME_ARGUMENTS} values")));
        }
        let (nodes, arrow) = self.unify(arguments)?;
        let mut arms = vec![];
        for (at, &node) in nodes.iter().enumerate().take(nodes.len() - 1) {
            let mut defeats = vec![self.dag.is_null(node)];
            for &later in &nodes[at + 1..] {
                let lost = self.dag.compare(loses, node, later);
                defeats.push(self.dag.is_true(lost));
            }
            // IN reaches all its operands, where OR may not, so each subquery is joined once and for every later use.
            let defeated = if at == 0 && nodes.iter().any(|&node| self.has_subquery(node)) {
                defeats.insert(0, self.dag.literal(true));
                self.dag.add(Op::InList, defeats)
            } else {
                self.dag.or(defeats)
            };
            arms.extend([self.dag.not(defeated), node]);
        }
        arms.extend(nodes.last());
        Ok(Typed { node: if let [only] = arms[..] { only } else { self.dag.add(Op::Case, arms) }, arrow })
    }

    pub(super) fn concat(&mut self, parts: Vec<Typed>, skips_nulls: bool) -> Result<Typed> {
        let mut strings = vec![];
        for part in parts {
            strings.push(if part.ty().is_string() { part } else { self.coerce(part, &DataType::Utf8)? });
        }
        let (nodes, arrow) = self.unify(strings)?;
        let ty = Type::from_arrow(&arrow).unwrap_or(Type::Text);
        let mut operands = vec![];
        for node in nodes {
            match self.dag[node].op {
                Op::Literal(Scalar { value: Value::Bytes(_), .. }) => operands.push(node),
                _ if skips_nulls => {
                    let empty = self.dag.literal(Scalar { ty, value: Value::bytes("") });
                    operands.push(self.dag.add(Op::Coalesce, [node, empty]));
                }
                Op::Call(Function::Concat, _) => operands.extend(&self.dag[node].children),
                _ => operands.push(node),
            }
        }
        Ok(Typed { node: self.dag.add(Op::Call(Function::Concat, ty), operands), arrow })
    }
}
