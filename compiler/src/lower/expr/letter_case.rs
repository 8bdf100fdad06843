//! Upper and lower case. Past ASCII a character is looked up in a sorted table, and its length in bytes may change.

use std::sync::LazyLock;

use super::strings::{character_len, position};
use crate::eval::with_case;
use crate::kernel::{Build, Expr, Prim, Ty};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Val, View};
use crate::node::NodeId;

/// No later character has another case.
const LAST_CASED: char = '\u{1ffff}';

/// A character's bytes as a number, the first lowest.
fn packed(character: char) -> u32 {
    let mut bytes = [0; 4];
    character.encode_utf8(&mut bytes);
    u32::from_le_bytes(bytes)
}

/// For lower case and then for upper: pairs of a packed character and what it becomes, in the order of the first.
static TABLES: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
    [false, true].map(|upper| {
        let changes = ('\u{80}'..=LAST_CASED).map(|character| [character, with_case(character, upper)].map(packed));
        let mut changes: Vec<_> = changes.filter(|[from, to]| from != to).collect();
        changes.sort_unstable();
        changes.into_iter().flatten().flat_map(u32::to_le_bytes).collect()
    })
});

impl Lowerer<'_> {
    pub fn change_case(&mut self, node: NodeId, upper: bool) -> Val {
        let ((text, valid), pairs) = (self.string(self.known.dag[node].children[0]), &TABLES[usize::from(upper)]);
        let table = self.constant_bytes("cases", pairs).reinterpret(Ty::Ptr(Prim::U32));
        let (table, count) = (self.bind("cases", table), pairs.len() as u32 / 8);
        let total = self.variable("new_len", Expr::zero(Prim::U64));
        let each = |k: &mut Self, visit: &dyn Fn(&mut Self, Expr, Expr)| {
            k.for_each_character(&text, |k, character| {
                let changed = changed(k, &character, &table, count, upper);
                let len = k.bind("changed_len", character_len(&(&changed & 0xFF)));
                visit(k, changed, len);
            });
        };
        each(self, &|k, _, len| k.set(&total, total.get() + len.to(Prim::U64)));
        self.build_checked(node, &total, valid, |k, to| {
            let written = k.variable("written", position(0));
            each(k, &|k, changed, len| {
                k.stride("at", position(0), &len, 1, |k, at| {
                    k.store(to, written.get() + &at, (&changed >> (&at * 8)).to(Prim::U8))
                });
                k.set(&written, written.get() + len);
            });
        })
    }

    /// Each comes [`packed`].
    fn for_each_character(&mut self, text: &View, visit: impl FnOnce(&mut Self, Expr)) {
        let at = self.variable("next", position(0));
        self.in_slices(&text.len, |k, _, end| {
            k.repeat(|k| {
                k.leave_if(at.at_least(end));
                let word = k.bind("word", text.bytes.word_at(&at).to(Prim::U32));
                let len = k.bind("character_len", character_len(&(&word & 0xFF)));
                let character = k.bind("character", word & (position(u32::MAX) >> (position(32) - &len * 8)));
                visit(k, character);
                k.set(&at, at.get() + len);
            })
        });
    }
}

fn changed(k: &mut Lowerer, character: &Expr, table: &Expr, count: u32, upper: bool) -> Expr {
    let (name, first) = if upper { ("to_upper", b'a') } else { ("to_lower", b'A') };
    k.call(name, [("character", character), ("table", table)], |k, [character, table]| {
        let is_letter = (&character - i128::from(first)).below(26);
        k.return_if(character.below(0x80), is_letter.select(&(&character ^ 0x20), &character));
        let found = k.variable("found", position(0));
        k.stride("step", position(0), i128::from(count.ilog2() + 1), 1, |k, step| {
            let tried =
                k.bind("tried", (found.get() + (position(1 << count.ilog2()) >> step)).lesser(i128::from(count - 1)));
            k.when(table.at(&tried * 2).at_most(&character), |k| k.set(&found, tried));
        });
        table.at(found.get() * 2).equals(&character).select(&table.at(found.get() * 2 + 1), &character)
    })
}
