//! Queries that are very large, or whose text would break generated code if it got in.

use arrow::array::StringArray;
use planfuse::Stage;

use super::*;

tests![
    hostile_text_stays_text,
    a_table_has_a_thousand_columns,
    only_huge_kernels_spare_the_compiler,
    a_thousand_ors,
    ten_thousand_items_in_a_list,
];

fn hostile_text_stays_text(context: &ExecutionContext) -> Outcome {
    const PAYLOAD: &str = "#error escaped";
    let escapes =
        ["\n", "\r", "*/ ", "\"; ", "\u{2028}", "\\\n", "??/\n", "\0\n"].map(|it| format!("x{it}{PAYLOAD}\\"));
    let reserved = ["threadIdx", "int", "row", "halt", "u32", "__syncthreads", "😀", "1"];
    for text in escapes.iter().map(String::as_str).chain(reserved) {
        let (session, name) = (session(), format!("\"{}\"", text.replace('"', "\"\"")));
        session
            .register(text, RecordBatch::try_from_iter([(text, Arc::new(StringArray::from(vec![text, "y"])) as _)])?)?;
        let query =
            session.sql(&format!("SELECT {name} || '{text}' AS {name} FROM {name} WHERE {name} IN ('{text}', 'z')"))?;
        assert_eq!(query.schema().field(0).name(), text);
        assert_eq!(answer(&query, context)?, text.repeat(2));
        let cuda = query.explain(Stage::Cuda)?;
        assert!(!cuda.contains(['\r', '\0', '\u{2028}']), "{cuda}");
        for line in cuda.lines().filter(|line| line.contains(PAYLOAD)) {
            assert!(line.trim_start().starts_with("//") && !line.ends_with('\\'), "{line}");
        }
    }
    Ok(())
}

fn a_table_has_a_thousand_columns(context: &ExecutionContext) -> Outcome {
    let column = |at: i64| {
        let values = Int64Array::from(vec![Some(at), (at % 20 == 0).then_some(0), Some(-at)]);
        (format!("c{at}"), Arc::new(values) as ArrayRef)
    };
    let (session, table) = (session(), RecordBatch::try_from_iter((0..1100).map(column))?);
    session.register("t", table.clone())?;
    assert_eq!(ask(&session, "SELECT c999 + c1 FROM t", context)?, "1000; NULL; -1000");
    assert_eq!(session.sql("SELECT * FROM t")?.collect(context)?[0].columns(), table.columns());
    session.register("t", RecordBatch::try_from_iter((0..7000).map(column))?)?;
    assert!(matches!(assert_fails(ask(&session, "SELECT * FROM t", context), "too many columns"), Error::Limit(_)));
    Ok(())
}

fn only_huge_kernels_spare_the_compiler(context: &ExecutionContext) -> Outcome {
    let session = session();
    session.register("t", numbers([7]))?;
    let items = |count, item: fn(i64) -> String| format!("SELECT {} FROM t", (0..count).map(item).join(", "));
    let cast = |at| format!("CAST(CAST(n + {at} AS DOUBLE) / 2 AS TEXT)");
    let (few, many) = (session.sql(&items(2, cast))?, session.sql(&items(40, cast))?);
    for hint in ["fn_print", "__noinline__", "#pragma unroll 1"] {
        assert!(many.explain(Stage::Cuda)?.contains(hint));
        assert_eq!(few.explain(Stage::Cuda)?.contains(hint), hint == "fn_print");
    }
    assert_eq!(answer(&many, context)?, (7..47).map(|n| f64::from(n) / 2.0).join(" "));
    let wide = session.sql(&items(600, |at| format!("n + {at}")))?;
    assert!(!wide.explain(Stage::Cuda)?.contains("__restrict__") && few.explain(Stage::Cuda)?.contains("__restrict__"));
    Ok(())
}

fn a_thousand_ors(context: &ExecutionContext) -> Outcome {
    let session = session();
    session.register("t", numbers(0..5000))?;
    let equalities = (0..1000).map(|at| format!("n = {}", at * 3)).join(" OR ");
    let ranges = (0..1000).map(|at| format!("n BETWEEN {} AND {}", at * 4, at * 4 + 1)).join(" OR ");
    assert_eq!(ask(&session, &format!("SELECT count(*), max(n) FROM t WHERE {equalities}"), context)?, "1000 2997");
    assert_eq!(ask(&session, &format!("SELECT count(*), max(n) FROM t WHERE {ranges}"), context)?, "2000 3997");
    Ok(())
}

fn ten_thousand_items_in_a_list(context: &ExecutionContext) -> Outcome {
    let (session, texts) = (session(), StringArray::from_iter_values((0..500).map(|n| format!("item {n}"))));
    session.register(
        "t",
        RecordBatch::try_from_iter([("n", numbers(0..500).column(0).clone()), ("s", Arc::new(texts))])?,
    )?;
    let items = || (-5000..5000).rev().map(|at| at * 7);
    let lists = [("n", items().join(", ")), ("s", items().map(|n| format!("'item {n}'")).join(", "))];
    for (column, list) in lists {
        assert_eq!(
            ask(&session, &format!("SELECT count(*), max(n) FROM t WHERE {column} IN ({list})"), context)?,
            "72 497"
        );
    }
    Ok(())
}
