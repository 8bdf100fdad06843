//! Splitting, trimming and rebuilding text.

use super::search::NOT_FOUND;
use super::strings::{begins_character, character_len, position};
use crate::kernel::{Build, Expr, Prim};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Data, Val, View};
use crate::node::NodeId;
use crate::program::FailureKind;

impl Lowerer<'_> {
    /// Gives `visit` the start and the length of each part between separators, and whether it is the last.
    fn for_each_part(&mut self, text: &View, separator: &View, visit: impl FnOnce(&mut Self, Expr, Expr, Expr)) {
        let from = self.variable("from", position(0));
        self.repeat(|k| {
            let start = k.bind("start", from.get());
            let after = k.skip_past(&text.bytes, &start, &text.len, separator);
            let (is_last, cancelled) = (k.bind("is_last", after.equals(NOT_FOUND)), k.is_cancelled());
            k.leave_if(cancelled);
            let len = k.bind("part_len", is_last.select(&text.len, &after - &separator.len) - &start);
            visit(k, start, len, is_last.clone());
            k.leave_if(is_last);
            k.set(&from, after);
        });
    }

    fn count_parts(&mut self, text: &View, separator: &View) -> Expr {
        let parts = self.variable("parts", Expr::zero(Prim::I64));
        self.for_each_part(text, separator, |k, _, _, _| k.set(&parts, parts.get() + 1));
        self.bind("all_parts", parts.get())
    }

    pub fn position(&mut self, text: NodeId, part: NodeId) -> Val {
        let ((text, text_valid), (part, part_valid)) = (self.string(text), self.string(part));
        let after = self.skip_past(&text.bytes, &position(0), &text.len, &part);
        let is_found = self.bind("is_found", after.not_equals(NOT_FOUND));
        let start = self.bind("start", is_found.select(&(after - &part.len), 0));
        let before = self.count_characters(&text.bytes, &start);
        Val::number(before + (is_found | part.len.equals(0)).to(Prim::U32), text_valid & part_valid)
    }

    pub fn trim(&mut self, text: NodeId, set: NodeId, at_start: bool, at_end: bool) -> Val {
        let ((text, text_valid), (set, set_valid)) = (self.string(text), self.string(set));
        let (start, end) = (self.variable("kept_start", position(0)), self.variable("kept_end", text.len.clone()));
        // Leaves the loop unless the character at this byte is to go, and gives its length.
        let drop_or_leave = |k: &mut Self, at: &Expr| {
            let len = k.bind("character_len", character_len(&text.bytes.at(at)));
            let character = View { bytes: text.bytes.offset(at), len: len.clone(), ..text.clone() };
            let after = k.skip_past(&set.bytes, &position(0), &set.len, &character);
            k.leave_if(after.equals(NOT_FOUND));
            len
        };
        if at_start {
            self.repeat(|k| {
                k.leave_if(start.at_least(&end));
                let len = drop_or_leave(k, &start);
                k.set(&start, start.get() + len);
            });
        }
        if at_end {
            let at = self.variable("last", end.get());
            self.repeat(|k| {
                k.leave_if(at.at_most(&start));
                k.set(&at, at.get() - 1);
                k.when(begins_character(&text.bytes.at(&at)), |k| {
                    drop_or_leave(k, &at);
                    k.set(&end, &at);
                });
            });
        }
        let kept = View { bytes: text.bytes.offset(&start), len: end.get() - &start, ..text };
        Val { data: Data::View(kept), valid: text_valid & set_valid }
    }

    pub fn split_part(&mut self, node: NodeId) -> Val {
        let children = &self.known.dag[node].children;
        let ((text, text_valid), (separator, separator_valid)) = (self.string(children[0]), self.string(children[1]));
        let (number, number_valid) = self.bounded(children[2]);
        let valid = self.bind("all_valid", text_valid & separator_valid & number_valid);
        if number.range.contains(0) {
            self.fail_if(&valid & number.value.equals(0), FailureKind::PartZero, node);
        }
        let left = self.variable("parts_left", number.value.to(Prim::I64));
        if number.range.min < 0 {
            self.when(left.below(0), |k| {
                let parts = k.count_parts(&text, &separator);
                k.set(&left, (left.get() + parts + 1).greater(0));
            });
        }
        let (start, len) = (self.variable("chosen_start", position(0)), self.variable("chosen_len", position(0)));
        self.for_each_part(&text, &separator, |k, part_start, part_len, _| {
            k.when(left.equals(1), |k| {
                k.set(&start, part_start);
                k.set(&len, part_len);
            });
            k.leave_if(left.at_most(1));
            k.set(&left, left.get() - 1);
        });
        Val { data: Data::View(View { bytes: text.bytes.offset(&start), len: len.get(), ..text }), valid }
    }

    pub fn replace(&mut self, node: NodeId) -> Val {
        let children = &self.known.dag[node].children;
        let [(text, a), (old, b), (new, c)] = [0, 1, 2].map(|at| self.string(children[at]));
        let (valid, replaced) = (self.bind("all_valid", a & b & c), self.count_parts(&text, &old) - 1);
        let [whole, old_len, new_len] = [&text, &old, &new].map(|view| view.len.to(Prim::I64));
        let len = self.bind("new_len", (whole + replaced * (new_len - old_len)).to(Prim::U64));
        self.build_checked(node, &len, valid, |k, to| {
            let written = k.variable("written", position(0));
            k.for_each_part(&text, &old, |k, start, len, is_last| {
                k.copy_bytes(&to.offset(&written), &text.bytes.offset(start), &len);
                k.when(!is_last, |k| k.copy_bytes(&to.offset(written.get() + &len), &new.bytes, &new.len));
                k.set(&written, written.get() + len + &new.len);
            });
        })
    }

    pub fn repeat_text(&mut self, node: NodeId) -> Val {
        let children = &self.known.dag[node].children;
        let ((text, text_valid), (times, times_valid)) = (self.string(children[0]), self.bounded(children[1]));
        // A failed row's count may lie far past its range, and a call for more room outranks the failure.
        let most = self.number("most_times", Prim::I64, times.range.max.clamp(0, i128::from(u32::MAX)));
        let times = times.value.to(Prim::I64).greater(0).lesser(most).to(Prim::U64);
        let (len, valid) =
            (self.bind("new_len", times * text.len.to(Prim::U64)), self.bind("all_valid", text_valid & times_valid));
        self.build_checked(node, &len, valid, |k, to| {
            k.for_each_byte(&len.to(Prim::U32), |k, at| k.store(to, &at, text.bytes.at(&at % &text.len)));
        })
    }

    pub fn reverse(&mut self, text: NodeId) -> Val {
        let (text, valid) = self.string(text);
        let reversed = self.build_string(&text.len, |k, to| {
            k.for_each_byte(&text.len, |k, start| {
                let first = k.bind("first", text.bytes.at(&start));
                k.when(begins_character(&first), |k| {
                    let len = k.bind("character_len", character_len(&first).lesser(&text.len - &start));
                    let place = k.bind("place", &text.len - &start - &len);
                    k.stride("byte", position(0), len, 1, |k, byte| {
                        k.store(to, &place + &byte, text.bytes.at(&start + &byte));
                    });
                });
            });
        });
        Val { data: Data::View(reversed), valid }
    }
}
