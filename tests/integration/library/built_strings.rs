//! The strings that a row builds take memory only while the row is handled.

use super::*;

tests![
    strings_of_rows_and_pairs_are_freed,
    stored_strings_outlive_their_rows,
    long_parts_are_found_at_every_slice,
    a_wide_row_fits_a_small_limit
];

fn strings_of_rows_and_pairs_are_freed(context: &ExecutionContext) -> Outcome {
    for mode in streamed_and_resident() {
        let session = mode.session();
        mode.register(&session, "many", numbers(0..20_000))?;
        mode.register(&session, "few", numbers(0..150))?;
        // Each builds over 4 MB in all.
        for (sql, expected) in [
            ("SELECT count(*) FROM many WHERE upper(repeat('ab', 60) || n) LIKE '%B777%'", "11"),
            ("SELECT count(*) FROM few a JOIN few b ON repeat('x', 200) || a.n LIKE '%x' || b.n", "150"),
            ("SELECT sum(length(repeat('x', 200) || a.n || b.n)) FROM few a, few b", "4602000"),
            ("SELECT count(DISTINCT repeat('x', 200) || n % 7) FROM many", "7"),
        ] {
            assert_eq!(within(2 << 20, &session, sql, context)?, expected, "{sql}");
        }
    }
    Ok(())
}

/// A GPU reserves the stack of one thread for all that it could run, and that counts against the limit.
fn a_wide_row_fits_a_small_limit(context: &ExecutionContext) -> Outcome {
    let session = session();
    session.register("t", numbers([1000, 2000]))?;
    let items = (0..100).map(|step| format!("(n + {step})::TEXT")).join(", ");
    let expected = [1000, 2000].map(|n| (n..n + 100).join(" ")).join("; ");
    assert_eq!(within(16 << 20, &session, &format!("SELECT {items} FROM t"), context)?, expected);
    assert_fails(ask(&session, &format!("SELECT {items}, 1 / (n - 2000) FROM t"), context), "division by zero");
    Ok(())
}

/// The lengths rise, so a thread's buffer is replaced while the string of the outer row is still in use.
fn stored_strings_outlive_their_rows(context: &ExecutionContext) -> Outcome {
    let session = session();
    session.register("t", numbers(0..40))?;
    let sql = "SELECT outer_text || repeat('-', b.n * 300) || outer_text AS whole \
        FROM (SELECT n, 'row ' || n AS outer_text FROM t) a JOIN t b ON a.n % 2 = b.n % 2 ORDER BY a.n, b.n";
    let pairs = (0..40).cartesian_product(0..40).filter(|(a, b)| a % 2 == b % 2);
    let expected = pairs.map(|(a, b)| format!("row {a}{}row {a}", "-".repeat(b * 300))).join("; ");
    assert!(ask(&session, sql, context)? == expected, "the strings differ");
    Ok(())
}

/// Long strings are searched in slices, and a match may lie across the end of one.
fn long_parts_are_found_at_every_slice(context: &ExecutionContext) -> Outcome {
    let (session, starts) = (session(), [0, 7, 8, 9, 65_534, 65_535, 65_536, 65_537]);
    session.register("t", numbers(starts))?;
    for len in [2, 64, 65] {
        let part = "é".to_owned() + &"b".repeat(len - 2);
        let sql = format!(
            "SELECT strpos(s, '{part}'), s LIKE '%{part}%', length(split_part(s, '{part}', 1)), length(upper(s)), \
             s ~ 'é.*z$', substr(s, n + 1, 1), substr(reverse(replace(s, '{part}', '!')), 2, 1) \
             FROM (SELECT n, repeat('a', n) || '{part}z' AS s FROM t) ORDER BY n"
        );
        let row = |start: &i64| format!("{} true {start} {} true é !", start + 1, start + len as i64);
        assert_eq!(ask(&session, &sql, context)?, starts.iter().map(row).join("; "));
    }
    Ok(())
}
