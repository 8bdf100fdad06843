//! Each run sees a table's files as they are when it starts.

use std::fs;

use arrow::array::record_batch;
use planfuse::PlanFile;
use planfuse::internals::remote::{Opened, Run};

use super::*;

tests![
    a_prepared_query_follows_its_files,
    unchanged_files_compile_nothing_again,
    a_rewrite_of_the_same_size_and_time_is_seen,
    columns_may_move_but_not_change_their_types,
    a_resident_table_is_a_snapshot,
    a_plan_file_follows_its_files,
    a_worker_notices_other_bytes_of_the_same_size,
    folders_of_table_formats_are_refused,
];

fn sessions() -> [Session; 3] {
    let cached = Session::builder().kernel_cache(None).build();
    [cached, Mode::named("streamed").session(), Mode::named("partitioned").session()]
}

/// In place, so that the inode stays too.
fn rewrite_unseen(path: &Path, rewrite: impl FnOnce() -> Outcome) -> Outcome {
    let before = path.metadata()?;
    rewrite()?;
    File::open(path)?.set_modified(before.modified()?)?;
    assert_eq!(path.metadata()?.len(), before.len());
    Ok(())
}

fn a_prepared_query_follows_its_files(context: &ExecutionContext) -> Outcome {
    for session in sessions() {
        let folder = tempdir()?;
        let put =
            |name: &str, values: &[i64]| write(&folder.path().join(name), &numbers(values.to_vec()), in_groups_of(2));
        put("k=1/a", &[1, 2, 3])?;
        session.register("t", folder.path())?;
        let count = session.sql("SELECT count(*) FROM t")?;
        let sum = session.sql("SELECT sum(n * k) FROM t WHERE n > $floor")?.bind("floor", 1);
        // The queries keep their table, whatever has its name by now.
        session.register("t", numbers([0]))?;
        let answers = || Ok::<_, Failed>([run(&count, context)?.0, run(&sum, context)?.0]);
        assert_eq!(answers()?, ["3", "5"]);
        put("k=2/b", &[1000])?;
        assert_eq!(answers()?, ["4", "2005"]);
        put("k=1/a", &[-7, 1 << 40])?;
        assert_eq!(answers()?, ["3", "1099511629776"]);
        fs::remove_dir_all(folder.path().join("k=1"))?;
        assert_eq!(answers()?, ["1", "2000"]);
        fs::remove_dir_all(folder.path().join("k=2"))?;
        assert!(run(&count, context).unwrap_err().to_string().contains("there are no files here"));
        put("k=3/c", &[5, 5])?;
        assert_eq!(answers()?, ["2", "30"]);
    }
    Ok(())
}

fn unchanged_files_compile_nothing_again(context: &ExecutionContext) -> Outcome {
    let (folder, [session, ..]) = (tempdir()?, sessions());
    write(&folder.path().join("a"), &numbers(0..9), in_groups_of(9))?;
    session.register("t", folder.path())?;
    let query = session.sql("SELECT sum(n) FROM t")?;
    write(&folder.path().join("b"), &numbers([64]), in_groups_of(9))?;
    assert_eq!(run(&query, context)?.0, "100");
    query.wait_for_kernels(context)?;
    let (before, held) = (format!("{:?}", session.cache_stats()), session.resident_bytes(context));
    assert_eq!(run(&query.clone(), context)?.0, "100");
    assert_eq!(format!("{:?}", session.cache_stats()), before);
    // A new query finds the columns that the old one has cached.
    assert_eq!(run(&session.sql("SELECT max(n) FROM t")?, context)?.0, "64");
    assert!(held > 0 && session.resident_bytes(context) == held);
    Ok(())
}

fn a_rewrite_of_the_same_size_and_time_is_seen(context: &ExecutionContext) -> Outcome {
    for (session, name) in sessions().iter().cartesian_product(["t.parquet", "t.csv"]) {
        let folder = tempdir()?;
        let path = folder.path().join(name);
        let put = |n: i64| match name {
            "t.csv" => Ok(fs::write(&path, format!("n\n{n}\n{}\n", n + 1))?),
            _ => write(&path, &numbers([n, n + 1]), in_groups_of(9)),
        };
        put(1)?;
        session.register("t", &path)?;
        let query = session.sql("SELECT sum(n) FROM t WHERE n > 1")?;
        assert_eq!(run(&query, context)?.0, "2");
        for n in 2..5 {
            rewrite_unseen(&path, || put(n))?;
            assert_eq!(run(&query, context)?.0, (2 * n + 1).to_string(), "{name}");
        }
    }
    Ok(())
}

fn columns_may_move_but_not_change_their_types(context: &ExecutionContext) -> Outcome {
    let (folder, [session, ..]) = (tempdir()?, sessions());
    let put = |batch| write(&folder.path().join("t"), &batch, in_groups_of(9));
    put(record_batch!(("a", Int64, [1]), ("b", Int64, [2]), ("c", Int64, [3]))?)?;
    session.register("t", folder.path())?;
    let query = session.sql("SELECT a, b FROM t")?;
    put(record_batch!(("c", Utf8, ["x"]), ("b", Int64, [20]), ("new", Int64, [0]), ("a", Int64, [10]))?)?;
    assert_eq!(run(&query, context)?.0, "10 20");
    for (batch, words) in [
        (record_batch!(("a", Int64, [1]))?, "column \"b\" is gone; prepare the query again"),
        (record_batch!(("a", Float64, [1.5]), ("b", Int64, [2]))?, "column \"a\" is now"),
    ] {
        put(batch)?;
        let error = run(&query, context).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    Ok(())
}

fn a_resident_table_is_a_snapshot(context: &ExecutionContext) -> Outcome {
    let (folder, [session, ..]) = (tempdir()?, sessions());
    let path = folder.path().join("t");
    write(&path, &record_batch!(("a", Int64, [1]), ("b", Int64, [2]))?, in_groups_of(9))?;
    Mode::named("resident").register(&session, "t", &path)?;
    let [loaded, unloaded] = ["a", "b"].map(|column| session.sql(&format!("SELECT {column} FROM t")).unwrap());
    assert_eq!(run(&loaded, context)?.0, "1");
    rewrite_unseen(&path, || write(&path, &record_batch!(("a", Int64, [3]), ("b", Int64, [4]))?, in_groups_of(9)))?;
    assert_eq!(run(&loaded, context)?.0, "1");
    assert!(run(&unloaded, context).unwrap_err().to_string().contains("the file changed"));
    assert_eq!(run(&session.sql("SELECT a, b FROM t")?, context)?.0, "3 4");
    Ok(())
}

fn a_plan_file_follows_its_files(context: &ExecutionContext) -> Outcome {
    let (folder, [session, ..]) = (tempdir()?, sessions());
    write(&folder.path().join("a"), &numbers([1, 2]), in_groups_of(9))?;
    session.register("t", folder.path())?;
    let plan: PlanFile = match session.sql("SELECT count(*), sum(n) FROM t")?.compile(&["sm_90"]) {
        Err(planfuse::Error::Unavailable(_)) => return Ok(()),
        compiled => compiled?,
    };
    let query = session.plan(&plan)?;
    assert_eq!(run(&query, context)?.0, "2 3");
    write(&folder.path().join("b"), &numbers([1 << 33]), in_groups_of(9))?;
    assert_eq!(run(&query, context)?.0, "3 8589934595");
    Ok(())
}

/// Both versions have the same footer.
fn a_worker_notices_other_bytes_of_the_same_size(_: &ExecutionContext) -> Outcome {
    let (folder, [client, worker, _]) = (tempdir()?, sessions());
    let path = folder.path().join("t");
    let put = |middle| write(&path, &numbers([1, middle, 9]), in_groups_of(9));
    put(4)?;
    client.register("t", &path)?;
    let query = client.sql("SELECT sum(n) FROM t")?;
    let sent = Run::new(&query)?.tables()?.remove(0).1;
    // A copy has other times than the client saw.
    put(4)?;
    Opened::new(&worker, &sent)?;
    rewrite_unseen(&path, || put(5))?;
    assert!(Opened::new(&worker, &sent).is_err_and(|error| error.to_string().contains("on a worker")));
    Opened::new(&worker, &Run::new(&query)?.tables()?[0].1)?;
    Ok(())
}

fn folders_of_table_formats_are_refused(context: &ExecutionContext) -> Outcome {
    for (format, signs) in [
        ("Delta Lake", &["_delta_log/00000000000000000000.json"][..]),
        ("Iceberg", &["metadata/v1.metadata.json", "metadata/snap-1.avro"]),
        ("Hudi", &[".hoodie/hoodie.properties"]),
        ("Paimon", &["snapshot/snapshot-1", "manifest/manifest-0"]),
    ] {
        let (folder, [session, ..]) = (tempdir()?, sessions());
        let (lake, root) = (folder.path().join("lake"), folder.path().join("lake/t"));
        write(&root.join("data/k=1/a.parquet"), &numbers([7]), in_groups_of(9))?;
        write(&lake.join("plain/a.parquet"), &numbers([7]), in_groups_of(9))?;
        for sign in signs.iter().map(|sign| root.join(sign)) {
            fs::create_dir_all(sign.parent().unwrap())?;
            fs::write(sign, "{}")?;
        }
        std::os::unix::fs::symlink(root.join("data"), folder.path().join("link"))?;
        let ask = |table: Table| {
            session.register("t", table).and_then(|()| Ok(run(&session.sql("SELECT n FROM t")?, context)?.0))
        };
        for inner in ["lake", "lake/t", "lake/t/data", "lake/t/data/k=1", "lake/*/**/*.parquet", "link"] {
            let error = ask(folder.path().join(inner).into()).unwrap_err().to_string();
            assert!(error.contains(format), "{inner}: {error}");
        }
        let ignoring = Table::from(root.join("data")).with_option("table-format", "ignore")?;
        for table in [ignoring, root.join("data/k=1/a.parquet").into(), lake.join("t/../plain").into()] {
            assert_eq!(ask(table)?, "7");
        }
    }
    Ok(())
}
