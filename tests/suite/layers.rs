//! Imports run one way, in the order that the architecture page gives.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};

/// For each top-level module of a crate, the others that it names.
type Imports = BTreeMap<String, BTreeSet<String>>;

const ARCHITECTURE: &str = include_str!("../../docs/architecture.md");

fn crates() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates")
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn code_of(path: &Path) -> Vec<TokenTree> {
    let code: TokenStream = fs::read_to_string(path).unwrap().parse().unwrap();
    code.into_iter().collect()
}

/// The first name of each path that follows `prefix`. Comments and strings are not looked into.
fn names_after(prefix: &[&str], code: &[TokenTree]) -> Vec<String> {
    let mut names = Vec::new();
    for (index, token) in code.iter().enumerate() {
        let before = &code[index.saturating_sub(prefix.len())..index];
        let is_wanted = before.iter().map(TokenTree::to_string).eq(prefix.iter().copied());
        match token {
            TokenTree::Group(group) => {
                let inner: Vec<_> = group.stream().into_iter().collect();
                let paths = inner.split(|it| it.to_string() == ",").filter(|_| is_wanted);
                names.extend(paths.filter_map(|path| Some(path.first()?.to_string())));
                names.extend(names_after(prefix, &inner));
            }
            _ if is_wanted => names.push(token.to_string()),
            _ => {}
        }
    }
    names
}

/// What the file or folder, `depth` modules below the root, takes from the root.
fn names_from_root(path: &Path, depth: usize) -> Vec<String> {
    if path.is_dir() {
        let depth_of = |inner: &Path| depth + usize::from(!inner.ends_with("mod.rs"));
        return entries(path).iter().flat_map(|it| names_from_root(it, depth_of(it))).collect();
    }
    if path.extension().is_none_or(|it| it != "rs") {
        return Vec::new();
    }
    let prefixes = [vec!["crate", ":", ":"], ["super", ":", ":"].repeat(depth)];
    let code = code_of(path);
    prefixes.iter().flat_map(|prefix| names_after(prefix, &code)).collect()
}

fn imports(source: &Path) -> Imports {
    let name_of = |path: &Path| path.file_stem().unwrap().to_string_lossy().into_owned();
    let (roots, modules): (Vec<_>, Vec<_>) =
        entries(source).into_iter().partition(|it| ["lib", "main"].contains(&&*name_of(it)));
    // A name that the root re-exports counts as its module.
    let mut homes = BTreeMap::new();
    for module in modules.iter().map(|path| name_of(path)) {
        let exported = names_after(&[&module, ":", ":"], &code_of(&roots[0]));
        homes.extend(exported.into_iter().map(|name| (name, module.clone())));
    }
    homes.extend(modules.iter().map(|path| (name_of(path), name_of(path))));
    let of_module = |path: &PathBuf| {
        let named = names_from_root(path, 1).into_iter().filter_map(|it| homes.get(&it).cloned());
        (name_of(path), named.filter(|other| *other != name_of(path)).collect())
    };
    modules.iter().map(of_module).collect()
}

/// What is left when each module that needs no other is taken away, again and again.
fn knot(mut imports: Imports) -> Imports {
    loop {
        let left: BTreeSet<_> = imports.keys().cloned().collect();
        imports.retain(|_, named| !named.is_disjoint(&left));
        if imports.len() == left.len() {
            return imports;
        }
    }
}

/// The library's modules, each with the height of its layer in the page's table.
fn layers() -> BTreeMap<&'static str, usize> {
    let table = ARCHITECTURE.lines().skip_while(|line| !line.starts_with("| Layer |")).skip(2);
    let (mut layers, mut height) = (BTreeMap::new(), usize::MAX);
    for row in table.take_while(|line| line.starts_with('|')) {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        height -= usize::from(!cells[1].is_empty());
        layers.extend(cells[2].split(", ").map(|module| (module.trim_matches('`'), height)));
    }
    layers
}

#[test]
fn no_crate_has_a_circle_of_imports() {
    for folder in entries(&crates()) {
        assert_eq!(knot(imports(&folder.join("src"))), Imports::new(), "in {folder:?}");
    }
}

#[test]
fn no_module_names_a_layer_above_its_own() {
    let (imports, layers) = (imports(&crates().join("callboard/src")), layers());
    assert!(imports.keys().eq(layers.keys()), "the architecture page must list every module");
    for (module, named) in &imports {
        for other in named {
            assert!(layers[&**other] <= layers[&**module], "{module} names {other}, above it");
        }
    }
}

#[test]
fn only_the_wiring_names_tasks_and_paging() {
    let imports = imports(&crates().join("callboard/src"));
    for service in ["tasks", "paging"] {
        let users = imports.iter().filter(|(_, named)| named.contains(service));
        assert_eq!(users.map(|(module, _)| module).collect::<Vec<_>>(), ["server"], "{service}");
    }
}

#[test]
fn a_circle_is_found_however_its_imports_are_written() {
    let source = tempfile::tempdir().unwrap();
    fs::create_dir(source.path().join("b")).unwrap();
    for (file, code) in [
        ("lib.rs", "pub use a::{First, Second};"),
        ("a.rs", "use crate::{b::Inner, d};"),
        ("b/mod.rs", "mod inner;"),
        ("b/inner.rs", "fn f() { super::super::c::g() }"),
        ("c.rs", "fn g() -> Vec<crate::Second> {}"),
        ("d.rs", "/// Not [`crate::a`].\nconst NOR: &str = \"crate::b\";"),
    ] {
        fs::write(source.path().join(file), code).unwrap();
    }
    assert!(knot(imports(source.path())).keys().eq(["a", "b", "c"]));
}

#[test]
fn the_architecture_page_names_only_files_that_exist() {
    let files: Vec<_> = ARCHITECTURE.split('`').filter(|it| it.ends_with(".rs")).collect();
    assert!(!files.is_empty());
    for file in files {
        let homes = ["callboard/src", ".", ".."].map(|home| crates().join(home).join(file));
        assert!(homes.iter().any(|path| path.exists()), "there is no {file}");
    }
}
