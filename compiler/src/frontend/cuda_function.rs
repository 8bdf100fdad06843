//! A user's own scalar function in CUDA C. The catalog gives the function itself, so no query's text can become code.

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::guarded;
use super::sql::user_function::callable_name;
use crate::build::cast::coerce;
use crate::build::coerce::{adapt, is_number};
use crate::build::{Builder, Typed};
use crate::emit::cuda::USER_CODE;
use crate::node::{Function, Type};
use crate::{Error, Result, functions};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CudaFunction {
    name: String,
    parameters: Vec<Type>,
    result: Type,
    /// As [`crate::node::Function::Cuda`] takes it.
    definition: String,
}

fn c_type(arrow: &DataType) -> Option<(Type, &'static str)> {
    let name = match arrow {
        DataType::Boolean => "bool",
        DataType::Int8 => "signed char",
        DataType::Int16 => "short",
        DataType::Int32 | DataType::Date32 => "int",
        DataType::Int64 => "long long",
        DataType::UInt8 => "unsigned char",
        DataType::UInt16 => "unsigned short",
        DataType::UInt32 => "unsigned",
        DataType::UInt64 => "unsigned long long",
        DataType::Float32 => "float",
        DataType::Float64 => "double",
        _ => return None,
    };
    Some((Type::from_arrow(arrow)?, name))
}

impl CudaFunction {
    pub fn define(name: &str, parameters: &[(&str, DataType)], result: &DataType, body: &str) -> Result<Self> {
        let invalid = |why: String| Error::invalid(format!("function {name}: {why}"));
        let name =
            guarded(name, || callable_name(name, parameters.len())).map_err(|error| invalid(error.to_string()))?;
        if body.contains('\0') {
            return Err(invalid("its body holds a NUL".into()));
        }
        let typed = |arrow| {
            c_type(arrow)
                .ok_or_else(|| invalid(format!("only booleans, integers, floats and dates can pass, not {arrow}")))
        };
        let (mut types, mut declared) = (vec![], vec![]);
        for (parameter, arrow) in parameters {
            let is_word = parameter.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            if !is_word || !parameter.starts_with(|first: char| !first.is_ascii_digit()) {
                return Err(invalid(format!("`{parameter}` cannot name a parameter")));
            }
            let (ty, spelled) = typed(arrow)?;
            types.push(ty);
            declared.push(format!("{spelled} {parameter}"));
        }
        // The inner function narrows the result to its type, whose range the rest of the kernel relies on.
        let ((result, spelled), declared) = (typed(result)?, declared.iter().join(", "));
        let definition = format!("({declared}) {{\n  {USER_CODE}\n  return [&]() -> {spelled} {{\n{body}\n  }}();\n}}");
        Ok(Self { name, parameters: types, result, definition })
    }

    /// Arguments are converted as by `CAST`, but only among numbers, and never from a fraction to a whole one.
    pub(super) fn call(&self, cx: &mut Builder, arguments: Vec<Typed>) -> Result<Typed> {
        if arguments.len() != self.parameters.len() {
            return Err(Error::Invalid(functions::wrong_count(cx, &self.name, arguments.len())));
        }
        let mut operands = vec![cx.dag.literal(self.definition.as_str())];
        for (argument, ty) in arguments.into_iter().zip(&self.parameters) {
            let (wanted, argument) = (ty.to_arrow(), adapt(cx, argument, &ty.to_arrow())?);
            let converts = (wanted.is_integer() && argument.is_whole()) || (ty.is_float() && is_number(argument.ty()));
            if !converts && argument.ty() != *ty {
                return cx.invalid(format!("{} takes {ty}, not {}", self.name, argument.ty()));
            }
            operands.push(coerce(cx, argument, &wanted)?.node);
        }
        Ok(cx.apply(Function::Cuda, self.result, &operands))
    }

    /// As a query spells it, after its letter case is folded.
    pub fn name(&self) -> &str {
        &self.name
    }
}
