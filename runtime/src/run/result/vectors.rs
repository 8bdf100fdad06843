//! Turns a result's lists of so many numbers into a matrix on its device, which is how Arrow and DLPack hold them.

use arrow::datatypes::DataType;
use arrow::util::bit_util::get_bit;
use planfuse_compiler::node::nested::layout::WORD;
use planfuse_compiler::node::{Nested, Type};
use planfuse_compiler::program::VIEW_BUFFER_BYTES;

use crate::Result;
use crate::device::{Interrupt, Loaded, Memory, Queue, Region, read_words, zeros};

const VIEW_BYTES: usize = 16;
const INLINE_BYTES: usize = 12;
const ROWS_PER_BLOCK: u64 = 64;

/// The bytes of a row of the matrix, if a column of this type can be one.
pub(super) fn matrix_row_bytes(ty: Type) -> Option<usize> {
    let &Nested::Array(item, count @ 1..) = ty.nested()? else { return None };
    let item = Some(item.to_arrow()).filter(|it: &DataType| it.is_integer() || it.is_floating())?;
    Some(count as usize * item.primitive_width()?)
}

/// A column of lists as the kernels left it.
pub(super) struct Vectors {
    pub views: u64,
    /// The address of a bitmap, unless no row is NULL.
    pub validity: Option<u64>,
    pub rows: usize,
    pub text: Region,
    pub row_bytes: usize,
}

impl Vectors {
    /// The row of a NULL has zeros. `None` if an item is NULL. Without a kernel, the host does the work.
    pub fn to_matrix(&self, kernel: Option<&Loaded>, queue: &dyn Queue) -> Result<Option<Box<dyn Memory>>> {
        let (rows, bytes) = (self.rows as u64, self.row_bytes as u64);
        let matrix = zeros((rows * bytes).max(1), queue)?;
        let has_null_items = match kernel {
            _ if rows == 0 => false,
            Some(kernel) => {
                let (flag, validity, text) = (zeros(8, queue)?, self.validity.unwrap_or(0), self.text.address);
                let words =
                    [self.views, validity, rows, text, VIEW_BUFFER_BYTES, bytes, matrix.address(), flag.address()];
                queue.launch(kernel, rows.div_ceil(ROWS_PER_BLOCK), &words, &Interrupt::NEVER)?;
                read_words(flag.address(), 1, queue)? != [0]
            }
            None => self.items(queue)?.map(|items| queue.upload(matrix.address(), &items)).transpose()?.is_none(),
        };
        Ok((!has_null_items).then_some(matrix))
    }

    /// What `unpack_vectors.cu` writes.
    fn items(&self, queue: &dyn Queue) -> Result<Option<Vec<u8>>> {
        let fetch = |address: u64, bytes: usize| match bytes {
            0 => Ok(Default::default()),
            _ => queue.download(&[Region { address, bytes }], &Interrupt::NEVER).map(|mut all| all.remove(0)),
        };
        let (views, text) = (fetch(self.views, VIEW_BYTES * self.rows)?, fetch(self.text.address, self.text.bytes)?);
        let validity = self.validity.map(|address| fetch(address, self.rows.div_ceil(8))).transpose()?;
        let mut items = vec![0; self.rows * self.row_bytes];
        let rows = views.as_chunks::<VIEW_BYTES>().0.iter().zip(items.chunks_exact_mut(self.row_bytes));
        for (row, (view, to)) in rows.enumerate() {
            if validity.as_ref().is_some_and(|bits| !get_bit(bits, row)) {
                continue;
            }
            let [len, _, buffer, offset] =
                [0, 32, 64, 96].map(|bit| (u128::from_le_bytes(*view) >> bit) as u32 as usize);
            if len != WORD + self.row_bytes {
                return Ok(None);
            }
            let list =
                if len <= INLINE_BYTES { &view[4..] } else { &text[buffer * VIEW_BUFFER_BYTES as usize + offset..] };
            to.copy_from_slice(&list[WORD..len]);
        }
        Ok(Some(items))
    }
}
