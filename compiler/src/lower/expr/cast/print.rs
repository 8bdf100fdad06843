//! Numbers, dates and timestamps as text. Their length is known last, so each is given room for the longest.

use super::powers::{Layout, powers_of_ten};
use super::print_float::print_float;
use crate::kernel::{Build, Expr, Operand, Prim, Variable};
use crate::lower::context::build_string_within;
use crate::lower::expr::arithmetic::bounded;
use crate::lower::expr::civil::civil;
use crate::lower::expr::evaluate;
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Data, Val, position, wider};
use crate::node::NodeId;

/// Room for any value, whatever its bits are.
const LONGEST: u32 = 72;

pub struct Writer {
    pub to: Expr,
    pub len: Variable,
}

impl Writer {
    pub fn new(k: &mut impl Build, to: Expr) -> Self {
        Self { to, len: k.variable("written", position(0)) }
    }

    pub fn text(&self, k: &mut impl Build, text: &str) {
        for (at, byte) in text.bytes().enumerate() {
            k.store(&self.to, self.len.get() + at as i128, i128::from(byte));
        }
        k.set(&self.len, self.len.get() + text.len() as i128);
    }

    /// An integer that is not negative, in at least so many digits, of which `places` come after a point.
    pub fn digits(&self, k: &mut impl Build, number: &Expr, least: impl Operand, places: impl Operand) {
        let (to, number) = (self.to.offset(&self.len), number.to(number.prim().unsigned()));
        let (least, places) = (least.like(Prim::U32), places.like(Prim::U32));
        let arguments = [("to", &to), ("number", &number), ("least", &least), ("places", &places)];
        let name = format!("write_digits_{}", number.prim().bits());
        let written = k.call(&name, arguments, |k, [to, number, least, places]| {
            let (count, has_point) = (count_digits(k, &number), places.above(0));
            let len = k.bind("len", count.greater(least).greater(&places + 1) + has_point.to(Prim::U32));
            let rest = k.variable("rest", number);
            k.stride("back", position(0), &len, 1, |k, back| {
                let at = k.bind("at", &len - 1 - &back);
                let digit = |k: &mut _| {
                    Build::store(k, &to, &at, (rest.get() % 10 + i128::from(b'0')).to(Prim::U8));
                    Build::set(k, &rest, rest.get() / 10);
                };
                k.branch(has_point & back.equals(&places), |k| k.store(&to, &at, i128::from(b'.')), digit);
            });
            len
        });
        k.set(&self.len, self.len.get() + written);
    }

    /// Writes `plus` or a minus sign, and gives the number's magnitude.
    pub fn sign(&self, k: &mut impl Build, number: &Expr, plus: &str) -> Expr {
        let bits = number.to(number.prim().unsigned());
        k.branch(number.below(0), |k| self.text(k, "-"), |k| self.text(k, plus));
        k.bind("magnitude", number.below(0).select(&(Expr::zero(bits.ty) - &bits), &bits))
    }

    fn field(&self, k: &mut impl Build, before: &str, number: &Expr) {
        self.text(k, before);
        self.digits(k, &number.to(Prim::U32), 2, 0);
    }

    /// Writes a time of day, which is given in ticks since midnight.
    fn time(&self, k: &mut impl Build, ticks: &Expr, per_second: i128) {
        let ticks = k.bind("time", ticks.to(Prim::U64));
        let minutes = k.bind("minutes", (&ticks / (60 * per_second)).to(Prim::U32));
        self.field(k, " ", &(&minutes / 60));
        self.field(k, ":", &(minutes % 60));
        let seconds = k.variable("seconds", ticks % (60 * per_second));
        let places = k.variable("places", position(per_second.ilog10()));
        k.repeat(|k| {
            k.leave_if(places.equals(0) | (seconds.get() % 10).not_equals(0));
            k.set(&seconds, seconds.get() / 10);
            k.set(&places, places.get() - 1);
        });
        self.text(k, ":");
        self.digits(k, &seconds, places.get() + 2, &places);
    }

    fn offset(&self, k: &mut impl Build, seconds: &Expr) {
        let size = self.sign(k, &seconds.to(Prim::I32), "+");
        self.field(k, "", &(&size / 3600));
        k.when((&size % 3600).not_equals(0), |k| self.field(k, ":", &(&size / 60 % 60)));
        k.when((&size % 60).not_equals(0), |k| self.field(k, ":", &(&size % 60)));
    }
}

/// The number of decimal digits in an unsigned number.
pub fn count_digits(k: &mut impl Build, number: &Expr) -> Expr {
    let (count, rest) = (k.variable("count", position(1)), k.variable("leading", number.clone()));
    k.repeat(|k| {
        k.leave_if(rest.below(10));
        k.set(&rest, rest.get() / 10);
        k.set(&count, count.get() + 1);
    });
    count.get()
}

/// An exact number gets at least `least` digits.
pub fn print(k: &mut Lowerer, children: &[NodeId], least: i128) -> Val {
    let (ty, value) = (k.known.expression(children[0]).ty, evaluate(k, children[0]));
    let offset = children.get(1).map(|&offset| evaluate(k, offset));
    let valid = k.bind("printable", offset.iter().fold(value.valid.clone(), |valid, it| valid & &it.valid));
    let text = build_string_within(k, &valid.select(&position(LONGEST), 0), |k, to| {
        let out = Writer::new(k, to.clone());
        match ty.per_day() {
            Some(per_day) => write_moment(k, &out, children[0], per_day.into(), offset.as_ref().map(Val::scalar)),
            None if ty.is_float() => {
                let (layout, powers) = (Layout::of(ty), powers_of_ten(k));
                let bits = value.scalar().reinterpret(layout.prim.unsigned()).to(Prim::U64);
                let arguments = [("to", &out.to), ("bits", &bits), ("powers", &powers)];
                let len = k.call(&format!("print_{ty}"), arguments, |k, arguments| print_float(k, arguments, layout));
                k.set(&out.len, len);
            }
            None => {
                let size = out.sign(k, &value.scalar().to(wider(value.scalar().prim(), Prim::I32)), "");
                out.digits(k, &size, least, i128::from(ty.scale()));
            }
        }
        out.len.get()
    });
    Val { data: Data::View(text), valid }
}

fn write_moment(k: &mut Lowerer, out: &Writer, moment: NodeId, per_day: i128, offset: Option<&Expr>) {
    let (days, time) = bounded(k, moment).0.divide_down(k, per_day);
    let days = k.bind("days", days.value.to(Prim::I64));
    let date = civil(k, &days);
    let is_bc = date.year.at_most(0);
    out.digits(k, &is_bc.select(&(Expr::int(Prim::I64, 1) - &date.year), &date.year), 4, 0);
    out.field(k, "-", &date.month);
    out.field(k, "-", &date.day);
    if per_day > 1 {
        out.time(k, &time.value, per_day / 86_400);
    }
    offset.into_iter().for_each(|offset| out.offset(k, offset));
    k.when(is_bc, |k| out.text(k, " BC"));
}
