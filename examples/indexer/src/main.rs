//! Full-text search of the files under `INDEXER_ROOT`. Indexing is a task that survives a restart.
//!
//! The index is `INDEXER_DB`, or `.indexer.sqlite3` in the root.

mod index;
mod root;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use callboard::prelude::*;

use index::{Hit, Index};
use root::Root;

/// Files for each commit and checkpoint: the most work that a crash repeats.
const BATCH: usize = 100;

#[data]
#[derive(Default)]
struct Totals {
    indexed: usize,
    /// Files that are too large, unreadable or not text.
    skipped: usize,
}

#[data]
#[derive(Default)]
struct Checkpoint {
    /// A name and not a position, since files may come and go while the server is down.
    last_file: String,
    totals: Totals,
}

/// Index the text files in a folder and below it, for `search`. A large folder takes a long time.
#[tool(resumable, idempotent, max_concurrency = 1, stall_timeout = "5m")]
fn index_folder(
    context: Context,
    root: State<Root>,
    index: State<Index>,
    /// A path relative to the root. Leave it out to index everything.
    #[arg(default)]
    folder: String,
) -> Result<Totals, ToolError> {
    let folder = root.folder(&folder)?;
    let files = root.files_in(&folder, || context.check_cancelled())?;
    let mut saved: Checkpoint = context.resumed()?.unwrap_or_default();
    let mut done = files.partition_point(|file| *file <= saved.last_file);

    for batch in files[done..].chunks(BATCH) {
        context.check_cancelled()?;
        let texts: Vec<_> = batch.iter().map(|file| (file, root.read(file))).collect();
        // Before the checkpoint, so a crash between the two repeats a batch and never loses one.
        index.replace(&texts)?;
        let indexed = texts.iter().filter(|(_, text)| text.is_some()).count();
        saved.totals.indexed += indexed;
        saved.totals.skipped += batch.len() - indexed;
        saved.last_file.clone_from(&batch[batch.len() - 1]);
        context.wait(context.checkpoint(&saved))?;
        done += batch.len();
        context.progress(done, files.len());
    }

    let known = index.files_in(&folder)?;
    let gone = known.iter().filter(|file| files.binary_search(file).is_err());
    index.replace(&gone.map(|file| (file, None)).collect::<Vec<_>>())?;
    Ok(saved.totals)
}

/// Find the indexed files that have all of some words, best first.
#[tool(read_only)]
fn search(
    index: State<Index>,
    /// Whole words, in any order and any case.
    #[arg(pattern = r"\S")]
    words: String,
    #[arg(default = 10, min = 1, max = 50)] limit: u32,
) -> Result<Vec<Hit>, ToolError> {
    Ok(index.search(&words, limit)?)
}

fn server(root: Option<PathBuf>, database: Option<PathBuf>) -> Server {
    let database = database.or_else(|| Some(root.as_ref()?.join(".indexer.sqlite3")));
    Server::new("indexer")
        .instructions("Search the user's files. Run index_folder first, and after files change.")
        .lifespan(|| Root::open(root))
        .lifespan(|| Index::open(database.unwrap_or_default()))
        .tool(index_folder)
        .tool(search)
}

fn main() -> ExitCode {
    let path = |name| std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
    server(path("INDEXER_ROOT"), path("INDEXER_DB")).run()
}
