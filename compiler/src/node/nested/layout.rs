//! How a nested value lies in its bytes, and reading and writing one on the host.
//!
//! Numbers are little-endian and as wide as in Arrow, but a boolean is a byte. Nothing is aligned. A NULL part is all zeros or
//! has no bytes, so each value has just one spelling. An *end* is a `u32` that says where a part of variable size stops,
//! counted from where the first such part starts. It has [`FLAG`] if the part is NULL.
//!
//! | value | bytes |
//! |---|---|
//! | an empty list | none |
//! | a list of fixed-width items | their count as a `u32`, and the items. If any is NULL the count has [`FLAG`], and a byte for each follows, which is 1 unless it is NULL. |
//! | any other list | the count, an end for each item, and the items |
//! | a struct | for each field, an end, or else such a byte and its value; then the fields of variable size |
//!
//! Reading is safe whatever the bytes are: a part that does not lie within them is NULL. So no bytes at all, which a failed or
//! NULL value has, do for any type.

use super::super::{Type, Value};

pub const FLAG: u32 = 1 << 31;
/// The size of a count, and of an end.
pub const WORD: usize = 4;

/// The bytes of each value inside a nested one, unless they vary.
pub fn width(ty: Type) -> Option<usize> {
    (!ty.is_string()).then(|| ty.to_arrow().primitive_width().unwrap_or(1))
}

/// Where a field is found in a struct's bytes.
#[derive(Clone, Copy)]
pub struct Slot {
    /// Of its end, or of the byte before its value.
    pub at: usize,
    pub width: Option<usize>,
    /// Of the end of the last field of variable size before it.
    pub previous_end: Option<usize>,
}

/// The slots of a struct's fields, and the bytes that they take together.
pub fn slots(ty: Type) -> (Vec<Slot>, usize) {
    let (mut slots, mut at, mut previous_end) = (vec![], 0, None);
    for width in ty.parts().map(width) {
        slots.push(Slot { at, width, previous_end });
        previous_end = if width.is_none() { Some(at) } else { previous_end };
        at += width.map_or(WORD, |width| 1 + width);
    }
    (slots, at)
}

/// The bytes of a part, or `None` for a NULL.
pub type Part<'a> = Option<&'a [u8]>;

fn word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

pub fn count(list: &[u8]) -> usize {
    (word(list, 0).map_or(0, |count| count & !FLAG) as usize).min(list.len())
}

pub fn has_null_items(list: &[u8]) -> bool {
    word(list, 0).is_some_and(|count| count & FLAG != 0)
}

fn between(bytes: &[u8], base: usize, previous_end: Option<usize>, end: usize) -> Part<'_> {
    let start = previous_end.map_or(Some(0), |at| word(bytes, at))? & !FLAG;
    let end = word(bytes, end).filter(|end| end & FLAG == 0)?;
    bytes.get(base + start as usize..base + end as usize)
}

/// The items of a list, which have this [`width`].
pub fn items(list: &[u8], width: Option<usize>) -> impl Iterator<Item = Part<'_>> {
    let (count, has_nulls) = (count(list), has_null_items(list));
    (0..count).map(move |at| match width {
        Some(width) if has_nulls && list.get(WORD + count * width + at) != Some(&1) => None,
        Some(width) => list.get(WORD + at * width..WORD + (at + 1) * width),
        None => between(list, WORD * (1 + count), (at > 0).then_some(WORD * at), WORD * (1 + at)),
    })
}

/// A field of a struct whose slots take `base` bytes.
pub fn field(bytes: &[u8], slot: Slot, base: usize) -> Part<'_> {
    match slot.width {
        Some(width) => bytes.get(slot.at + 1..slot.at + 1 + width).filter(|_| bytes[slot.at] == 1),
        None => between(bytes, base, slot.previous_end, slot.at),
    }
}

fn write_end(out: &mut Vec<u8>, end: &mut usize, part: Part) {
    *end += part.map_or(0, <[u8]>::len);
    out.extend((*end as u32 | if part.is_none() { FLAG } else { 0 }).to_le_bytes());
}

fn write_fixed(out: &mut Vec<u8>, part: Part, width: usize) {
    out.extend_from_slice(part.unwrap_or(&[0; 16][..width]));
}

pub fn write_list<'a>(out: &mut Vec<u8>, items: impl ExactSizeIterator<Item = Part<'a>> + Clone, width: Option<usize>) {
    if items.len() == 0 {
        return;
    }
    let has_flag = width.is_some() && items.clone().any(|item| item.is_none());
    out.extend((items.len() as u32 | if has_flag { FLAG } else { 0 }).to_le_bytes());
    if let Some(width) = width {
        items.clone().for_each(|item| write_fixed(out, item, width));
        out.extend(items.filter(|_| has_flag).map(|item| u8::from(item.is_some())));
    } else {
        let mut end = 0;
        items.clone().for_each(|item| write_end(out, &mut end, item));
        items.flatten().for_each(|item| out.extend_from_slice(item));
    }
}

pub fn write_struct<'a>(out: &mut Vec<u8>, fields: impl Iterator<Item = Part<'a>> + Clone, slots: &[Slot]) {
    let mut end = 0;
    for (field, slot) in fields.clone().zip(slots) {
        match slot.width {
            Some(width) => {
                out.push(field.is_some().into());
                write_fixed(out, field, width);
            }
            None => write_end(out, &mut end, field),
        }
    }
    for (field, _) in fields.zip(slots).filter(|(_, slot)| slot.width.is_none()) {
        out.extend_from_slice(field.unwrap_or_default());
    }
}

impl Value {
    /// The list of these items, or the struct of these fields.
    pub fn of_parts(ty: Type, parts: &[Self]) -> Self {
        let bytes = |(value, ty): (&Self, Type)| match value {
            Self::Null => None,
            Self::Exact(value) => Some(value.to_le_bytes()[..width(ty).unwrap_or(0)].to_vec()),
            Self::Float(value) if ty == Type::Float32 => Some((value.get() as f32).to_le_bytes().to_vec()),
            Self::Float(value) => Some(value.get().to_le_bytes().to_vec()),
            Self::Bytes(bytes) => Some(bytes.to_vec()),
        };
        let types: Vec<Type> = ty.parts().collect();
        let parts: Vec<_> = parts.iter().zip(types.into_iter().cycle()).map(bytes).collect();
        let (parts, mut out) = (parts.iter().map(Option::as_deref), vec![]);
        match ty.item() {
            Some(item) => write_list(&mut out, parts, width(item)),
            None => write_struct(&mut out, parts, &slots(ty).0),
        }
        Self::bytes(out)
    }

    /// The items or the fields of a nested value of this type.
    pub fn parts(&self, ty: Type) -> Vec<Self> {
        let Self::Bytes(bytes) = self else { return vec![] };
        match ty.item() {
            Some(item) => items(bytes, width(item)).map(|part| Self::of_part(part, item)).collect(),
            None => {
                let (slots, base) = slots(ty);
                slots
                    .into_iter()
                    .zip(ty.parts())
                    .map(|(slot, ty)| Self::of_part(field(bytes, slot, base), ty))
                    .collect()
            }
        }
    }

    fn of_part(part: Part, ty: Type) -> Self {
        let Some(bytes) = part else { return Self::Null };
        if ty.is_string() {
            return Self::bytes(bytes);
        }
        let is_signed = ty.range().is_some_and(|range| range.min < 0);
        let mut wide = [if is_signed && bytes[bytes.len() - 1] >= 0x80 { 0xFF } else { 0 }; 16];
        wide[..bytes.len()].copy_from_slice(bytes);
        let bits = i128::from_le_bytes(wide);
        match ty {
            Type::Float32 => Self::float(f32::from_bits(bits as u32).into()),
            Type::Float64 => Self::float(f64::from_bits(bits as u64)),
            _ => Self::Exact(bits),
        }
    }
}
