//! Recognises a row that sums up the rows above it.
//!
//! Its label may be in any language, so the evidence is its arithmetic and its shape. A known word only tips the balance,
//! since a firm may be called Total, and 3 may follow 1 and 2 by chance.

use super::super::values::{Kind, Profile, Sum};

/// Words that label a total, in lower case.
const WORDS: &str = "total totals totale totales totali totaux totaal totalt totais all overall subtotal sum summe \
    summa suma soma somme somma gesamt gesamtsumme gesamtergebnis insgesamt ergebnis eindtotaal ialt yhteensä kokku \
    razem ogółem celkem spolu skupaj ukupno összesen toplam jumlah tổng σύνολο итого итог всего разом усього общо \
    укупно المجموع الإجمالي مجموع סה\"כ סה״כ कुल รวม 合计 总计 合計 總計 総計 합계 총계 kopā viso išviso \
    samtals gjithsej вкупно cəmi барлығы ընդամենը სულ جمع योग মোট kabuuan jumla";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    Values,
    /// It could be values or not, which only the user knows.
    Doubtful,
    Total,
}

/// In bytes, without any spaces around it.
const LONGEST_LABEL: usize = 1000;

/// How many of a label's words mean "total", and how many words it has. A long text is no label.
fn total_words(label: &str) -> (usize, usize) {
    if label.trim().len() > LONGEST_LABEL {
        return (0, 0);
    }
    let label = label.to_lowercase();
    let words =
        label.split([' ', ':', '：', '(', ')', '*', '.', '-', '=']).filter(|word| !["", "grand"].contains(word));
    let is_known = |word: &str| WORDS.split_whitespace().any(|known| known == word);
    // A word may be spaced out, as `合　計` and `T O T A L` are.
    if is_known(&label.split_whitespace().collect::<String>()) {
        return (1, 1);
    }
    words.fold((0, 0), |(known, all), word| (known + usize::from(is_known(word)), all + 1))
}

pub(super) fn is_total_label(cell: &str) -> bool {
    matches!(total_words(cell), (1.., ..=4))
}

impl Sum {
    fn is_matched(&self) -> bool {
        // The rows may have been rounded after they were added up.
        let unit = 0.1_f64.powi(self.scale as i32);
        let rounding = if self.scale >= 2 && self.sum.abs() > 1000.0 * unit { 1.5 * unit } else { 0.0 };
        self.addends > 0 && (self.cell - self.sum).abs() <= rounding + self.largest.max(self.sum.abs()) * 1e-12
    }

    /// Whether the cell is about the sum, or about half of it, as where subtotals are among the rows.
    fn is_near(&self) -> bool {
        let is_about = |times: f64| (self.cell * times - self.sum).abs() <= self.sum.abs() * 0.05;
        (self.addends >= 2 && is_about(1.0)) || (self.addends >= 4 && is_about(2.0))
    }

    /// Roughly how many decimal digits of luck a match by chance would take.
    fn improbability(&self) -> u64 {
        let is_progression = self.addends == 2 && (self.largest * 1.5 - self.sum.abs()).abs() <= self.largest * 1e-9;
        if self.addends < 2 || self.cell == 0.0 || is_progression {
            return 0;
        }
        let digits = format!("{:e}", self.cell).bytes().take_while(|&it| it != b'e').filter(u8::is_ascii_digit).count();
        digits as u64 + if self.addends == 2 { 0 } else { self.addends.min(4) }
    }
}

/// How a row compares with the rows above it.
#[derive(Default)]
struct Clues {
    /// How many cells equal their column's sum, and how many numbers do not.
    matches: usize,
    misses: usize,
    /// The sum of [`Sum::improbability`] over the matches.
    improbability: u64,
    /// Whether any cell is close to its column's sum.
    is_near: bool,
    /// How many cells are not numbers.
    labels: usize,
    has_total_word: bool,
    /// Whether a label has only words that mean "total".
    has_plain_total: bool,
    /// Whether there is text in a column of numbers or dates.
    has_misplaced_label: bool,
    /// How many cells are NULL in columns that had no NULL before.
    gaps: usize,
    has_amount: bool,
    has_sentence: bool,
}

/// Judges whether a row is the total of the `rows` above it. `cells` and `profiles` have one entry for each column.
pub(super) fn judge(cells: &[Option<&str>], profiles: &[Profile], rows: u64) -> Verdict {
    let mut clues = Clues::default();
    for (position, (cell, profile)) in cells.iter().zip(profiles).enumerate() {
        let Some((cell, kind)) = cell.and_then(|cell| Some((cell, Kind::of(cell)?))) else {
            clues.gaps += usize::from(profile.cells == rows && rows >= 2);
            continue;
        };
        // Rows are often numbered, and the third number is then the sum of the others.
        let sums = if position == 0 && rows == 2 && cell == "3" { vec![] } else { profile.sums_beside(cell) };
        match sums.iter().find(|sum| sum.is_matched()) {
            Some(sum) => {
                (clues.matches, clues.improbability) = (clues.matches + 1, clues.improbability + sum.improbability())
            }
            None if kind == Kind::Number => clues.misses += 1,
            None if kind == Kind::Amount => clues.has_amount = true,
            None => {
                clues.labels += 1;
                clues.has_total_word |= is_total_label(cell);
                clues.has_plain_total |= matches!(total_words(cell), (known @ 1.., all) if known == all);
                clues.has_misplaced_label |= kind == Kind::Word && profile.kind().is_some_and(Kind::is_typed);
                clues.has_sentence |= cell.trim().contains(' ');
            }
        }
        clues.is_near |= sums.iter().any(Sum::is_near);
    }
    clues.verdict(cells.len())
}

impl Clues {
    fn verdict(&self, width: usize) -> Verdict {
        let numbers = self.matches + self.misses + usize::from(self.has_amount);
        // A total has one label at most, where a row of values has something in each column of text.
        let is_bare = self.labels <= 1;
        let is_misshapen = self.has_misplaced_label || (self.gaps > 0 && is_bare);
        if self.has_total_word && numbers > 0 {
            // Beside numbers that are no sums, a small one may match by chance, and a name may be `All Bran`.
            let may_be_chance = self.misses > 0 && self.improbability < 5 && !is_misshapen;
            return match self.matches {
                0 if self.has_misplaced_label || (is_misshapen && self.has_plain_total) => Verdict::Doubtful,
                0 if is_bare && (self.is_near || self.has_amount) => Verdict::Doubtful,
                0 => Verdict::Values,
                _ if may_be_chance && !is_bare && !self.has_plain_total => Verdict::Values,
                _ if may_be_chance && !(is_bare && self.has_plain_total) => Verdict::Doubtful,
                _ if self.improbability > 0 || is_misshapen || (self.has_plain_total && self.misses == 0) => {
                    Verdict::Total
                }
                _ => Verdict::Doubtful,
            };
        }
        let is_all_sums = self.misses == 0 && is_bare && (self.labels == 1 || self.gaps > 0);
        let is_note = numbers == 0 && is_bare && width > 1 && self.has_misplaced_label && self.has_sentence;
        let several = u64::from(self.matches > 1 && self.improbability > 0);
        match self.improbability + several {
            1.. if self.has_misplaced_label && is_all_sums => Verdict::Total,
            5.. if is_misshapen && is_bare && (self.misses == 0 || self.has_misplaced_label) => Verdict::Total,
            10.. if is_all_sums => Verdict::Total,
            6.. => Verdict::Doubtful,
            5.. if is_misshapen || self.labels == 1 => Verdict::Doubtful,
            4.. if is_all_sums => Verdict::Doubtful,
            1.. if self.has_misplaced_label || (is_all_sums && self.gaps > 1) => Verdict::Doubtful,
            _ if is_note => Verdict::Doubtful,
            _ => Verdict::Values,
        }
    }
}
