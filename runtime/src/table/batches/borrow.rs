//! Lets two tables in memory that have arrays in common share those columns on a device.

use arrow::array::{Array, ArrayRef, AsArray};
use itertools::Itertools;

use super::Batches;
use crate::table::{Input, Residence};

impl Batches {
    /// Whether a column lies in the same memory as one of other batches does. Dictionaries need only be equal.
    fn shares(&self, field: usize, other: &Self, other_field: usize) -> bool {
        let is_same = |(a, b): (ArrayRef, ArrayRef)| match a.as_any_dictionary_opt().zip(b.as_any_dictionary_opt()) {
            Some((a, b)) => a.keys().to_data().ptr_eq(&b.keys().to_data()) && a.values() == b.values(),
            None => a.to_data().ptr_eq(&b.to_data()),
        };
        self.schema.field(field).data_type() == other.schema.field(other_field).data_type()
            && self.batches.len() == other.batches.len()
            && self.arrays(field).into_iter().zip(other.arrays(other_field)).all(is_same)
    }
}

impl Input {
    /// Takes from the column cache those columns of another table in memory that are the very arrays of this one. The
    /// caller knows that nothing has written to them meanwhile.
    pub fn borrow_cached_columns(&self, other: &Self) {
        let Some((own, others)) = self.table.source.batches().zip(other.table.source.batches()) else { return };
        let [to, from] = [self, other].map(|input| input.table.with_residence(Residence::Cached));
        for (&field, &other_field) in self.positions.values().cartesian_product(other.positions.values()) {
            if !to.has_facts(field) && from.has_facts(other_field) && own.shares(field, others, other_field) {
                to.borrow_column(field, &from, other_field);
            }
        }
    }
}
