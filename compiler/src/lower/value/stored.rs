//! Values in memory: the columns of tables, of state and of constants, all read the same way.

use std::rc::Rc;

use super::string_copies::make_lasting;
use super::{Data, Holder, Val, conform, register, table_lane, view_between, view_of};
use crate::kernel::{Build, Expr, Prim, Ty};
use crate::lower::context::{Context, Lane, Region, View};
use crate::lower::lowerer::Lowerer;
use crate::node::{ColumnId, TableId, Value};
use crate::pipeline::{Coding, Form, Format};
use crate::program::{Argument, ColumnPart};
use crate::storage::{Encoding, unsigned_for};

#[derive(Clone)]
pub struct Stored {
    pub format: Format,
    cells: Cells,
    valid: Option<Lane>,
}

#[derive(Clone)]
enum Cells {
    Plain(Lane),
    /// Each holds `value - base`, unsigned.
    Narrow(Lane, i128),
    Codes(Lane, Coding),
    /// Nothing is stored, because a value's index is its code.
    Numbered(Coding),
    Views {
        addresses: Lane,
        lengths: Lane,
        transient: bool,
    },
    EndToEnd {
        offsets: Lane,
        bytes: Lane,
        transient: bool,
    },
}

impl Cells {
    fn number(encoding: Encoding, lane: impl FnOnce(Prim) -> Lane) -> Self {
        match encoding {
            Encoding::Narrow { prim, base } => Self::Narrow(lane(prim), base),
            Encoding::Plain(prim) => Self::Plain(lane(prim)),
            Encoding::Dictionary { .. } | Encoding::Text { .. } | Encoding::Views => {
                unreachable!("a string was used as a number")
            }
        }
    }
}

impl Stored {
    /// New lanes, as narrow as the format allows, for about `expected` values.
    pub fn new(k: &mut Context, region: Region, name: &str, format: Format, expected: f64) -> Self {
        let mut lane = |suffix: &str, prim| k.add_lane(region, &format!("{name}_{suffix}"), prim);
        let valid = format.nullable.then(|| lane("validity", Prim::Bool));
        let cells = match format.form {
            Form::Exact(_) | Form::Float => {
                Cells::number(Encoding::number(format.ty, format.domain()), |prim| lane("cells", prim))
            }
            Form::Code(coding) => Cells::Codes(lane("codes", unsigned_for(coding.entries.into())), coding),
            Form::View => {
                let cells = Cells::Views {
                    addresses: lane("addresses", Prim::U64),
                    lengths: lane("lengths", Prim::U32),
                    transient: false,
                };
                k.expect_strings(expected);
                cells
            }
        };
        Self { format, cells, valid }
    }

    pub fn for_column(k: &mut Context, region: Region, column: ColumnId, expected: f64) -> Self {
        Self::new(k, region, &k.known.dag.column_label(column), k.known.column(column), expected)
    }

    pub fn of_table(k: &Context, table: TableId, field: usize, format: Format) -> Self {
        let unknown = Default::default();
        let facts = k.known.field(table, field).unwrap_or(&unknown);
        let lane = |suffix, prim, part| table_lane(k.known.dag, table, field, suffix, prim, part);
        let cells = match (Encoding::of(format.ty, facts), format.form) {
            (Encoding::Dictionary { codes, .. }, Form::Code(coding)) => {
                Cells::Codes(lane("codes", codes, ColumnPart::Values), coding)
            }
            (_, Form::Code(coding)) => Cells::Numbered(coding),
            (Encoding::Text { offsets }, _) => Cells::EndToEnd {
                offsets: lane("offsets", offsets, ColumnPart::Offsets),
                bytes: lane("bytes", Prim::U8, ColumnPart::Bytes),
                transient: true,
            },
            (Encoding::Views, _) => Cells::Views {
                addresses: lane("addresses", Prim::U64, ColumnPart::Values),
                lengths: lane("lengths", Prim::U32, ColumnPart::Lengths),
                transient: true,
            },
            (number, _) => Cells::number(number, |prim| lane("column", prim, ColumnPart::Values)),
        };
        Self { format, cells, valid: (!facts.never_null).then(|| lane("validity", Prim::Bool, ColumnPart::Validity)) }
    }

    /// The least value of zone `n` is at `2n`, and the greatest after it.
    pub fn of_zones(k: &Context, table: TableId, field: usize, format: Format) -> Self {
        let encoding = Encoding::number(format.ty, k.known.field(table, field).and_then(|facts| facts.range));
        let cells =
            Cells::number(encoding, |prim| table_lane(k.known.dag, table, field, "zones", prim, ColumnPart::Zones));
        Self { format, cells, valid: None }
    }

    /// Values that are known now, as part of the program's constants.
    pub fn of_constants(k: &mut Context, name: &str, format: Format, values: &[&Value]) -> Self {
        let mut lane = |suffix: &str, prim: Prim, cells: &mut dyn Iterator<Item = u128>| {
            let bytes: Vec<u8> =
                cells.flat_map(|cell| cell.to_le_bytes().into_iter().take(prim.bytes() as usize)).collect();
            Lane { name: format!("{name}_{suffix}"), prim, argument: Argument::Constant(k.add_constant(&bytes)) }
        };
        let mut validity = values.iter().map(|&value| u128::from(*value != Value::Null));
        let valid = format.nullable.then(|| lane("validity", Prim::Bool, &mut validity));
        let cells = if format.ty.is_string() {
            let strings = values.iter().map(|value| if let Value::Bytes(bytes) = value { &bytes[..] } else { &[] });
            let ends = strings.clone().scan(0, |end, string| {
                *end += string.len() as u128;
                Some(*end)
            });
            let offsets = lane("offsets", Prim::U64, &mut [0].into_iter().chain(ends));
            let bytes = lane("bytes", Prim::U8, &mut strings.flatten().map(|&byte| byte.into()));
            Cells::EndToEnd { offsets, bytes, transient: false }
        } else {
            let encoding = Encoding::number(format.ty, format.domain());
            let cell = |value: &&Value| match (value, encoding) {
                (Value::Exact(value), Encoding::Narrow { base, .. }) => value.abs_diff(base),
                (Value::Exact(value), _) => value.unsigned_abs(),
                (Value::Float(value), Encoding::Plain(Prim::F32)) => (value.get() as f32).to_bits().into(),
                (Value::Float(value), _) => value.get().to_bits().into(),
                _ => 0,
            };
            Cells::number(encoding, |prim| lane("cells", prim, &mut values.iter().map(cell)))
        };
        Self { format, cells, valid }
    }

    pub fn read(&self, k: &mut Context, index: &Expr) -> Val {
        let data = match &self.cells {
            Cells::Plain(lane) => Data::Number(k.get(lane, index)),
            Cells::Narrow(lane, base) => {
                let (cell, prim) = (k.get(lane, index), register(&self.format));
                let (name, fits) = (format!("{}_base", lane.name), cell.prim().bits() < prim.bits());
                let sum = if fits { prim } else { prim.unsigned() };
                Data::Number((cell.to(sum) + k.number(&name, sum, *base)).to(prim))
            }
            Cells::Codes(lane, coding) => Data::Code(k.get(lane, index).to(register(&self.format)), *coding),
            Cells::Numbered(coding) => Data::Code(index.to(register(&self.format)), *coding),
            Cells::Views { addresses, lengths, transient } => {
                let bytes = k.get(addresses, index).reinterpret(Ty::Ptr(Prim::U8));
                Data::View(View { bytes, len: k.get(lengths, index), transient: *transient })
            }
            Cells::EndToEnd { offsets, bytes, transient } => {
                Data::View(view_between(k, offsets, bytes, index, *transient))
            }
        };
        Val { data, valid: self.valid.as_ref().map_or(Expr::bool(true), |lane| k.get(lane, index)) }
    }

    /// As `read`, but NULL unless `present`, in which case nothing is loaded.
    pub fn read_if(&self, k: &mut Context, present: &Expr, index: &Expr) -> Val {
        if present.is_true() {
            return self.read(k, index);
        }
        let mut holder = Holder::new(k, "matched", Format { nullable: true, ..self.format });
        k.when(present.clone(), |k| {
            let value = self.read(k, index);
            holder.fill(k, &value);
        });
        holder.value()
    }

    /// Stores a value. The lanes must be ones that [`Stored::new`] made.
    pub fn write(&self, k: &mut Context, index: &Expr, value: &Val) {
        let value = conform(k, value, &self.format);
        match &self.cells {
            Cells::Plain(lane) | Cells::Codes(lane, _) => k.put(lane, index, value.scalar().to(lane.prim)),
            Cells::Narrow(lane, base) => {
                let prim = value.scalar().prim().unsigned();
                let base = k.number(&format!("{}_base", lane.name), prim, *base);
                k.put(lane, index, (value.scalar().to(prim) - base).to(lane.prim));
            }
            Cells::Views { addresses, lengths, .. } => {
                let view = view_of(k, &value);
                let view = make_lasting(k, view);
                k.put(addresses, index, view.bytes.reinterpret(Prim::U64));
                k.put(lengths, index, view.len);
            }
            Cells::Numbered(_) | Cells::EndToEnd { .. } => unreachable!("a kernel wrote to its input"),
        }
        self.valid.iter().for_each(|lane| k.put(lane, index, value.valid.clone()));
    }
}

/// Stored columns that share their indexes.
#[derive(Clone)]
pub struct Columns(pub Vec<(ColumnId, Rc<Stored>)>);

impl Columns {
    pub fn new(k: &mut Context, region: Region, columns: &[ColumnId], expected: f64) -> Self {
        Self(columns.iter().map(|&column| (column, Rc::new(Stored::for_column(k, region, column, expected)))).collect())
    }

    pub fn find(&self, column: ColumnId) -> Option<Rc<Stored>> {
        self.0.iter().find(|(id, _)| *id == column).map(|(_, stored)| stored.clone())
    }

    /// Stores the current row.
    pub fn write(&self, k: &mut Lowerer, index: &Expr) {
        let columns: Vec<ColumnId> = self.0.iter().map(|(column, _)| *column).collect();
        k.store_each(&columns, |k, position, value| self.0[position].1.write(k, index, &value));
    }

    /// Adds the stored row at `index` to the current row.
    pub fn attach(&self, k: &mut Lowerer, index: &Expr) {
        self.attach_if(k, &Expr::bool(true), index);
    }

    pub fn attach_if(&self, k: &mut Lowerer, present: &Expr, index: &Expr) {
        for (column, stored) in &self.0 {
            let (stored, present, index) = (stored.clone(), present.clone(), index.clone());
            k.defer(*column, move |k| stored.read_if(k, &present, &index));
        }
    }
}
