//! SQL values as they are held in registers.
//!
//! The data of a NULL is never looked at for an answer, but it is always safe to use: a code names some string, and
//! a view can be read. A NULL number may be anything.

mod compare;
mod hash_table;
mod keys;
pub mod nested;
mod stored;
mod string_copies;
mod strings;

pub use self::compare::{compare, relate};
pub use self::hash_table::HashTable;
pub use self::keys::{
    at_distance, conform_keys, distance_in, float_of_rank, float_rank, hash_keys, pack, position_in, same_keys, unpack,
    values_in,
};
pub use self::stored::{Columns, Stored};
pub use self::strings::{
    begins_character, bytes_equal, character_len, copy_words, position, skip_characters, string_order, strings_equal,
    word_of,
};
use super::context::{Context, Lane, View};
use crate::kernel::{Build, Expr, Prim, Ty, Variable};
use crate::node::{Dag, Range, TableId, Type};
use crate::pipeline::{Coding, Form, Format};
use crate::program::{Argument, ColumnPart};
use crate::storage::Encoding;

#[derive(Clone)]
pub struct Val {
    pub data: Data,
    pub valid: Expr,
}

#[derive(Clone)]
pub enum Data {
    Number(Expr),
    Code(Expr, Coding),
    View(View),
}

impl Val {
    pub fn number(number: Expr, valid: Expr) -> Self {
        Self { data: Data::Number(number), valid }
    }

    pub fn certain(number: Expr) -> Self {
        Self::number(number, Expr::bool(true))
    }

    pub fn null(format: &Format) -> Self {
        let zeros: Vec<Expr> = registers(format).into_iter().map(Expr::zero).collect();
        Self { data: Data::from_parts(format, &zeros, false), valid: Expr::bool(false) }
    }

    /// The number, the code, or the address of a view.
    pub fn scalar(&self) -> &Expr {
        match &self.data {
            Data::Number(scalar) | Data::Code(scalar, _) | Data::View(View { bytes: scalar, .. }) => scalar,
        }
    }

    /// Whether this boolean is true.
    pub fn holds(&self) -> Expr {
        &self.valid & self.scalar()
    }
}

impl Data {
    fn parts(&self) -> Vec<Expr> {
        match self {
            Self::Number(scalar) | Self::Code(scalar, _) => vec![scalar.clone()],
            Self::View(view) => vec![view.bytes.clone(), view.len.clone()],
        }
    }

    fn from_parts(format: &Format, parts: &[Expr], transient: bool) -> Self {
        match format.form {
            Form::Exact(_) | Form::Float => Self::Number(parts[0].clone()),
            Form::Code(coding) => Self::Code(parts[0].clone(), coding),
            Form::View => Self::View(View { bytes: parts[0].clone(), len: parts[1].clone(), transient }),
        }
    }
}

/// The narrowest signed register that holds a range.
pub fn register_for(range: Range) -> Prim {
    [Prim::I32, Prim::I64].into_iter().find(|prim| Range::signed(prim.bits()).covers(range)).unwrap_or(Prim::I128)
}

/// The wider of two signed registers. A boolean counts as an `I32`.
pub fn wider(a: Prim, b: Prim) -> Prim {
    [Prim::I128, Prim::I64].into_iter().find(|prim| prim.bits() <= a.bits().max(b.bits())).unwrap_or(Prim::I32)
}

/// The unsigned register for positions below `count`.
pub fn index_for(count: u64) -> Prim {
    if count < u64::from(u32::MAX) { Prim::U32 } else { Prim::U64 }
}

/// The register for a number or a code.
pub fn register(format: &Format) -> Prim {
    match (format.ty, format.form) {
        (Type::Bool, _) => Prim::Bool,
        (Type::Float32, _) => Prim::F32,
        (_, Form::Exact(range)) => register_for(range),
        (_, Form::Code(coding)) => index_for(coding.entries),
        _ => Prim::F64,
    }
}

fn registers(format: &Format) -> Vec<Ty> {
    match format.form {
        Form::View => vec![Ty::Ptr(Prim::U8), Prim::U32.into()],
        _ => vec![register(format).into()],
    }
}

/// Variables for a value that branches compute. It is NULL until one of them fills it.
pub struct Holder {
    format: Format,
    parts: Vec<Variable>,
    valid: Option<Variable>,
    transient: bool,
}

impl Holder {
    pub fn new(k: &mut Context, name: &str, format: Format) -> Self {
        let parts = registers(&format).into_iter().map(|ty| k.variable(name, Expr::zero(ty))).collect();
        let valid = format.nullable.then(|| k.variable(&format!("{name}_valid"), Expr::bool(false)));
        Self { format, parts, valid, transient: false }
    }

    pub fn fill(&mut self, k: &mut Context, value: &Val) {
        let value = conform(k, value, &self.format);
        self.transient |= matches!(value.data, Data::View(View { transient: true, .. }));
        self.parts.iter().zip(value.data.parts()).for_each(|(variable, part)| k.set(variable, part));
        self.valid.iter().for_each(|valid| k.set(valid, &value.valid));
    }

    pub fn value(&self) -> Val {
        let parts: Vec<Expr> = self.parts.iter().map(Variable::get).collect();
        let valid = self.valid.as_ref().map_or(Expr::bool(true), Variable::get);
        Val { data: Data::from_parts(&self.format, &parts, self.transient), valid }
    }
}

/// The same value in the registers of a format that holds it.
pub fn conform(k: &mut Context, value: &Val, format: &Format) -> Val {
    let data = match (&value.data, format.form) {
        (Data::Number(number), _) => Data::Number(number.to(register(format))),
        (_, Form::View) => Data::View(view_of(k, value)),
        // Only a NULL comes in the wrong form.
        (Data::View(_), Form::Code(_)) => return Val::null(format),
        (data, _) => data.clone(),
    };
    Val { data, valid: value.valid.clone() }
}

/// Computes a value at this point of the kernel, into variables with this name.
pub fn bind_value(k: &mut impl Build, name: &str, value: Val) -> Val {
    let data = match value.data {
        Data::Number(number) => Data::Number(k.bind(name, number)),
        Data::Code(code, coding) => Data::Code(k.bind(name, code), coding),
        Data::View(view) => {
            let (bytes, len) = (k.bind(name, view.bytes), k.bind(&format!("{name}_len"), view.len));
            Data::View(View { bytes, len, ..view })
        }
    };
    Val { data, valid: k.bind(&format!("{name}_valid"), value.valid) }
}

/// The bytes of a string.
pub fn view_of(k: &mut Context, value: &Val) -> View {
    match &value.data {
        Data::View(view) => view.clone(),
        Data::Code(code, Coding { table, field, .. }) => {
            let (dag, facts) = (k.known.dag, k.known.field(*table, *field));
            let prim = Encoding::offsets(facts.and_then(|facts| facts.text_bytes));
            let lane = |suffix, prim, part| table_lane(dag, *table, *field, suffix, prim, part);
            if facts.is_none_or(|facts| Encoding::of(Type::Binary, facts) == Encoding::Views) {
                let addresses = lane("addresses", Prim::U64, ColumnPart::Values);
                let lengths = lane("lengths", Prim::U32, ColumnPart::Lengths);
                let bytes = k.get(&addresses, code).reinterpret(Ty::Ptr(Prim::U8));
                return View { bytes, len: k.get(&lengths, code), transient: false };
            }
            let offsets = lane("offsets", prim, ColumnPart::Offsets);
            view_between(k, &offsets, &lane("bytes", Prim::U8, ColumnPart::Bytes), code, false)
        }
        Data::Number(_) => unreachable!("a number was used as a string"),
    }
}

/// One part of a table's column.
fn table_lane(dag: &Dag, table: TableId, field: usize, suffix: &str, prim: Prim, part: ColumnPart) -> Lane {
    let name = format!("{}_{suffix}", dag[table].fields[field].name);
    Lane { name, prim, argument: Argument::Column { table, field, part } }
}

/// String number `index` of some that lie end to end.
pub fn view_between(k: &mut Context, offsets: &Lane, bytes: &Lane, index: &Expr, transient: bool) -> View {
    let (offsets, bytes) = (k.pointer(offsets), k.pointer(bytes));
    let start = k.bind("start", offsets.at(index));
    let len = k.bind("len", (offsets.at(index + 1) - &start).to(Prim::U32));
    View { bytes: k.bind("bytes", bytes.offset(start)), len, transient }
}
