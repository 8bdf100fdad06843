//! A fault at each step of a query. Each gives the whole answer or its own error, leaks nothing, and spoils nothing.

pub mod queue;

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use libtest_mimic::{Failed, Trial};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use planfuse::internals::{Stress, with_stress};
use planfuse::{CancellationToken, Error, ExecutionContext, Query, Session};
use planfuse_tests::{TestDevice, render_batches};

use self::queue::{Call, Faulty};
use crate::kernels::tests;

type Outcome = Result<(), Failed>;

tests![
    one_allocation_fails,
    memory_runs_out_for_good,
    the_driver_fails,
    the_query_is_cancelled,
    the_file_vanishes,
    the_file_is_written_to,
    a_row_fails_the_query,
    many_queries_hold_no_more_memory_than_one,
    sixteen_threads_share_a_session,
];

pub fn trials(devices: &[TestDevice]) -> Vec<Trial> {
    let own = |device: &TestDevice| {
        TESTS.iter().map(|(name, test)| device.trial(&format!("faults::{name}"), *test)).collect::<Vec<_>>()
    };
    devices.iter().flat_map(own).collect()
}

const ROWS: i64 = 60;
/// A join, groups, built strings and a sort.
const SQL: &str = "SELECT a.s || '!', sum(60 / (b.n - $bad)) FROM t a JOIN t b ON a.n = b.n / 20 GROUP BY 1 ORDER BY 1";
const ANSWER: [[&str; 2]; 3] = [["text 0!", "211"], ["text 1!", "30"], ["text 2!", "20"]];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Streamed,
    Cached,
    Resident,
}

/// Words of one length give files of one size.
fn write_table(path: &Path, word: &str) {
    let numbers = Arc::new(Int64Array::from_iter_values(0..ROWS)) as ArrayRef;
    let texts = Arc::new(StringArray::from_iter_values((0..ROWS).map(|n| format!("{word} {n}"))));
    let batch = RecordBatch::try_from_iter([("n", numbers), ("s", texts)]).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(30)).build();
    let mut writer = ArrowWriter::try_new(File::create(path).unwrap(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).and_then(|()| writer.close()).unwrap();
}

fn session(place: Place) -> Session {
    let stress = Stress { scan_bytes: Some(1), separate_allocations: true, ..Stress::default() };
    with_stress(Session::builder().kernel_cache(None).column_cache(place == Place::Cached), stress).build()
}

fn prepare(session: &Session, place: Place, path: &Path) -> planfuse::Result<Query> {
    write_table(path, "text");
    // So that a later write shows, however coarse the clock.
    File::open(path).and_then(|file| file.set_modified(std::time::UNIX_EPOCH)).unwrap();
    session.register("t", path)?;
    if place == Place::Resident {
        session.keep_resident("t")?;
    }
    Ok(session.sql(SQL)?.bind("bad", -1))
}

fn check(query: &Query, context: &ExecutionContext) -> planfuse::Result<()> {
    query.collect(context).map(|batches| assert_eq!(render_batches(&batches), ANSWER))
}

/// What strikes a query.
#[derive(Clone, Copy)]
struct Blow {
    /// It is called in place of a call on the device.
    strike: fn(&Path, &CancellationToken) -> planfuse::Result<()>,
    only_allocations: bool,
    /// At each later call too.
    lasts: bool,
    /// What the error must say. Without any, the query must get over it.
    words: &'static [&'static str],
}

/// Strikes at the first call of a query's first run, then at the second, and so on until a run makes no more.
fn at_each_call(context: &ExecutionContext, blow: Blow) -> Outcome {
    let ((queue, context), folder) = (Faulty::over(context), tempfile::tempdir()?);
    let path = folder.path().join("t.parquet");
    for place in [Place::Streamed, Place::Cached, Place::Resident] {
        let (session, mut errors) = (session(place), 0);
        for step in 0.. {
            let (query, token) = (prepare(&session, place, &path)?, CancellationToken::new());
            let (struck, mut calls) = (Arc::new(AtomicBool::new(false)), 0);
            let (seen, target, stop) = (struck.clone(), path.clone(), token.clone());
            queue.inject(move |call| {
                if blow.only_allocations && call != Call::Allocate {
                    return Ok(());
                }
                calls += 1;
                let is_now = calls == step + 1 || blow.lasts && calls > step;
                seen.fetch_or(is_now, SeqCst);
                if is_now { (blow.strike)(&target, &stop) } else { Ok(()) }
            });
            let outcome = check(&query, &context.clone().with_cancellation(token));
            queue.heal();
            let again = match &outcome {
                Err(Error::File { .. }) => prepare(&session, place, &path)?,
                _ if fs::metadata(&path).and_then(|it| it.modified()).ok() != Some(std::time::UNIX_EPOCH) => {
                    prepare(&session, place, &path)?
                }
                _ => query.clone(),
            };
            if let Err(error) = outcome {
                let is_its_own = !matches!(error, Error::Internal(_))
                    && blow.words.iter().any(|words| error.to_string().contains(words));
                assert!(is_its_own, "{place:?}, step {step}: {error:?}");
                errors += 1;
            }
            check(&again, &context).map_err(|error| format!("{place:?}, after step {step}: {error}"))?;
            drop((query, again));
            session.deregister("t")?;
            assert_eq!(queue.held(), 0, "{place:?}, step {step}");
            if !struck.load(SeqCst) {
                assert!(
                    step > 3 && (errors > 0 || blow.words.is_empty()),
                    "{place:?}: {errors} errors in {step} steps"
                );
                break;
            }
        }
    }
    Ok(())
}

const NO_ROOM: Blow =
    Blow { strike: |_, _| Err(Error::OutOfMemory("no room".into())), only_allocations: true, lasts: false, words: &[] };
const ANYWHERE: Blow = Blow { only_allocations: false, ..NO_ROOM };

fn one_allocation_fails(context: &ExecutionContext) -> Outcome {
    at_each_call(context, NO_ROOM)
}

fn memory_runs_out_for_good(context: &ExecutionContext) -> Outcome {
    at_each_call(context, Blow { lasts: true, words: &["no room"], ..NO_ROOM })
}

fn the_driver_fails(context: &ExecutionContext) -> Outcome {
    at_each_call(context, Blow { strike: |_, _| Err(Error::Device("a fault".into())), words: &["a fault"], ..ANYWHERE })
}

fn the_query_is_cancelled(context: &ExecutionContext) -> Outcome {
    let strike = |_: &Path, token: &CancellationToken| {
        token.cancel();
        Ok(())
    };
    at_each_call(context, Blow { strike, words: &["cancelled"], ..ANYWHERE })
}

fn the_file_vanishes(context: &ExecutionContext) -> Outcome {
    let strike = |path: &Path, _: &CancellationToken| {
        fs::remove_file(path).unwrap();
        Ok(())
    };
    // A reader that has the file open already sees it as a change.
    at_each_call(context, Blow { strike, words: &["t.parquet: No such file", "the file changed"], ..ANYWHERE })
}

fn the_file_is_written_to(context: &ExecutionContext) -> Outcome {
    let strike = |path: &Path, _: &CancellationToken| {
        write_table(path, "else");
        Ok(())
    };
    at_each_call(context, Blow { strike, words: &["the file changed"], ..ANYWHERE })
}

/// Calls `work` with a query that has run once in each place, and checks that it leaves no more memory held.
fn without_growth(
    context: &ExecutionContext,
    work: impl Fn(&Session, &Query, &ExecutionContext) -> Outcome,
) -> Outcome {
    let ((queue, context), folder) = (Faulty::over(context), tempfile::tempdir()?);
    for place in [Place::Streamed, Place::Cached, Place::Resident] {
        let session = session(place);
        let query = prepare(&session, place, &folder.path().join("t.parquet"))?;
        check(&query, &context)?;
        let before = queue.held();
        work(&session, &query, &context)?;
        assert_eq!(queue.held(), before, "{place:?}");
    }
    Ok(())
}

fn a_row_fails_the_query(context: &ExecutionContext) -> Outcome {
    without_growth(context, |_, query, context| {
        for bad in [0, 29, 59] {
            assert!(matches!(query.bind("bad", bad).collect(context), Err(Error::Failed(_))));
            check(query, context)?;
        }
        Ok(())
    })
}

fn many_queries_hold_no_more_memory_than_one(context: &ExecutionContext) -> Outcome {
    without_growth(context, |session, _, context| {
        Ok((0..20).try_for_each(|_| check(&session.sql(SQL)?.bind("bad", -1), context))?)
    })
}

/// On a GPU each has a stream of its own. Meanwhile the cache is emptied under them.
fn sixteen_threads_share_a_session(context: &ExecutionContext) -> Outcome {
    let folder = tempfile::tempdir()?;
    for place in [Place::Streamed, Place::Cached, Place::Resident] {
        let session = session(place);
        let shared = prepare(&session, place, &folder.path().join("t.parquet"))?;
        let work = |thread: usize| {
            let context = if context.raw_stream().is_some() { ExecutionContext::cuda(0)? } else { context.clone() };
            for round in 0..4 {
                let query = if thread.is_multiple_of(2) { shared.clone() } else { session.sql(SQL)?.bind("bad", -1) };
                match (thread + round) % 8 {
                    0 => session.release_memory()?,
                    1 => assert!(matches!(query.bind("bad", 7).collect(&context), Err(Error::Failed(_)))),
                    _ => {}
                }
                check(&query, &context)?;
            }
            Ok::<_, Error>(())
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..16).map(|thread| scope.spawn(move || work(thread))).collect();
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })?;
    }
    Ok(())
}
