//! A call's function, arguments and options. Whatever of them the reader has not taken is refused.

use arrow::datatypes::DataType;
use substrait_prost::function_argument::ArgType;
use substrait_prost::{Expression, FunctionArgument, FunctionOption, Type};

use super::{Reader, required, types};
use crate::Result;
use crate::build::interval::Term;
use crate::build::relation::Field;
use crate::frontend::import::lacking;

/// Options, each with what all our functions that can have it do.
const OUR_WAYS: [(&str, &str); 11] = [
    ("overflow", "ERROR"),
    ("on_division_by_zero", "ERROR"),
    ("on_domain_error", "ERROR"),
    ("on_log_zero", "ERROR"),
    ("division_type", "TRUNCATE"),
    ("rounding", "TIE_TO_EVEN"),
    ("case_sensitivity", "CASE_SENSITIVE"),
    ("char_set", "UTF8"),
    ("negative_start", "LEFT_OF_BEGINNING"),
    ("ignore_nulls", "TRUE"),
    ("spaces_only", "TRUE"),
];

pub(super) struct Call {
    pub name: String,
    /// Whether it is of Substrait's own extensions. Otherwise it names none, and means our SQL function of its name.
    pub is_standard: bool,
    pub values: Vec<Term>,
    /// The arguments that are enumerations.
    pub words: Vec<String>,
    pub returns: Option<DataType>,
    options: Vec<FunctionOption>,
}

/// Producers spell the place of Substrait's own extensions as a URN, a URL or a bare path.
fn is_standard(origin: &str) -> bool {
    let file = origin.trim_start_matches('/');
    origin.starts_with("extension:io.substrait:")
        || origin.contains("/substrait-io/substrait/")
        || (file.starts_with("functions_") && !file.contains('/'))
}

impl Call {
    /// The first of the plan's preferences for an option that is among `ours`. Nothing if it leaves the choice to us.
    pub fn option<'o>(&mut self, name: &str, ours: &[&'o str]) -> Result<Option<&'o str>> {
        let Some(at) = self.options.iter().position(|it| it.name.eq_ignore_ascii_case(name)) else { return Ok(None) };
        let wanted = self.options.remove(at).preference;
        match wanted.iter().find_map(|way| ours.iter().find(|ours| ours.eq_ignore_ascii_case(way))) {
            None => lacking(format!("{} with the option {name} = {}", self.name, wanted.join(" or "))),
            way => Ok(way.copied()),
        }
    }

    /// As [`Self::option`], for one that some versions of Substrait pass as the next enumeration among the arguments.
    pub fn choice<'o>(&mut self, name: &str, ours: &[&'o str]) -> Result<Option<&'o str>> {
        if !self.words.is_empty() {
            self.options.insert(0, FunctionOption { name: name.into(), preference: vec![self.words.remove(0)] });
        }
        self.option(name, ours)
    }

    /// The arguments, if nothing else is left that we do not do anyway.
    pub fn finish(mut self) -> Result<Vec<Term>> {
        for (name, way) in OUR_WAYS {
            self.option(name, &[way])?;
        }
        match (self.options.first(), self.words.first()) {
            (Some(option), _) => lacking(format!("{} with the option {}", self.name, option.name)),
            (_, Some(word)) => lacking(format!("{} with the argument {word}", self.name)),
            _ => Ok(self.values),
        }
    }
}

impl Reader<'_> {
    /// `arguments` has them in Substrait's present form, and in its earlier one.
    pub(super) fn call(
        &mut self,
        anchor: u32,
        arguments: (&[FunctionArgument], &[Expression]),
        options: &[FunctionOption],
        returns: &Option<Type>,
        fields: &[Field],
    ) -> Result<Call> {
        let declared = required(self.functions.get(&anchor), &format!("the declaration of function {anchor}"))?;
        let name = declared.name.split(':').next().unwrap_or_default();
        if let Some(origin) = declared.origin.as_ref().filter(|origin| !is_standard(origin)) {
            return lacking(format!("the function {name} of the extension {origin}"));
        }
        let mut call = Call {
            name: name.into(),
            is_standard: declared.origin.is_some() || declared.name.contains(':'),
            values: vec![],
            words: vec![],
            returns: returns.as_ref().and_then(|ty| types::arrow(ty).ok()),
            options: options.into(),
        };
        for argument in arguments.0 {
            match required(argument.arg_type.as_ref(), "an argument's value")? {
                ArgType::Value(value) => call.values.push(self.term(value, fields)?),
                ArgType::Enum(word) => call.words.push(word.clone()),
                ArgType::Type(_) => return lacking(format!("{} with a type as an argument", call.name)),
            }
        }
        if arguments.0.is_empty() {
            call.values = self.terms(arguments.1, fields)?;
        }
        Ok(call)
    }
}
