//! Literals, and the types that casts name.

use arrow::datatypes::{DataType, TimeUnit};
use itertools::Itertools;
use sqlparser::ast;
use sqlparser::ast::ArrayElemTypeDef::{AngleBracket, SquareBracket};
use sqlparser::ast::{CharacterLength, ExactNumberInfo, Expr};

use super::Binder;
use super::declare::arrow_type;
use super::syntax::bare;
use crate::build::cast::{cast_to, cast_to_timestamp, coerce, written_as_text};
use crate::build::coerce::decimal;
use crate::build::interval::{Term, calculate, cast_to_interval};
use crate::build::{Builder, Typed};
use crate::node::nested::{arrow_list, arrow_map, part_field};
use crate::node::{Arithmetic, Scalar, Type, Value};
use crate::{Diagnostic, Error, Result, functions};

/// What a cast makes of a value.
#[derive(Debug)]
pub enum Target {
    Plain(DataType),
    /// With the most characters that it keeps.
    Text(Option<i64>),
    /// `CHAR(n)`: the same, but trailing spaces do not count, and so are dropped.
    Padded(i64),
    Timestamp {
        unit: TimeUnit,
        with_time_zone: bool,
    },
    Interval,
}

impl Target {
    pub fn of(written: &ast::DataType) -> Result<Self> {
        use ast::DataType::{
            Char, CharVarying, Character, CharacterVarying, Custom, Decimal, Numeric, Nvarchar, Timestamp, Varchar,
        };
        let lacking = |what: String| Err(Error::Unsupported(vec![Diagnostic::new(what)]));
        Ok(match written {
            Char(length @ Some(_)) | Character(length @ Some(_)) => match Self::of(&Varchar(*length))? {
                Self::Text(Some(length)) => Self::Padded(length),
                unbounded => unbounded,
            },
            Varchar(length) | Nvarchar(length) | CharVarying(length) | CharacterVarying(length) => match length {
                None | Some(CharacterLength::Max) => Self::Text(None),
                Some(CharacterLength::IntegerLength {
                    length: length @ 1..,
                    unit: None | Some(ast::CharLengthUnits::Characters),
                }) => Self::Text(Some(i64::try_from(*length).unwrap_or(i64::MAX))),
                Some(_) => {
                    return Err(Error::invalid(format!(
                        "the length of {written} must be a positive number of characters"
                    )));
                }
            },
            Decimal(ExactNumberInfo::None) | Numeric(ExactNumberInfo::None) => {
                Self::Plain(DataType::Decimal128(38, 10))
            }
            ast::DataType::Interval { fields: None, precision: None } => Self::Interval,
            ast::DataType::Array(AngleBracket(item) | SquareBracket(item, None)) => {
                Self::Plain(arrow_list(&Self::part(item)?))
            }
            ast::DataType::Array(SquareBracket(item, Some(size))) if let Ok(size @ 1..) = i32::try_from(*size) => {
                Self::Plain(DataType::FixedSizeList(part_field("item", &Self::part(item)?), size))
            }
            ast::DataType::Map(key, value, _) => Self::Plain(arrow_map(&Self::part(key)?, &Self::part(value)?)),
            ast::DataType::Struct(fields, _)
                if !fields.is_empty() && fields.iter().all(|it| it.field_name.is_some()) =>
            {
                let named =
                    fields.iter().filter_map(|field| Some((&field.field_name.as_ref()?.value, &field.field_type)));
                let fields: Vec<_> =
                    named.map(|(name, ty)| Self::part(ty).map(|ty| part_field(name, &ty))).try_collect()?;
                Self::Plain(DataType::Struct(fields.into()))
            }
            // A declaration may round a length or a precision up, since it only describes values. A cast may not.
            Custom(..) | Timestamp(Some(1 | 2 | 4 | 5 | 7 | 8), _) => return lacking(format!("the type {written}")),
            _ => match arrow_type(&written.to_string().to_uppercase()) {
                Some(DataType::Utf8View) => Self::Text(None),
                Some(DataType::BinaryView) if !written.to_string().contains('(') => Self::Plain(DataType::Binary),
                Some(DataType::Timestamp(unit, zone)) => Self::Timestamp { unit, with_time_zone: zone.is_some() },
                None | Some(DataType::BinaryView) => return lacking(format!("the type {written}")),
                Some(arrow) => Self::Plain(arrow),
            },
        })
    }

    /// The type of a part of a nested value.
    fn part(written: &ast::DataType) -> Result<DataType> {
        match Self::of(written)? {
            Self::Plain(arrow) => Ok(arrow),
            Self::Text(None) => Ok(DataType::Utf8),
            Self::Timestamp { unit, with_time_zone } => {
                Ok(DataType::Timestamp(unit, with_time_zone.then(|| "UTC".into())))
            }
            _ => Err(Error::Unsupported(vec![Diagnostic::new(format!("the type {written} within another"))])),
        }
    }

    /// A cast that the user wrote. If `lenient`, a value that cannot be converted becomes NULL.
    pub fn cast(cx: &mut Builder, value: Typed, written: &ast::DataType, lenient: bool) -> Result<Term> {
        let target = Self::of(written).map_err(|error| match error {
            Error::Invalid(problem) => Error::Invalid(problem.at(cx.span)),
            Error::Unsupported(problems) => Error::Unsupported(problems.into_iter().map(|it| it.at(cx.span)).collect()),
            other => other,
        })?;
        Ok(Term::Value(match target {
            Self::Plain(arrow) => cast_to(cx, value, &arrow, lenient)?,
            Self::Text(length) => {
                cast_to(cx, value, &DataType::Utf8View, lenient).map(|text| written_as_text(cx, text, length))?
            }
            Self::Padded(length) => {
                let text = cast_to(cx, value, &DataType::Utf8View, lenient)?;
                let text = written_as_text(cx, text, Some(length));
                return functions::call(cx, "rtrim", vec![Term::Value(text)]);
            }
            Self::Timestamp { unit, with_time_zone } => cast_to_timestamp(cx, value, unit, with_time_zone, lenient)?,
            Self::Interval if lenient => cast_to(cx, value, &Type::Interval.to_arrow(), true)?,
            Self::Interval => return cast_to_interval(cx, &value),
        }))
    }
}

/// A number with an exponent is a double, and one with a point a decimal. Any other is an integer if it fits one.
pub fn number(cx: &mut Builder, written: &str) -> Result<Typed> {
    if written.contains(['e', 'E']) {
        let text = cx.literal(written);
        return coerce(cx, text, &DataType::Float64);
    }
    let written = written.replace('_', "");
    let (whole, places) = written.split_once('.').unwrap_or((&written, ""));
    let digits = whole.trim_start_matches(['-', '0']).len();
    let unscaled = format!("{whole}{places}").parse::<i128>().ok().filter(|_| digits + places.len() <= 38);
    let Some(unscaled) = unscaled else { return Ok(cx.lacking("a number of more than 38 digits")) };
    let fits = |ty: &Type| !written.contains('.') && ty.range().is_some_and(|range| range.contains(unscaled));
    let ty = [Type::Int64, Type::UInt64].into_iter().find(fits).unwrap_or(decimal(digits as u8, places.len() as u8));
    Ok(cx.literal(Scalar::exact(ty, unscaled)))
}

impl<'q> Binder<'q> {
    pub fn literal(&mut self, value: &ast::Value) -> Result<Typed> {
        use ast::Value::{
            Boolean, DollarQuotedString, EscapedStringLiteral, HexStringLiteral, Null, Number, Placeholder,
            SingleQuotedString,
        };
        let cx = &mut self.cx;
        Ok(match value {
            Null => cx.null(),
            Boolean(value) => cx.literal(*value),
            Number(digits, _) => number(cx, digits)?,
            SingleQuotedString(text)
            | EscapedStringLiteral(text)
            | DollarQuotedString(ast::DollarQuotedString { value: text, tag: _ }) => {
                Typed { node: cx.dag.literal(text.as_str()), arrow: DataType::Utf8 }
            }
            HexStringLiteral(digits) => {
                let digits: Option<Vec<u32>> = digits.chars().map(|digit| digit.to_digit(16)).collect();
                let Some(digits) = digits else { return cx.invalid(format!("{value} is not hexadecimal")) };
                let bytes = digits.rchunks(2).rev().map(|pair| pair.iter().fold(0, |byte, &it| byte << 4 | it as u8));
                let node = cx.dag.literal(Scalar { ty: Type::Binary, value: Value::bytes(bytes.collect_vec()) });
                Typed { node, arrow: DataType::Binary }
            }
            Placeholder(name) => match name.strip_prefix('$') {
                Some(name) if name.parse() == Ok(0) => return cx.invalid("parameters are numbered from $1"),
                Some(name) => cx.parameter(name),
                None => self.refuse("parameters other than $name, $1 and ?, of which the last two cannot be mixed"),
            },
            other => self.refuse(format!("literals such as {other}")),
        })
    }

    pub fn interval(&mut self, interval: &'q ast::Interval) -> Result<Term> {
        let ast::Interval { value, leading_field, leading_precision, last_field, fractional_seconds_precision } =
            interval;
        if leading_precision.is_some() || last_field.is_some() || fractional_seconds_precision.is_some() {
            return Ok(Term::Value(self.refuse("an interval with a precision, or with a range of units")));
        }
        let literal = |cx: &mut Builder, count: &str| {
            let text =
                cx.literal(leading_field.as_ref().map_or(count.into(), |unit| format!("{count} {unit}")).as_str());
            cast_to_interval(cx, &text)
        };
        match bare(value) {
            Expr::Value(it) if let ast::Value::Number(count, _) | ast::Value::SingleQuotedString(count) = &it.value => {
                literal(&mut self.cx, count)
            }
            _ if leading_field.is_some() => {
                let (unit, count) = (literal(&mut self.cx, "1")?, self.term(value)?);
                calculate(&mut self.cx, unit, Arithmetic::Multiply, count)
            }
            _ => Ok(Term::Value(self.refuse("an interval whose unit is not a constant"))),
        }
    }
}
