//! What `analyze` measures, and the drawings of a plan.

use arrow::array::record_batch;

use super::*;

tests![analysis_counts_the_rows_of_each_pipeline, drawings_keep_the_users_text_as_text];

/// The cells of one column of the table of figures.
pub fn figures(text: &str, heading: &str) -> Vec<String> {
    let cells =
        |line: &str| line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).map(String::from).collect_vec();
    let mut rows =
        text.lines().skip_while(|line| !line.contains("device ms")).take_while(|line| !line.is_empty()).map(cells);
    let column = rows.next().and_then(|headings| headings.iter().position(|it| it == heading)).expect(heading);
    rows.map(|row| row[column].clone()).collect()
}

fn analysis_counts_the_rows_of_each_pipeline(context: &ExecutionContext) -> Outcome {
    let sql =
        "SELECT a.n % 7, count(*) FROM a JOIN b ON a.n = b.n WHERE b.n % 10 < $share GROUP BY 1 HAVING count(*) > 42";
    for mode in ["streamed", "large_scans", "chunks"].map(Mode::named).map(Mode::for_many_rows).map(Mode::compiled) {
        let session = mode.session();
        mode.register(&session, "a", numbers(0..20_000))?;
        mode.register(&session, "b", numbers(0..1000))?;
        let analyze = |sql: &str| session.sql(sql)?.bind("share", 3).analyze(context);
        let (first, second) = (analyze(sql)?, analyze(&sql.replace("42", "41"))?.to_string());
        let text = first.to_string();
        assert_eq!(figures(&text, "actual rows"), ["300", "300", "6"], "{text}");
        assert_eq!([figures(&text, "cache"), figures(&second, "cache")], [["miss"; 3], ["hit in memory"; 3]]);
        // The values of `a` take two bytes each.
        assert_eq!(figures(&text, "read MB")[1][..4], *"0.04");
        assert!(figures(&text, "device ms")[1].parse::<f64>()? > 0.0 && text.contains(": 6 rows in "), "{text}");
        let is_gpu = context.architecture().is_some();
        assert_eq!(
            ["registers", "of bandwidth"].map(|heading| figures(&text, heading)[1] != "-"),
            [is_gpu; 2],
            "{text}"
        );
        let bars = if mode.name == "chunks" { 7 } else { 3 };
        assert_eq!(first.to_html()?.matches("<span style=\"left").count(), bars);
    }
    Ok(())
}

fn drawings_keep_the_users_text_as_text(context: &ExecutionContext) -> Outcome {
    let session = session();
    session.register("<b>t", record_batch!(("</pre><script>\"", Utf8, ["x"]))?)?;
    let sql = "SELECT max(\"</pre><script>\"\"\") FROM \"<b>t\" WHERE \"</pre><script>\"\"\" <> '</svg><img src=x>&amp;\u{1}\\' -- <i>";
    let explanation = session.sql(sql)?.analyze(context)?;
    let [html, svg, dot] = [explanation.to_html()?, explanation.to_svg(), explanation.to_dot()];
    for drawing in [&html, &svg, &dot] {
        assert!(drawing.contains("&#60;script&#62;"), "{drawing}");
        assert!(
            ["<script", "<b>", "<i>", "<img", "&amp;", "\u{1}"].iter().all(|text| !drawing.contains(text)),
            "{drawing}"
        );
    }
    assert_eq!([&html, &svg].map(|drawing| drawing.matches("</svg>").count()), [1, 1]);
    assert!(dot.lines().filter(|line| line.contains("label")).all(|line| line.matches('"').count() == 4), "{dot}");
    Ok(())
}
