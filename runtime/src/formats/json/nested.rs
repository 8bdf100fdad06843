//! Prints lists as JSON's arrays, and structs and maps as its objects. Their parts are spelled as whole cells are.

use std::ops::Range;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, FieldRef};
use itertools::Itertools;

use super::encode::{self, key};
use crate::Result;
use crate::formats::cells::Printer;

/// `None` if the array is not nested.
pub(super) fn printer(array: &dyn Array) -> Result<Option<Printer<'_>>> {
    Ok(Some(match array.data_type() {
        DataType::List(item) => {
            let (lists, offsets) = (array.as_list::<i32>(), array.as_list::<i32>().value_offsets());
            sequence(b"[]", part(item, lists.values())?, |row| offsets[row] as usize..offsets[row + 1] as usize)
        }
        DataType::LargeList(item) => {
            let (lists, offsets) = (array.as_list::<i64>(), array.as_list::<i64>().value_offsets());
            sequence(b"[]", part(item, lists.values())?, |row| offsets[row] as usize..offsets[row + 1] as usize)
        }
        DataType::FixedSizeList(item, size) => {
            let size = *size as usize;
            sequence(b"[]", part(item, array.as_fixed_size_list().values())?, move |row| row * size..(row + 1) * size)
        }
        DataType::Map(..) => {
            let (entries, offsets) = (array.as_map().entries(), array.as_map().value_offsets());
            let [key, value] = [0, 1].map(|at| part(&entries.fields()[at], entries.column(at)));
            sequence(b"{}", member(key?, value?), |row| offsets[row] as usize..offsets[row + 1] as usize)
        }
        DataType::Struct(fields) => {
            let members = fields.iter().zip(array.as_struct().columns()).enumerate();
            let members =
                members.map(|(at, (field, column))| part(field, column).map(|it| (key(at, field.name()), it)));
            let mut members: Vec<_> = members.try_collect()?;
            Box::new(move |row, out| {
                for (key, print) in &mut members {
                    out.extend_from_slice(key.as_bytes());
                    print(row, out)?;
                }
                out.push(b'}');
                Some(())
            })
        }
        _ => return Ok(None),
    }))
}

/// A printer that also takes NULLs.
fn part<'a>(field: &'a FieldRef, array: &'a dyn Array) -> Result<Printer<'a>> {
    let (mut print, nulls) = (encode::printer(field, array)?, array.logical_nulls());
    Ok(Box::new(move |row, out| match &nulls {
        Some(nulls) if nulls.is_null(row) => {
            out.extend_from_slice(b"null");
            Some(())
        }
        _ => print(row, out),
    }))
}

fn sequence<'a>(brackets: &[u8; 2], mut print: Printer<'a>, items: impl Fn(usize) -> Range<usize> + 'a) -> Printer<'a> {
    let [open, close] = *brackets;
    Box::new(move |row, out| {
        out.push(open);
        for (number, item) in items(row).enumerate() {
            out.extend((number > 0).then_some(b','));
            print(item, out)?;
        }
        out.push(close);
        Some(())
    })
}

/// The name of a member is a string, so any other key is put in quotes.
fn member<'a>(mut key: Printer<'a>, mut value: Printer<'a>) -> Printer<'a> {
    let mut name = vec![];
    Box::new(move |entry, out| {
        name.clear();
        key(entry, &mut name)?;
        match name.starts_with(b"\"") {
            true => out.extend_from_slice(&name),
            false => serde_json::to_writer(&mut *out, str::from_utf8(&name).ok()?).ok()?,
        }
        out.push(b':');
        value(entry, out)
    })
}
